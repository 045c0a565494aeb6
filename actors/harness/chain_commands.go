package harness

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// newChainFeature changes the chains' state, and exposes it and the validators' durable state as facts.
func newChainFeature(w *world) feature {
	pickChain := func() string { return pickRandom(w, w.chains).Name }
	pickSpoke := func() string { return pickRandom(w, w.chains[1:]).Name }
	pickDropFlag := func() string { return pickRandom(w, []string{"", " drop"}) }
	return feature{
		commands: map[string]command{
			"send":    sendTransfers,
			"route":   addRoutes,
			"junk":    dispatchUnrelated,
			"deliver": deliverTransfers,
			"rotate":  rotateSet,
			"ism":     replaceISM,
			"router":  setRouter,
			"reorg":   reorgChain,
			"freeze":  func(l *scenarioLine) { c := l.takeChain(); c.stalledFinalHeight = c.finalHeight() },
			"thaw":    func(l *scenarioLine) { l.takeChain().stalledFinalHeight = 0 },
			"unstake": forEachValidator(func(v *validator) { v.unstaked.set(w.hub().head()+1, true) }),
			"stake":   forEachValidator((*validator).restoreStake),
		},
		facts: newChainFacts(),
		faults: []faultGenerator{
			func(time.Duration) (string, string) {
				// A set of one would make the Byzantine member a quorum.
				n := w.setup.validatorCount
				return fmt.Sprintf("rotate %s members=%s",
					pickChain(), joinNames(w.pickSigners(n-w.rand.IntN(min(max(n-1, 1), 3))))), ""
			},
			func(time.Duration) (string, string) { return "ism " + pickChain(), "" },
			func(time.Duration) (string, string) { c := pickChain(); return "ism " + c + " unbound", "ism " + c },
			func(time.Duration) (string, string) {
				onOption := w.drawTargets()
				return "unstake" + onOption, pickRandom(w, []string{"stake" + onOption, ""})
			},
			func(time.Duration) (string, string) { c := pickSpoke(); return "freeze " + c, "thaw " + c },
			func(time.Duration) (string, string) { return "reorg " + pickSpoke() + pickDropFlag(), "" },
			func(time.Duration) (string, string) {
				// A reorg of final blocks targets a transfer. It is rare, because the halt masks other faults.
				if len(w.transfers) == 0 || !w.sampleProbability(50) {
					return "", ""
				}
				t := pickRandom(w, w.transfers)
				c := t.route.source
				depth := c.head() + 1 - cmp.Or(t.block, c.finalHeight()) + uint64(w.rand.IntN(20))
				injectCommand := fmt.Sprintf("reorg %s depth=%d%s", c.Name, min(depth, 300), pickDropFlag())
				clearCommand := "resume " + c.Name
				injectCommand += pickRandom(w, []string{"", " undeliver"})
				if onOption := w.drawSingleTarget(); w.sampleProbability(50) {
					// One validator is down during the reorg, and restarts under a new set that needs a vote on its
					// stored evidence.
					injectCommand = "crash" + onOption + ";" + injectCommand + "; rotate " + t.route.destination.Name
					clearCommand += "; start" + onOption
				}
				return injectCommand, clearCommand
			},
			w.injectUndoneDelivery,
			w.injectUnusableRoute,
			func(time.Duration) (string, string) {
				chainOrder := w.rand.Perm(len(w.chains))
				return fmt.Sprintf("route r%d %s %s%s",
					len(w.routes), w.chains[chainOrder[0]].Name, w.chains[chainOrder[1]].Name,
					pickRandom(w, []string{"", "", " own-mailbox"})), ""
			},
			func(time.Duration) (string, string) { return "junk " + pickChain() + " count=" + w.drawCount(5), "" },
		},
		clearFaults: func() {
			for _, r := range w.routes {
				r.hasNoRouter = false
			}
			for _, c := range w.chains {
				c.stalledFinalHeight = 0
				if c.isms.latest() == (common.Address{}) {
					w.runCommand("ism %s", c.Name)
				}
			}
			for _, v := range w.validators {
				v.restoreStake()
			}
		},
	}
}

func (v *validator) restoreStake() { v.unstaked.set(v.world.hub().head()+1, false) }

