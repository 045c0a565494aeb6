package chains

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// Digest is a hash of the policy settings that affect a signature. Endpoints, bootnodes, aliases and the order of
// networks are left out, so all validators of a deployment show the same digest.
func (p Policy) Digest() common.Hash {
	text := fmt.Appendf(nil, "trestle policy 1\n%q %x\n", p.Hub, p.Staking)
	compareDomains := func(a, b Network) int { return cmp.Compare(a.Domain, b.Domain) }
	for _, n := range slices.SortedFunc(slices.Values(p.Networks), compareDomains) {
		text = fmt.Appendf(text, "%q %d %d %q %d %d %x %x %d\n", n.Name, n.ChainID, n.Domain,
			n.Finality.Tag, n.Finality.Depth, n.Format, n.ValidatorRegistry, n.SourceRegistry, n.Activation)
	}
	return crypto.Keccak256Hash(text)
}

// CommitteeID identifies the committee by the hub's chain ID and validator registry. Adding a network does not change
// it.
func (p Policy) CommitteeID() common.Hash {
	hub, _ := p.Network(p.Hub)
	return crypto.Keccak256Hash(fmt.Appendf(nil, "trestle committee 1\n%d %x\n", hub.ChainID, hub.ValidatorRegistry))
}
