package worker

import (
	"slices"

	"github.com/trestle/trestle/actors/delivery"
	"github.com/trestle/trestle/actors/fees"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/membership"
	"github.com/trestle/trestle/actors/sender"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// CommitteeDependencies configures the actors that send transactions. With the zero value a worker sends none.
type CommitteeDependencies struct {
	// Accounts has one entry per account role that the worker pays from. Membership needs messages.AccountValidator.
	Accounts []sender.Account
	// AllowedKeys holds the keys that may join a committee without staking.
	AllowedKeys []xita.PublicKey
	Delivery    delivery.Config
}

func (d CommitteeDependencies) hasAccount(accountRole messages.AccountRole) bool {
	return slices.ContainsFunc(d.Accounts, func(a sender.Account) bool { return a.Role == accountRole })
}

func (d CommitteeDependencies) listAttestationSubscribers(policy chains.Policy) (paths []string) {
	for _, network := range policy.Networks {
		if d.Delivery.Automatic {
			paths = append(paths, messages.DeliveryPath(network.Name))
		}
	}
	return paths
}

func buildCommitteeSpecs(env *role.Env, deps Dependencies) []supervisor.Spec {
	specs := []supervisor.Spec{
		newLeafSpec("fees", func(ctx *supervisor.Context) supervisor.Actor { return fees.New(ctx, env, deps.Signer) }),
	}
	if deps.Committee.hasAccount(messages.AccountValidator) {
		specs = append(specs, newLeafSpec("membership", func(ctx *supervisor.Context) supervisor.Actor {
			return membership.New(ctx, env, deps.Signer, deps.Committee.AllowedKeys)
		}))
	}
	return specs
}

// buildTransactionSpecs returns the specs of the actors that send transactions on network.
func (d CommitteeDependencies) buildTransactionSpecs(env *role.Env, network chains.Network) (specs []supervisor.Spec) {
	for _, account := range d.Accounts {
		specs = append(specs, supervisor.Spec{
			Name: "sender/" + string(account.Role),
			Kind: "sender",
			New:  func(ctx *supervisor.Context) supervisor.Actor { return sender.New(ctx, env, network, account) },
		})
	}
	if d.hasAccount(d.Delivery.AccountRole) {
		specs = append(specs, newLeafSpec("delivery", func(ctx *supervisor.Context) supervisor.Actor {
			return delivery.New(ctx, env, network, d.Delivery)
		}))
	}
	return specs
}