// parseGroupNames returns the names that a line creates: NAME, or with count=N, NAME.1 to NAME.N.
func (l *scenarioLine) parseGroupNames() (names []string) {
	name, count := l.takeWord("a name"), l.takeOption("count", "")
	if count == "" {
		return []string{name}
	}
	for i := range l.parseCount(count) {
		names = append(names, name+"."+strconv.Itoa(i+1))
	}
	return names
}

// parseBlock returns the block for the line's state change: the next one, or block=N if no time has passed.
func (l *scenarioLine) parseBlock(c *chain) uint64 { return l.parseBlockFrom(c, activationBlock) }

// parseBlockFrom is parseBlock with minBlock as the lower limit of block=N.
func (l *scenarioLine) parseBlockFrom(c *chain, minBlock int) uint64 {
	blockText := l.takeOption("block", "")
	if blockText == "" {
		return c.head() + 1
	}
	if l.now() > 0 {
		failLine("block=%s is allowed only before any time has passed", blockText)
	}
	return uint64(l.parseInt(blockText, minBlock, int(c.head())))
}

// sendTransfers is the `send` command. It assigns the transfers to the named routes round-robin.
func sendTransfers(l *scenarioLine) {
	names, routes := l.parseGroupNames(), l.findRoutes(l.takeWord("a route"))
	block := l.parseBlock(routes[0].source)
	for i, name := range names {
		t := newTransfer(name, routes[i%len(routes)])
		if l.transferByID[t.id] != nil {
			failLine("duplicate transfer name %q", name)
		}
		if block < t.route.block {
			failLine("transfer %s in block %d precedes its route in block %d", name, block, t.route.block)
		}
		l.addTransfer(t, block)
	}
}

func addRoutes(l *scenarioLine) {
	hasOwnMailbox := l.takeFlag("own-mailbox")
	names, source, destination := l.parseGroupNames(), l.takeChain(), l.takeChain()
	block := l.parseBlock(source)
	for _, name := range names {
		if source == destination {
			failLine("route %s has %s as both source and destination", name, source.Name)
		}
		if slices.ContainsFunc(l.routes, func(r *route) bool { return r.name == name }) {
			failLine("duplicate route name %q", name)
		}
		r := newRoute(name, source, destination)
		if hasOwnMailbox {
			r.Mailbox = deriveAddress(name + " mailbox")
		}
		l.addRoute(r, block)
	}
}

func deliverTransfers(l *scenarioLine) {
	isOptional := l.takeFlag("if-attested")
	for _, t := range l.takeTransfers() {
		if !l.relayTransfer(t) && !isOptional && !l.isDryRun {
			failLine("no running validator has an attestation of %s that its destination accepts", t.name)
		}
	}
}

func rotateSet(l *scenarioLine) {
	c := l.takeChain()
	set := c.sets.latest()
	if members := l.takeOption("members", ""); members != "" {
		set = newValidatorSet(set.ID, l.findValidators(members))
	}
	if slices.Contains(set.Members, messages.Member{}) {
		failLine("members= names an observer, which has no key")
	}
	set.ID++
	c.sets.set(c.head()+1, set)
}

func replaceISM(l *scenarioLine) {
	var ism common.Address
	isUnbound, c := l.takeFlag("unbound"), l.takeChain()
	if !isUnbound {
		ism = deriveAddress(fmt.Sprintf("%s ISM %d", c.Name, len(c.isms.allValues)))
	}
	c.isms.set(c.head()+1, ism)
}

// reorgChain is the `reorg` command. It replaces the latest depth blocks: by default, all that are not final.
func reorgChain(l *scenarioLine) {
	dropsTransfers, revertsDeliveries, c := l.takeFlag("drop"), l.takeFlag("undeliver"), l.takeChain()
	depthText := l.takeOption("depth", fmt.Sprint(c.head()-c.finalHeight()))
	if l.isDryRun {
		l.parseUint64(depthText) // The upper limit depends on the head, which is known only in the real run.
		return
	}
	depth := l.parseInt(depthText, 0, int(c.head()-activationBlock-1))
	from := c.head() + 1 - uint64(depth)
	c.applyReorg(from, !dropsTransfers)
	if revertsDeliveries {
		c.revertDeliveries(from)
	}
}
