package harness

import (
	"cmp"
	"strings"
	"time"
)

// newProviderFeature injects faults into the RPC endpoints.
func newProviderFeature(w *world) feature {
	formatFault := func(c *chain, providerNames, faultName string) (injectCommand, clearCommand string) {
		target, onOption := "provider "+c.Name+" "+providerNames+" ", w.drawTargets()
		return target + faultName + onOption, target + "heal" + onOption
	}
	// newOutageFault affects any number of a spoke's providers, or with includesHub also the hub's nodes.
	newOutageFault := func(includesHub bool, choices func() []string) faultGenerator {
		return func(time.Duration) (string, string) {
			c := pickRandom(w, w.chains[1:])
			if includesHub {
				c = pickRandom(w, w.chains)
			}
			providerNames := pickRandom(w, c.Endpoints).Label + "," + pickRandom(w, c.Endpoints).Label
			return formatFault(c, pickRandom(w, []string{pickRandom(w, c.Endpoints).Label, providerNames, "all"}),
				pickRandom(w, choices()))
		}
	}
	selector := &byzantineSelector{world: w, groups: map[*chain]*byzantineGroup{}}
	newMinorityFault := selector.newMinorityFault
	newFixedChoices := func(choices ...string) func() []string { return func() []string { return choices } }
	return feature{
		commands: map[string]command{"provider": injectProviderFaults},
		facts:    map[string]factParser{"calls": parseCallsFact, "delivery-reads": parseDeliveryReadsFact},
		faults: []faultGenerator{
			newOutageFault(true,
				newFixedChoices("dead", "dead", "hang", "hang", "throttle", "flaky=30", "flaky=70", "slow=4s",
					"panic")),
			selector.newReceiptFault(),
			newOutageFault(true, func() []string {
				return []string{"lag=" + w.drawCount(8), "lag=" + w.drawCount(25)}
			}),
			newOutageFault(false,
				newFixedChoices("lag=200", "crawl", "range=10", "choke=8", "choke=300", "wrong-chain", "quota")),
			newOutageFault(false, func() []string {
				return []string{"keep=" + w.drawCount(40), "keep=500", "quiet keep=" + w.drawCount(40)}
			}),
			func(time.Duration) (string, string) {
				return formatFault(w.hub(), pickRandom(w, []string{"own", "all"}),
					pickRandom(w, []string{"syncing", "lag=12"}))
			},
			func(time.Duration) (string, string) {
				// A permanent lag of one block tests the checks whose results are reused by consecutive idle scans.
				c := pickRandom(w, w.chains[1:])
				return "provider " + c.Name + " " + c.Endpoints[w.rand.IntN(2)].Label + " lag=1", ""
			},
			newOutageFault(true, func() []string {
				return []string{
					"cap=" + w.drawCount(4), "no-state", "rate=10", "rate=2", "empty-over=" + w.drawCount(20),
					"needs-address",
				}
			}),
			newOutageFault(false, func() []string {
				return []string{
					"keep=" + w.drawCount(40) + " wording=" + pickRandom(w, []string{"transient", "behind", "auth"}),
				}
			}),
			newMinorityFault("omit", "omit undercount", "substitute", "overcount"),
			newMinorityFault("forge", "forge=5", "forge-route", "misplace"),
			newMinorityFault("tamper", "deny", "wrong-hash", "premature", "premature omit"),
			newMinorityFault("false-delivery", "false-set", "false-ism", "false-stake"),
			selector.newMajorityFault("forge", "forge=5", "forge-route"),
			selector.newMajorityFault("tamper", "forge tamper"),
			selector.newMajorityFault("false-delivery", "false-set", "false-ism"),
		},
		clearFaults: func() {
			for _, v := range w.validators {
				for _, p := range v.providers {
					p.providerFaults = providerFaults{}
				}
			}
		},
	}
}

// findProviders returns the endpoints of c that list names, by provider or by label.
func (v *validator) findProviders(c *chain, list string) (found []*provider) {
	for name := range strings.SplitSeq(list, ",") {
		previousCount := len(found)
		for _, p := range v.providers {
			if p.chain == c && (name == "all" || name == p.Provider || name == p.Label) {
				found = append(found, p)
			}
		}
		if len(found) == previousCount {
			failLine("unknown provider or endpoint %q on network %s", name, c.Name)
		}
	}
	return found
}

