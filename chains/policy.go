package chains

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// Policy is one deployment: the networks that a committee bridges, and the contracts that it trusts.
type Policy struct {
	// Hub is the name of the chain that hosts the committee. Every other network is a spoke.
	Hub      string
	Networks []Network
	// Staking is the hub's staking contract. Without one every member is eligible.
	Staking common.Address
	// UpstreamPeers is set if the committee includes nodes that read only XITA frames.
	UpstreamPeers bool
	Bootnodes     []string
}

// Network is one chain of a policy.
type Network struct {
	Name              string
	Aliases           []string
	ChainID           uint64
	Domain            uint32
	Finality          Finality
	Format            xita.Format
	ValidatorRegistry common.Address
	SourceRegistry    common.Address
	// Activation is the first block to scan: a receipt's RPC height, never Solidity's block.number.
	Activation uint64
	// BlockTime sets how old the hub's head may be before its node counts as out of sync.
	BlockTime time.Duration
	// LegacyGas prices transactions without EIP-1559.
	LegacyGas bool
	Endpoints []Endpoint
}

// Finality selects the newest block that is safe from reorgs: the block at Tag, minus Depth.
type Finality struct {
	Tag   string
	Depth uint64
}

// Endpoint is one RPC URL. Everything that the worker shows names it by Label.
type Endpoint struct {
	Label    string
	Provider string
	URL      Secret
	Headers  map[string]Secret
	// Budget is the maximum number of calls per second; zero means no limit.
	Budget float64
	// IsOwn says that the node operator has configured the endpoint, not the policy.
	IsOwn bool
	// IsRequired says that every agreeing set must include the endpoint's provider.
	IsRequired bool
	// IsHTTPAllowed permits plain HTTP to a spoke's node that is not on loopback.
	IsHTTPAllowed bool
	// CACertificates holds, in PEM, the only authorities trusted for this endpoint. If it is empty, the system's are.
	CACertificates string
}

// Network returns the network whose name or alias is name.
func (p Policy) Network(name string) (Network, bool) {
	for _, n := range p.Networks {
		if n.Name == name || slices.Contains(n.Aliases, name) {
			return n, true
		}
	}
	return Network{}, false
}

// Domain returns the network of domain.
func (p Policy) Domain(domain uint32) (Network, bool) {
	for _, n := range p.Networks {
		if n.Domain == domain {
			return n, true
		}
	}
	return Network{}, false
}
