package worker

import (
	"slices"
	"testing"

	"github.com/trestle/trestle/actors/delivery"
	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/sender"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// listPaths returns the paths of spec and its descendants. prefix is the parent's path and a slash.
func listPaths(prefix string, spec supervisor.Spec) []string {
	paths := []string{prefix + spec.Name}
	for _, child := range spec.Children {
		paths = append(paths, listPaths(paths[0]+"/", child)...)
	}
	return paths
}

// The expected paths come from package messages, so the test also checks that its addresses match the tree.
func TestDependenciesSelectActorsAndSubscribers(t *testing.T) {
	const network, validator, payer = "alpha", messages.AccountValidator, messages.AccountDelivery
	policy := chains.Policy{Networks: []chains.Network{{Name: network, Endpoints: []chains.Endpoint{{Label: "a"}}}}}
	commonPaths := []string{
		messages.WorkerPath, messages.HubPath, messages.GossipPath, messages.RequestsPath, messages.FeesPath,
		messages.WorkerPath + "/retention", messages.NetworkPath(network), messages.ReaderPath(network, "a"),
		messages.SourcePath(network), messages.EvidencePath(network), messages.DestinationPath(network),
	}
	deliveryPath, validatorSenderPath := messages.DeliveryPath(network), messages.SenderPath(network, validator)
	discoveryPaths := []string{messages.DiscoveryPath(messages.SpokeToHub), messages.DiscoveryPath(messages.HubToSpoke)}

	for name, test := range map[string]struct {
		deps                               Dependencies
		expectedPaths, expectedSubscribers []string
	}{
		"observer": {},
		"monitor files": {
			deps:          Dependencies{Monitor: MonitorDependencies{Files: struct{ health.Files }{}}},
			expectedPaths: []string{messages.HealthPath},
		},
		"validator that delivers on request": {
			deps: Dependencies{Committee: CommitteeDependencies{
				Accounts: []sender.Account{{Role: validator}}, Delivery: delivery.Config{AccountRole: validator},
			}},
			expectedPaths: []string{messages.MembershipPath, validatorSenderPath, deliveryPath},
		},
		"delivery account is missing": {
			deps: Dependencies{Committee: CommitteeDependencies{
				Accounts: []sender.Account{{Role: validator}}, Delivery: delivery.Config{AccountRole: payer},
			}},
			expectedPaths: []string{messages.MembershipPath, validatorSenderPath},
		},
		"observer that delivers automatically": {
			deps: Dependencies{Committee: CommitteeDependencies{
				Accounts: []sender.Account{{Role: payer}},
				Delivery: delivery.Config{AccountRole: payer, Automatic: true},
			}},
			expectedPaths:       []string{messages.SenderPath(network, payer), deliveryPath},
			expectedSubscribers: []string{deliveryPath},
		},
		"one registry for both directions": {
			deps: Dependencies{Relayers: RelayerDependencies{Registries: []RelayerRegistry{
				{Name: "shared", Directions: []messages.Direction{messages.SpokeToHub, messages.HubToSpoke}},
			}}},
			expectedPaths: append([]string{messages.RelayersPath, messages.RegistryPath("shared")},
				discoveryPaths...),
			expectedSubscribers: discoveryPaths,
		},
	} {
		deps := test.deps
		deps.Reader = func(chains.Network, chains.Endpoint) chains.Reader { return nil }
		paths := slices.Sorted(slices.Values(listPaths("", buildRootSpec(&role.Env{Policy: policy}, deps))))
		expected := slices.Sorted(slices.Values(slices.Concat(commonPaths, test.expectedPaths)))
		if !slices.Equal(paths, expected) {
			t.Errorf("%s: actors %q, expected %q", name, paths, expected)
		}
		subscribers := append(deps.Committee.listAttestationSubscribers(policy),
			deps.Relayers.listAttestationSubscribers()...)
		if !slices.Equal(subscribers, test.expectedSubscribers) {
			t.Errorf("%s: attestation subscribers %q, expected %q", name, subscribers, test.expectedSubscribers)
		}
	}
}
