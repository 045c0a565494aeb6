// Package governance holds what the membership and fees actors share: reading a validator set with its members'
// eligibility, signing, counting votes, and running a node operator's commands durably.
package governance

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// Service performs the chain reads, BLS work and publishing of one governance actor.
type Service struct {
	ctx     *supervisor.Context
	env     *role.Env
	signer  bls.Signer
	clients map[string]*providers.Client
	// verifyLimiter bounds the signature verifications that are in flight or have failed.
	verifyLimiter role.RateLimiter[string]
}

// NewService returns the service of the actor ctx. signer is nil for an observer.
func NewService(ctx *supervisor.Context, env *role.Env, signer bls.Signer) *Service {
	s := &Service{
		ctx: ctx, env: env, signer: signer, clients: map[string]*providers.Client{},
		verifyLimiter: role.RateLimiter[string]{
			PerOrigin: maxBadSignaturesPerOrigin, Total: maxBadSignatures, Period: env.Intervals.Rebroadcast,
		},
	}
	for _, network := range env.Policy.Networks {
		s.clients[network.Name] = providers.NewClient(ctx, env.Policy, network)
	}
	return s
}

// SetSnapshot is a network's validator set, with the eligibility of its members and of the requested candidates.
type SetSnapshot struct {
	Set      messages.ValidatorSet
	Eligible map[messages.Member]bool
}

// IsMember reports whether the set contains member's address with member's BLS key.
func (s SetSnapshot) IsMember(member messages.Member) bool {
	return slices.Contains(s.Set.Members, member)
}

// CanVote reports whether member is in the set and eligible.
func (s SetSnapshot) CanVote(member messages.Member) bool {
	return s.IsMember(member) && s.Eligible[member]
}

// FetchSnapshot reads network's validator set, cached for at most maxAge, and then the eligibility of its members and
// of candidates. Eligibility bypasses the hub actor's cache if maxAge is zero or candidates is not empty.
func (s *Service) FetchSnapshot(
	network string, maxAge time.Duration, candidates []messages.Member, onResult func(SetSnapshot, error),
) {
	getSet := messages.GetValidatorSet{MaxAge: maxAge}
	s.ctx.Ask(messages.DestinationPath(network), getSet, func(set messages.ValidatorSet, err error) {
		if err != nil {
			onResult(SetSnapshot{}, err)
			return
		}
		request := messages.GetEligibility{
			Members: slices.Concat(set.Members, candidates), BypassCache: maxAge == 0 || len(candidates) > 0,
		}
		s.ctx.Ask(messages.HubPath, request, func(eligibility messages.Eligibility, err error) {
			if err == nil && !eligibility.InSync {
				err = errors.New(messages.ReasonOutOfSync.String())
			}
			snapshot := SetSnapshot{set, map[messages.Member]bool{}}
			for i, isEligible := range eligibility.Eligible {
				snapshot.Eligible[request.Members[i]] = isEligible
			}
			onResult(snapshot, err)
		})
	})
}

// FetchRegistryParams reads the parameters of network's registries for subject, which may be zero. The result
// satisfies the network's agreement rule.
func (s *Service) FetchRegistryParams(
	network string, subject xita.Bootstrap, onResult func(messages.RegistryParams, error),
) {
	isEqual := func(a, b messages.RegistryParams) bool { return a == b }
	query := providers.Query[messages.RegistryParams]{
		Name: "registry params",
		Read: func(ctx context.Context, reader chains.Reader, _ string) (messages.RegistryParams, error) {
			return reader.FetchRegistryParams(ctx, subject)
		},
	}
	s.clients[network].QueryGroup(query, isEqual, func(group []agreement.Response[messages.RegistryParams], err error) {
		if err != nil {
			onResult(messages.RegistryParams{}, err)
			return
		}
		onResult(group[0].Value, nil)
	})
}

// UnixSeconds returns the wall clock in the unit of a payload's ValidUntil.
func (s *Service) UnixSeconds() uint64 { return role.UnixMilli(s.ctx) / 1000 }

// IsExpired reports whether validUntil, a payload's last valid second, has passed.
func (s *Service) IsExpired(validUntil uint64) bool { return validUntil < s.UnixSeconds() }

// ValidUntil returns the last valid second of a payload that is created now and lasts for lifetime.
func (s *Service) ValidUntil(lifetime time.Duration) uint64 {
	return s.UnixSeconds() + uint64(lifetime/time.Second)
}

// Publish sends frames to the gossip actor.
func (s *Service) Publish(frames ...xita.Frame) {
	s.ctx.Send(messages.GossipPath, messages.Publish{Frames: frames})
}
