package harness

import (
	"slices"
	"strings"
	"time"
)

// byzantineGroupInterval separates two Byzantine groups in time, so that one query never gets false responses from
// both.
const byzantineGroupInterval = 2 * time.Minute

// byzantineSelector chooses the Byzantine providers of a randomized run: per chain one group at a time, too small to
// satisfy the agreement rule. It reimplements that rule, so that a bug in the worker's does not change the faults.
type byzantineSelector struct {
	world  *world
	groups map[*chain]*byzantineGroup
}

// byzantineGroup is the selector's state for one chain.
type byzantineGroup struct {
	providerNames []string
	reservedUntil time.Duration
	// A pair can misstate the fee of a real transfer if every other provider that answers lacks the receipt. So a chain
	// gets colluding providers or missing receipts, whichever comes first.
	hasColluded, hasLostReceipts bool
}

func (c *chain) listProviderNames() (providerNames []string) {
	for _, endpoint := range c.Endpoints {
		if !slices.Contains(providerNames, endpoint.Provider) {
			providerNames = append(providerNames, endpoint.Provider)
		}
	}
	return providerNames
}

func (s *byzantineSelector) findGroup(c *chain) *byzantineGroup {
	if s.groups[c] == nil {
		s.groups[c] = &byzantineGroup{}
	}
	return s.groups[c]
}

// newMinorityFault returns a fault that gives at most half of a chain's providers the same Byzantine fault, one of
// choices. It skips a hub with a single provider.
func (s *byzantineSelector) newMinorityFault(choices ...string) faultGenerator {
	return func(duration time.Duration) (string, string) {
		w := s.world
		c := pickRandom(w, slices.DeleteFunc(slices.Clone(w.chains), func(c *chain) bool {
			return len(c.listProviderNames()) == 1
		}))
		providerNames := c.listProviderNames()
		count := len(providerNames) / 2
		if s.findGroup(c).hasLostReceipts || w.sampleProbability(25) {
			count = 1
		}
		// The first providers are queried most often, so they are chosen most often.
		firstIndex := w.rand.IntN(1 + w.rand.IntN(len(providerNames)-count+1))
		return s.formatByzantineFault(c, providerNames[firstIndex:firstIndex+count], pickRandom(w, choices), duration)
	}
}

// newMajorityFault returns a fault that gives all providers of a spoke except its own or required one the same
// Byzantine fault, one of choices. The remaining provider is down in most runs.
func (s *byzantineSelector) newMajorityFault(choices ...string) faultGenerator {
	return func(duration time.Duration) (string, string) {
		w := s.world
		c, trustedNames := pickRandom(w, w.chains[1:]), slices.Concat(w.setup.ownLabels, w.setup.requiredLabels)
		if len(trustedNames) == 0 || s.findGroup(c).hasLostReceipts {
			return "", ""
		}
		trustedName := trustedNames[0]
		otherNames := slices.DeleteFunc(c.listProviderNames(), func(providerName string) bool {
			return providerName == trustedName
		})
		if group := s.findGroup(c); !slices.Contains(group.providerNames, trustedName) {
			group.providerNames = otherNames // They include the current group, so no interval is needed.
		}
		injectCommand, clearCommand := s.formatByzantineFault(c, otherNames, pickRandom(w, choices), duration)
		if w.sampleProbability(70) {
			target := ";provider " + c.Name + " " + trustedName
			injectCommand, clearCommand = injectCommand+target+" dead", clearCommand+target+" heal"
		}
		return injectCommand, clearCommand
	}
}

// formatByzantineFault returns the commands that give providerNames the fault faultName for duration. Before the
// current group's reservedUntil, that group is used instead.
func (s *byzantineSelector) formatByzantineFault(
	c *chain, providerNames []string, faultName string, duration time.Duration,
) (injectCommand, clearCommand string) {
	w, group := s.world, s.findGroup(c)
	if w.now() >= group.reservedUntil {
		group.providerNames = providerNames
	}
	group.reservedUntil = max(group.reservedUntil, w.now()+duration+byzantineGroupInterval)
	group.hasColluded = group.hasColluded || len(group.providerNames) > 1
	return s.formatFault(c, strings.Join(group.providerNames, ","), faultName)
}

// newReceiptFault returns a fault in which any number of a chain's endpoints lack receipts and keep headers.
func (s *byzantineSelector) newReceiptFault() faultGenerator {
	return func(time.Duration) (string, string) {
		w := s.world
		c := pickRandom(w, w.chains)
		if s.findGroup(c).hasColluded {
			return "", ""
		}
		s.findGroup(c).hasLostReceipts = true
		firstLabel, secondLabel := pickRandom(w, c.Endpoints).Label, pickRandom(w, c.Endpoints).Label
		labels := pickRandom(w, []string{firstLabel, firstLabel + "," + secondLabel, "all"})
		return s.formatFault(c, labels, pickRandom(w, []string{"no-receipts", "prune-receipts=" + w.drawCount(10)}))
	}
}

func (s *byzantineSelector) formatFault(c *chain, endpoints, name string) (injectCommand, clearCommand string) {
	target, onOption := "provider "+c.Name+" "+endpoints+" ", s.world.drawTargets()
	return target + name + onOption, target + "heal" + onOption
}
