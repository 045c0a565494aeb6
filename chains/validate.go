package chains

import (
	"fmt"
	"regexp"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// Limits of a policy.
const (
	MaxNetworks  = 64
	MaxEndpoints = 16 // of one network
	MaxURLLength = 4096
	// MinSpokeProviders is the minimum number of providers of a spoke, and of those that must agree on it.
	MinSpokeProviders = 2
)

// namePattern matches the names that need no escaping in a file name, an actor path or a metric label.
var namePattern = regexp.MustCompile(`^[a-z0-9][a-z0-9_.-]{0,39}$`)

const nameRule = "must be 1 to 40 lowercase letters, digits, '-', '_' or '.', and start with a letter or digit"

// PolicyError describes an invalid setting of a policy. It never holds a URL, or a name that failed validation.
type PolicyError struct {
	// Network and Endpoint are indexes into the policy, or -1.
	Network, Endpoint int
	// Key is the setting's name in a policy file.
	Key     string
	Problem string
}

func (e *PolicyError) Error() string {
	location := "policy"
	if e.Network >= 0 {
		location += fmt.Sprintf(", network %d", e.Network+1)
	}
	if e.Endpoint >= 0 {
		location += fmt.Sprintf(", endpoint %d", e.Endpoint+1)
	}
	return fmt.Sprintf("%s: %s: %s", location, e.Key, e.Problem)
}

func newPolicyError(key, format string, args ...any) *PolicyError {
	return &PolicyError{Network: -1, Endpoint: -1, Key: key, Problem: fmt.Sprintf(format, args...)}
}

// Validate returns the first error in the policy as a *PolicyError. The hub may still lack its endpoint.
func (p Policy) Validate() error {
	if len(p.Networks) < 2 || len(p.Networks) > MaxNetworks {
		return newPolicyError("network", "a policy has 2 to %d networks, not %d", MaxNetworks, len(p.Networks))
	}
	for i, n := range p.Networks {
		if err := validateNetwork(n, Policy{Networks: p.Networks[:i]}); err != nil {
			err.Network = i
			return err
		}
	}
	if hub, isFound := p.Network(p.Hub); !isFound || hub.Name != p.Hub {
		return newPolicyError("hub", "must be the name of one of the networks")
	}
	for i, n := range p.Networks {
		if err := p.validateEndpoints(n); err != nil {
			err.Network = i
			return err
		}
	}
	return nil
}

// validateNetwork checks the settings of n, and that its names and IDs differ from those of the networks in earlier.
func validateNetwork(n Network, earlier Policy) *PolicyError {
	key := "name"
	for _, name := range append([]string{n.Name}, n.Aliases...) {
		if !namePattern.MatchString(name) {
			return newPolicyError(key, nameRule)
		}
		if _, isDuplicate := earlier.Network(name); isDuplicate {
			return newPolicyError(key, "two networks are called %s; rename one", name)
		}
		key = "aliases"
	}
	for _, other := range earlier.Networks {
		if other.ChainID == n.ChainID {
			return newPolicyError("chain_id", "%s and %s have the same chain ID; list each chain once", other.Name,
				n.Name)
		}
		if other.Domain == n.Domain {
			return newPolicyError("domain", "%s and %s have the same domain; use distinct domains", other.Name, n.Name)
		}
	}
	switch tag := n.Finality.Tag; {
	case n.ChainID == 0:
		return newPolicyError("chain_id", "must be set, and above zero")
	case n.Domain == 0:
		return newPolicyError("domain", "must be set, and above zero")
	case tag != "latest" && tag != "safe" && tag != "finalized":
		return newPolicyError("finality", "must be instant, safe, finalized or depth")
	case n.Format != xita.FormatCompressed && n.Format != xita.FormatEIP2537:
		return newPolicyError("format", "must be compressed or eip2537")
	case n.ValidatorRegistry == common.Address{}:
		return newPolicyError("validator_registry", "must be set to the contract's address")
	case n.SourceRegistry == common.Address{}:
		return newPolicyError("source_registry", "must be set to the contract's address")
	}
	return nil
}
