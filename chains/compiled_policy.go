package chains

import (
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// DefaultExtraNetworks returns the optional networks that every XGR node serves.
func DefaultExtraNetworks() []string { return []string{"bsc", "optimism"} }

// NewCompiledPolicy returns the policy of XGR Interchain's mainnet: xgr, base and arbitrum, and those of bsc and
// optimism that extra names. The hub has no endpoint, because it is read only through the node operator's own node.
func NewCompiledPolicy(extra ...string) (Policy, error) {
	policy := Policy{
		Hub:           "xgr",
		Networks:      []Network{newXGR(), newBase(), newArbitrum()},
		Staking:       common.HexToAddress("0x0000000000000000000000000000000000001001"),
		UpstreamPeers: true,
		Bootnodes: []string{
			"/ip4/217.154.225.157/tcp/1478/p2p/16Uiu2HAmGYfGAKCNzuzZPPauKk7FpqMk192hEmiQsqYTXvrga4Ck",
		},
	}
	for _, network := range []Network{newBSC(), newOptimism()} {
		if slices.Contains(extra, network.Name) {
			policy.Networks = append(policy.Networks, network)
		}
	}
	for _, name := range extra {
		if _, isKnown := policy.Network(name); !isKnown {
			return Policy{}, errors.New("only bsc and optimism can be enabled; other networks need a policy file")
		}
	}
	return policy, nil
}

func newXGR() Network {
	return Network{
		Name: "xgr", Aliases: []string{"xgrchain"}, ChainID: 1643, Domain: 1643,
		Finality: Finality{Tag: "latest"}, Format: xita.FormatCompressed,
		ValidatorRegistry: common.HexToAddress("0x9b6b92ef1745611f402341965f7fc649cbe0da8c"),
		SourceRegistry:    common.HexToAddress("0xea887a7f2f519f291732aaadf578baf3ff374df6"),
		Activation:        12053797,
		BlockTime:         2 * time.Second,
		LegacyGas:         true,
	}
}

func newBase() Network {
	return Network{
		Name: "base", ChainID: 8453, Domain: 8453,
		Finality: Finality{Tag: "safe"}, Format: xita.FormatEIP2537,
		ValidatorRegistry: common.HexToAddress("0x3dc4cc1912792749d320789a67c2c14b7ee4ee33"),
		SourceRegistry:    common.HexToAddress("0xf243093350b1b4ef8a9e3b0c13be3495297461b0"),
		Activation:        53026521,
		Endpoints: []Endpoint{
			newPublicEndpoint("base-official", "https://mainnet.base.org"),
			newPublicEndpoint("tenderly", "https://gateway.tenderly.co/public/base"),
			newPublicEndpoint("publicnode", "https://base-rpc.publicnode.com"),
			newPublicEndpoint("drpc", "https://base.drpc.org"),
		},
	}
}

func newArbitrum() Network {
	return Network{
		Name: "arbitrum", ChainID: 42161, Domain: 42161,
		Finality: Finality{Tag: "safe"}, Format: xita.FormatEIP2537,
		ValidatorRegistry: common.HexToAddress("0x1a6610cc7dd0d0f42e22c3608e025d891065814c"),
		SourceRegistry:    common.HexToAddress("0x51e3b684ed61fc88083497e475825a6cecaf21f5"),
		Activation:        517836903,
		Endpoints: []Endpoint{
			newPublicEndpoint("arbitrum-official", "https://arb1.arbitrum.io/rpc"),
			newPublicEndpoint("publicnode", "https://arbitrum-one-rpc.publicnode.com"),
			newPublicEndpoint("tenderly", "https://arbitrum.gateway.tenderly.co"),
			newPublicEndpoint("drpc", "https://arbitrum.drpc.org"),
		},
	}
}

func newBSC() Network {
	return Network{
		Name: "bsc", ChainID: 56, Domain: 56,
		Finality: Finality{Tag: "finalized"}, Format: xita.FormatEIP2537,
		ValidatorRegistry: common.HexToAddress("0x70f5752326735b31641f21d174ba035e904db93c"),
		SourceRegistry:    common.HexToAddress("0x14d5d33a65a39f96665ed631b04fecf357bcb576"),
		Activation:        130525341,
		Endpoints: []Endpoint{
			newPublicEndpoint("publicnode", "https://bsc-rpc.publicnode.com"),
			newPublicEndpoint("drpc", "https://bsc.drpc.org"),
			newPublicEndpoint("onfinality", "https://bnb.api.onfinality.io/public"),
			newPublicEndpoint("onerpc", "https://public.1rpc.io/bnb"),
		},
	}
}

func newOptimism() Network {
	return Network{
		Name: "optimism", ChainID: 10, Domain: 10,
		Finality: Finality{Tag: "safe"}, Format: xita.FormatEIP2537,
		ValidatorRegistry: common.HexToAddress("0x70f5752326735b31641f21d174ba035e904db93c"),
		SourceRegistry:    common.HexToAddress("0x14d5d33a65a39f96665ed631b04fecf357bcb576"),
		Activation:        158929283,
		Endpoints: []Endpoint{
			newPublicEndpoint("optimism-official", "https://mainnet.optimism.io"),
			newPublicEndpoint("publicnode", "https://optimism-rpc.publicnode.com"),
			newPublicEndpoint("drpc", "https://optimism.drpc.org"),
			newPublicEndpoint("tenderly", "https://optimism.gateway.tenderly.co"),
		},
	}
}

// newPublicEndpoint returns a free endpoint of provider. Its label has the suffix "-free", so that a paid
// endpoint can use the provider's name as its label.
func newPublicEndpoint(provider string, url Secret) Endpoint {
	return Endpoint{Label: provider + "-free", Provider: provider, URL: url}
}
