package config

import (
	"strings"
	"testing"

	"github.com/trestle/trestle/chains"
)

func TestExtraNetworksSelectsNetworks(t *testing.T) {
	d := newTestDirectory(t)
	customPolicy, err := chains.NewCompiledPolicy()
	requireNoError(t, err)
	customPolicy.Networks = customPolicy.Networks[:2]
	requireNoError(t, NewPolicyFile(customPolicy).Write(d.joinPath("policy.toml")))
	const baseEndpoints = "[[endpoint]]\nnetwork = 'base'\noperator = 'a'\nurl = 'http://127.0.0.1:1'\n" +
		"[[endpoint]]\nnetwork = 'base'\noperator = 'b'\nurl = 'http://127.0.0.1:2'\n"

	for setting, expected := range map[string]string{
		"":                              "xgr base arbitrum bsc optimism",
		"own_endpoints_only = ['base']": "xgr base arbitrum bsc optimism",
		"extra_networks = []":           "xgr base arbitrum",
		"extra_networks = ['optimism']": "xgr base arbitrum optimism",
		"policy = 'policy.toml'":        "xgr base",

		"policy = 'policy.toml'\nextra_networks = []": "xgr base",
	} {
		var names []string
		policy := d.mustLoad(setting + "\n" + hubEndpoint + baseEndpoints).Policy
		for _, network := range policy.Networks {
			names = append(names, network.Name)
		}
		assertEqual(t, strings.Join(names, " "), expected)
		assertEqual(t, policy.CommitteeID(), customPolicy.CommitteeID())
		assertEqual(t, policy.Networks[1].Endpoints[0].Label, "a")
	}
}
