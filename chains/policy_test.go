package chains

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

func newPolicy(t *testing.T, extra ...string) Policy {
	t.Helper()
	policy, err := NewCompiledPolicy(extra...)
	if err != nil {
		t.Fatal(err)
	}
	return policy
}

func TestCompiledPolicy(t *testing.T) {
	describeNetworks := func(p Policy) (all []string) {
		if err := p.Validate(); err != nil {
			t.Error(err)
		}
		for _, n := range p.Networks {
			all = append(all, fmt.Sprint(n.Name, " ", n.ChainID, " ", n.Finality.Tag, " ", len(n.Endpoints)))
		}
		return all
	}
	expected := []string{
		"xgr 1643 latest 0", "base 8453 safe 4", "arbitrum 42161 safe 4", "bsc 56 finalized 4", "optimism 10 safe 4",
	}
	if got := describeNetworks(newPolicy(t)); !slices.Equal(got, expected[:3]) {
		t.Errorf("without extra networks: %q", got)
	}
	if got := describeNetworks(newPolicy(t, "optimism", "bsc", "bsc")); !slices.Equal(got, expected) {
		t.Errorf("with the extra networks: got %q", got)
	}
	if hub, _ := newPolicy(t).Network("xgrchain"); hub.Name != newPolicy(t).Hub {
		t.Error("xgrchain is not the hub")
	}
	if _, err := NewCompiledPolicy("polygon"); err == nil {
		t.Error("an unknown extra network was accepted")
	}
}

func TestValidateNamesKeyWithoutURL(t *testing.T) {
	setFirstEndpoint := func(provider string, url Secret) func(*Network) {
		return func(n *Network) { n.Endpoints[0].Provider, n.Endpoints[0].URL = provider, url }
	}
	setTwoEndpoints := func(a, b Secret) func(*Network) {
		return func(n *Network) { n.Endpoints = []Endpoint{newPublicEndpoint("a", a), newPublicEndpoint("b", b)} }
	}
	for i, c := range []struct {
		key    string // empty if the policy is valid
		change func(*Network)
	}{
		{"name", func(n *Network) { n.Name = "../MARKER" }},
		{"name", func(n *Network) { n.Name = "xgrchain" }},
		{"aliases", func(n *Network) { n.Aliases = []string{"xgr"} }},
		{"chain_id", func(n *Network) { n.ChainID = 1643 }},
		{"chain_id", func(n *Network) { n.ChainID = 0 }},
		{"domain", func(n *Network) { n.Domain = 1643 }},
		{"finality", func(n *Network) { n.Finality.Tag = "pending" }},
		{"", func(n *Network) { n.Finality = Finality{Tag: "latest", Depth: 12} }},
		{"format", func(n *Network) { n.Format = 0 }},
		{"source_registry", func(n *Network) { n.SourceRegistry = common.Address{} }},
		{"endpoint", func(n *Network) { n.Endpoints = n.Endpoints[:1] }},
		{"endpoint", func(n *Network) { n.Endpoints = n.Endpoints[:2]; n.Endpoints[0].Provider = "tenderly" }},
		{"endpoint", func(n *Network) { n.Endpoints = make([]Endpoint, MaxEndpoints+1) }},
		{"label", func(n *Network) { n.Endpoints[0].Label = "https://MARKER.example" }},
		{"label", func(n *Network) { n.Endpoints[0].Label = n.Endpoints[1].Label }},
		{"budget", func(n *Network) { n.Endpoints[0].Budget = -1 }},
		{"header_files", func(n *Network) { n.Endpoints[0].Headers = map[string]Secret{"Key": "MARKER\r\nX: y"} }},
		{"operator", setFirstEndpoint("mine", "https://MARKER.DRPC.org./MARKER")},
		{"", setFirstEndpoint("drpc", "https://MARKER.drpc.org/MARKER")},
		{"url", setFirstEndpoint("drpc", "https://MARKER@BASE.drpc.org:443/")},
		{"url", setFirstEndpoint("mine", "http://MARKER.example.com")},
		{"url", setFirstEndpoint("mine", "http://127.0.0.1.MARKER.example.com")},
		{"url", setFirstEndpoint("mine", "wss://MARKER.example.com")},
		{"url", setFirstEndpoint("mine", "https://example.com/#MARKER")},
		{"url", setFirstEndpoint("mine", "https://example.com:MARKER")},
		{"", setTwoEndpoints("http://127.0.0.1:1", "http://127.0.0.1:2")},
		{"", setTwoEndpoints("http://localhost:1", "http://[::1]:1")},
		{"", setTwoEndpoints("https://a.co.uk", "https://b.co.uk")},
		{"operator", setTwoEndpoints("https://x.MARKER.co.uk", "https://y.MARKER.co.uk")},
		{"operator", setTwoEndpoints("https://192.0.2.1:1", "https://[::ffff:192.0.2.1]:2")},
		{"url", setTwoEndpoints("http://127.0.0.1:1", "http://127.0.0.1:1/")},
	} {
		policy := newPolicy(t)
		policy.Networks[0].Endpoints = []Endpoint{newPublicEndpoint("own", "http://node.internal:8545")}
		c.change(&policy.Networks[1])
		err := policy.Validate()
		policyError, _ := errors.AsType[*PolicyError](err)
		if (err == nil) != (c.key == "") || err != nil && (policyError.Key != c.key || policyError.Network != 1) {
			t.Errorf("case %d: got %v, expected an error in %q", i, err, c.key)
		}
		if strings.Contains(strings.ToUpper(fmt.Sprint(err)), "MARKER") {
			t.Errorf("case %d: the error contains the secret: %v", i, err)
		}
	}
}

func TestDigestDependsOnlyOnSigningSettings(t *testing.T) {
	seen := map[common.Hash]bool{newPolicy(t).Digest(): true}
	for i, change := range []func(*Policy){
		func(p *Policy) { p.Hub = "base" },
		func(p *Policy) { p.Staking[0]++ },
		func(p *Policy) { p.Networks = p.Networks[:2] },
		func(p *Policy) { p.Networks[1].Name = "other" },
		func(p *Policy) { p.Networks[1].ChainID++ },
		func(p *Policy) { p.Networks[1].Domain++ },
		func(p *Policy) { p.Networks[1].Finality.Tag = "finalized" },
		func(p *Policy) { p.Networks[1].Finality.Depth++ },
		func(p *Policy) { p.Networks[1].Format-- },
		func(p *Policy) { p.Networks[1].ValidatorRegistry[0]++ },
		func(p *Policy) { p.Networks[1].SourceRegistry[0]++ },
		func(p *Policy) { p.Networks[1].Activation++ },
	} {
		policy := newPolicy(t)
		change(&policy)
		if seen[policy.Digest()] {
			t.Errorf("change %d does not alter the digest", i)
		}
		seen[policy.Digest()] = true
	}
	policy := newPolicy(t)
	policy.Networks[1].Endpoints = nil
	slices.Reverse(policy.Networks)
	if policy.Digest() != newPolicy(t).Digest() {
		t.Error("endpoints or order changed the digest")
	}
}

func TestCommitteeIDIgnoresNewNetworks(t *testing.T) {
	changedRegistry := newPolicy(t)
	changedRegistry.Networks[0].ValidatorRegistry[0]++
	if committee := newPolicy(t).CommitteeID(); newPolicy(t, "bsc").CommitteeID() != committee ||
		changedRegistry.CommitteeID() == committee {
		t.Error("CommitteeID must change with the hub's validator registry, and not with the spokes")
	}
}