func injectProviderFaults(l *scenarioLine) {
	c, providerNames, validators := l.takeChain(), l.takeWord("a provider"), l.takeValidators()
	if len(l.words) == 0 {
		failLine("missing argument: a fault")
	}
	for _, v := range validators {
		for _, p := range v.findProviders(c, providerNames) {
			for _, word := range l.words {
				name, value, _ := strings.Cut(word, "=")
				if l.setAvailabilityFault(p, name, value) || l.setLogFault(p, name, value) {
					continue
				}
				l.setByzantineFault(&p.byzantineFaults, name, value)
				if !c.wasByzantine(p.Provider) {
					c.byzantineProviders = append(c.byzantineProviders, p.Provider)
				}
			}
		}
	}
	l.words = nil
}

// setAvailabilityFault sets the fault name on p, and reports whether name is an availability fault.
func (l *scenarioLine) setAvailabilityFault(p *provider, name, value string) bool {
	switch name {
	case "heal":
		p.providerFaults = providerFaults{}
	case "dead":
		p.isDown = true
	case "hang":
		p.isHung = true
	case "panic":
		p.panics = true
	case "throttle":
		p.isThrottled = true
	case "quota":
		p.isQuotaExhausted, l.convergenceTimeout = true, longConvergenceTimeout
	case "wrong-chain":
		p.hasWrongChainID, l.convergenceTimeout = true, longConvergenceTimeout
	case "flaky":
		p.failureProbability = l.parsePercent(value)
	case "slow":
		p.delay = l.parseBoundedDuration(value, callTimeout-time.Second)
	case "rate":
		p.rate = l.parseCount(value)
	case "lag":
		p.lag = l.parseUint64(value)
	case "crawl":
		p.halfSpeedFrom = cmp.Or(p.halfSpeedFrom, p.chain.head())
	case "prune":
		p.oldestBlock, p.chain.hasPrunedEndpoint = l.parseUint64(value), true
	case "keep":
		p.oldestBlock, p.chain.hasPrunedEndpoint = p.chain.finalHeight()-min(
			l.parseUint64(value),
			p.chain.finalHeight(),
		), true
	case "quiet":
		p.prunesSilently = true
	case "range":
		p.declaredLogRange = uint64(l.parseInt(value, 1, maxLogRange))
	case "choke":
		p.undeclaredLogRange = uint64(l.parseCount(value))
	case "prune-receipts":
		p.oldestReceiptBlock = p.chain.finalHeight() + 1 - min(l.parseUint64(value), p.chain.finalHeight())
	case "no-receipts":
		p.missingReceipts = l.parseSelection(value)
	case "syncing":
		if !p.isSyncing {
			p.isSyncing, p.syncingSince = true, l.now()
		}
	default:
		return false
	}
	return true
}

func (l *scenarioLine) setByzantineFault(faults *byzantineFaults, name, value string) {
	flags := map[string]*bool{
		"forge-route": &faults.forgesRoute, "misplace": &faults.reportsWrongTxHash, "tamper": &faults.altersEvidence,
		"deny":       &faults.deniesTransfers,
		"substitute": &faults.substitutesDispatch, "overcount": &faults.overcounts, "undercount": &faults.undercounts,
		"wrong-hash": &faults.reportsWrongHash, "premature": &faults.reportsEarlyFinality,
		"false-delivery": &faults.reportsFalseDelivery, "false-set": &faults.reportsFalseSet,
		"false-ism":   &faults.reportsFalseISM,
		"false-stake": &faults.reportsFalseStake,
	}
	switch {
	case name == "omit":
		faults.omittedTransfers = l.parseSelection(value)
	case name == "forge":
		faults.forgedTransferCount = l.parseCount(cmp.Or(value, "1"))
	case flags[name] != nil && value == "":
		*flags[name] = true
	default:
		failLine("unknown provider fault %q", name)
	}
}

func (l *scenarioLine) parseSelection(transfers string) transferSelection {
	if transfers == "" {
		return transferSelection{isAll: true}
	}
	return transferSelection{listed: l.findTransfers(transfers)}
}

// parseCallsFact parses `calls`: the number of JSON-RPC calls to a network's providers.
func parseCallsFact(l *scenarioLine) observer {
	excludesCounter := l.takeFlag("without-counter")
	c, method := l.takeChain(), l.takeOption("method", "")
	providerNames, _ := l.takeOptionalWord()
	if method != "" {
		parseChoice(method, methodChainID, methodBlock, methodLogs, methodCall, methodReceipt, methodSyncing,
			methodNonce, methodEstimate, methodSend)
	}
	return observeValidators(l, func(v *validator) (sum int) {
		for _, p := range v.findProviders(c, cmp.Or(providerNames, "all")) {
			if excludesCounter {
				sum -= p.counterCallCount
			}
			for name, n := range p.calls {
				if method == "" || method == name {
					sum += n
				}
			}
		}
		return sum
	})
}
