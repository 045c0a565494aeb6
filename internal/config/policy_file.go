package config

import (
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages/xita"
)

// PolicyFile is the schema of a policy file. A committee shares the file, so it has no secret and no hub endpoint.
type PolicyFile struct {
	Hub           string           `toml:"hub"`
	Staking       string           `toml:"staking,omitempty"`
	UpstreamPeers bool             `toml:"upstream_peers,omitempty"`
	Bootnodes     []string         `toml:"bootnodes,omitempty"`
	Networks      []NetworkSection `toml:"network"`
}

// NetworkSection is one [[network]] of a policy file.
type NetworkSection struct {
	Name              string                  `toml:"name"`
	Aliases           []string                `toml:"aliases,omitempty"`
	ChainID           uint64                  `toml:"chain_id"`
	Domain            uint32                  `toml:"domain"`
	Finality          string                  `toml:"finality"`
	Depth             uint64                  `toml:"depth,omitempty"`
	Format            string                  `toml:"format"`
	ValidatorRegistry string                  `toml:"validator_registry"`
	SourceRegistry    string                  `toml:"source_registry"`
	Activation        uint64                  `toml:"activation"`
	BlockTime         string                  `toml:"block_time,omitempty"`
	LegacyGas         bool                    `toml:"legacy_gas,omitempty"`
	Endpoints         []PublicEndpointSection `toml:"endpoint,omitempty"`
}

// PublicEndpointSection is one [[network.endpoint]] of a policy file.
type PublicEndpointSection struct {
	Label    string  `toml:"label,omitempty"`
	Provider string  `toml:"operator"`
	URL      string  `toml:"url"`
	Budget   float64 `toml:"budget,omitempty"`
}

var formatsByName = map[string]xita.Format{"compressed": xita.FormatCompressed, "eip2537": xita.FormatEIP2537}

// blockTagsByFinality has no key "latest": treating the head as final must be requested explicitly, as "instant".
var blockTagsByFinality = map[string]string{
	"instant": "latest", "depth": "latest", "safe": "safe", "finalized": "finalized",
}

func (f *PolicyFile) resolve(l *loader) locatedPolicy {
	policy := locatedPolicy{root: l.locate(f),
		Hub:           normalize(f.Hub),
		Staking:       l.parseAddress(&f.Staking),
		UpstreamPeers: f.UpstreamPeers,
		Bootnodes:     l.parsePeers(&f.Bootnodes)}
	for i := range f.Networks {
		section := &f.Networks[i]
		network := section.resolve(l)
		var locations []location
		for j, endpoint := range section.Endpoints {
			network.Endpoints = append(network.Endpoints,
				newEndpoint(endpoint.Label, endpoint.Provider, endpoint.URL, endpoint.Budget))
			locations = append(locations, l.locate(&section.Endpoints[j]))
		}
		if network.Name == policy.Hub && len(locations) > 0 {
			locations[0].fail("each validator reads the hub through its own node; move this to an [[endpoint]] of %s",
				FileName)
		}
		policy.Networks = append(policy.Networks, network)
		policy.endpointLocations = append(policy.endpointLocations, locations)
	}
	return policy
}

func (s *NetworkSection) resolve(l *loader) chains.Network {
	if loc := l.locate(&s.Activation); !loc.isPresent() {
		loc.fail("is missing; set it to the block in which the source registry was deployed")
	}
	return chains.Network{
		Name:              normalize(s.Name),
		Aliases:           normalizeAll(s.Aliases),
		ChainID:           s.ChainID,
		Domain:            s.Domain,
		Finality:          s.resolveFinality(l),
		Format:            formatsByName[normalize(s.Format)],
		ValidatorRegistry: l.parseAddress(&s.ValidatorRegistry),
		SourceRegistry:    l.parseAddress(&s.SourceRegistry),
		Activation:        s.Activation,
		BlockTime:         l.parseDuration(&s.BlockTime),
		LegacyGas:         s.LegacyGas,
	}
}

// resolveFinality returns an empty tag for an unknown name, which Policy.Validate rejects.
func (s *NetworkSection) resolveFinality(l *loader) chains.Finality {
	name := normalize(s.Finality)
	if name == "depth" && s.Depth == 0 {
		l.locate(&s.Depth).fail(`finality = "depth" needs a depth of at least 1 block`)
	} else if name == "instant" && s.Depth != 0 {
		l.locate(&s.Depth).fail(`instant finality has no depth; remove it, or set finality = "depth"`)
	}
	return chains.Finality{Tag: blockTagsByFinality[name], Depth: s.Depth}
}
