package health

import (
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
)

// ReaderSummaries returns the published state of the reader actor at path, or zero if there is none. It is safe for
// concurrent use.
type ReaderSummaries func(path string) messages.ReaderSummary

// ListProviders returns the health of every endpoint of policy at the time now, in the policy's order.
func ListProviders(policy chains.Policy, getSummary ReaderSummaries, now time.Time) []messages.RPCProvider {
	var providers []messages.RPCProvider
	for _, network := range policy.Networks {
		for _, endpoint := range network.Endpoints {
			provider := messages.RPCProvider{
				ChainID: network.ChainID, Host: endpoint.Label, Operator: endpoint.Provider,
				Role: messages.ProviderPublic, State: messages.ProviderHealthy, ObservedUnix: toUnixSeconds(now),
			}
			if endpoint.IsOwn {
				provider.Role = messages.ProviderOwn
			}
			switch reader := getSummary(messages.ReaderPath(network.Name, endpoint.Label)); {
			case reader.CoolDownUntil.After(now):
				provider.State = messages.ProviderCooldown
				provider.CooldownUntilUnix = toUnixSeconds(reader.CoolDownUntil)
			case !reader.IsHealthy():
				provider.State = messages.ProviderDegraded
			case reader.Reads == 0:
				provider.State = messages.ProviderUnknown
			}
			providers = append(providers, provider)
		}
	}
	return providers
}
