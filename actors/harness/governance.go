package harness

import (
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/delivery"
	"github.com/trestle/trestle/actors/sender"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// governanceModel records the node operators' membership, fee and delivery commands.
type governanceModel struct {
	*world
	committees map[*validator]worker.CommitteeDependencies
	// approvedActions holds a key for each membership change and fee that a node operator has requested.
	approvedActions map[string]bool
	commands        map[*validator]common.Hash
	proposalID      common.Hash
	// hasNoStaking is true if the policy has no staking contract.
	hasNoStaking bool
}

// newGovernanceFeature tests the actors that send transactions. A validator has no account before the `pay` command.
func newGovernanceFeature(w *world) feature {
	g := &governanceModel{
		world:           w,
		committees:      map[*validator]worker.CommitteeDependencies{},
		approvedActions: map[string]bool{},
		commands:        map[*validator]common.Hash{},
	}
	pickChain := func() string { return pickRandom(w, w.chains).Name }
	pickMember := func() string { return " on=" + joinNames(w.pickSigners(1)) }
	return feature{
		configure: func(v *validator, deps *worker.Dependencies) {
			deps.Committee = g.committees[v]
			if g.hasNoStaking {
				deps.Policy.Staking = common.Address{}
			}
		},
		commands: map[string]command{
			"pay":        g.configureAccounts,
			"admit":      g.allowCandidates,
			"set-active": g.setActive,
			"fee":        g.runFeeCommand,
			"petition":   g.floodGovernance,
			"gas":        setGas,
			"collateral": setCollateral,
			"spend":      g.mineExternalTransactions,
			"unmine":     revertAllTransactions,
		},
		facts: g.newFacts(),
		faults: []faultGenerator{
			func(time.Duration) (string, string) {
				c, onOption := pickChain(), pickMember()
				return "pay; set-active " + c + " false" + onOption, "set-active " + c + " true" + onOption
			},
			func(time.Duration) (string, string) {
				return "pay; fee create " + pickChain() + " " + w.drawCount(99) + pickMember() +
					"; run 1s; fee approve" + w.drawTargets(), "fee execute" + pickMember()
			},
			func(time.Duration) (string, string) {
				if w.sampleProbability(50) || w.hasFixedTransferCount {
					return "pay deliver" + w.drawTargets(), ""
				}
				// The delivering validators restart while a transaction is stuck, possibly near the price limit.
				r := pickRandom(w, w.routes)
				return fmt.Sprintf("pay deliver; gas %s needed=%s quoted=%s; send paid%d %s; run 30s; restart; run 5s",
					r.destination.Name, w.drawCount(3*maxGasPrice), w.drawCount(maxGasPrice), len(w.transfers),
					r.name), "gas " + r.destination.Name
			},
			func(time.Duration) (string, string) {
				c := pickChain()
				return "gas " + c + " " + pickRandom(w, []string{
					"needed=" + w.drawCount(2000), "quoted=" + w.drawCount(20_000), "evict", "broke",
					"min-tip=" + w.drawCount(2000), "slots=1", "stalled",
					"rejects=" + string(pickRandom(w, []messages.Rejection{
						messages.RejectionFunds, messages.RejectionForbidden, messages.RejectionUnknown,
					})),
				}), "gas " + c
			},
		},
		onCommit: func(v *validator, ops []kv.Op) {
			for _, op := range ops {
				if op.Key[0] != 'o' {
					continue
				}
				if record := decodeRecord[store.OutgoingTransaction](v.ledger, op); record != nil {
					v.recordTransaction(*record)
				}
			}
		},
		onPublish: g.checkVote,
		clearFaults: func() {
			if len(g.committees) == 0 {
				return
			}
			for _, c := range w.chains {
				w.runCommand("gas %s", c.Name)
			}
			// Transfers can complete only under a set that has stopped changing.
			w.waitUntilConverged(describePendingGovernance)
		},
		describePending: describePendingGovernance,
	}
}

func (g *governanceModel) configureAccounts(l *scenarioLine) {
	isAutomatic := l.takeFlag("deliver")
	for _, v := range l.takeValidators() {
		deps := worker.CommitteeDependencies{
			AllowedKeys: g.committees[v].AllowedKeys, Delivery: delivery.Config{AccountRole: messages.AccountValidator},
		}
		if v.signer != nil {
			deps.Accounts = []sender.Account{v.newAccount(messages.AccountValidator)}
		}
		if isAutomatic || g.committees[v].Delivery.Automatic {
			deps.Accounts = append(deps.Accounts, v.newAccount(messages.AccountDelivery))
			deps.Delivery = delivery.Config{
				AccountRole: messages.AccountDelivery, Automatic: true, GasCap: gasCap, DelayPerRank: 30 * time.Second,
			}
		}
		hasChanged := len(deps.Accounts) != len(g.committees[v].Accounts)
		g.committees[v] = deps
		if hasChanged && v.isRunning() {
			v.crash()
			v.start()
		}
	}
	l.runFor(time.Second)
}

// allowCandidates removes staking from the policy, adds candidates to the selected validators' configurations, and
// restarts all validators.
func (g *governanceModel) allowCandidates(l *scenarioLine) {
	candidates := l.findValidators(l.takeWord("a candidate"))
	for _, v := range l.takeValidators() {
		deps := g.committees[v]
		for _, candidate := range candidates {
			deps.AllowedKeys = append(deps.AllowedKeys, candidate.member.Key)
		}
		g.committees[v] = deps
	}
	g.hasNoStaking = true
	g.runCommand("restart")
	l.runFor(time.Second)
}

func (v *validator) newAccount(role messages.AccountRole) sender.Account {
	account := sender.Account{
		Role: role, Key: crypto.ToECDSAUnsafe(hashName(v.name + string(role)).Bytes()), MaxPrice: maxGasPrice,
	}
	if role == messages.AccountDelivery {
		account.LowBalance = memberReserve
	}
	return account
}

// mineExternalTransactions mines one transaction per account of a validator, without its worker's knowledge.
func (g *governanceModel) mineExternalTransactions(l *scenarioLine) {
	c := l.takeChain()
	for _, v := range l.takeValidators() {
		for _, account := range g.committees[v].Accounts {
			a := c.pool.findAccount(crypto.PubkeyToAddress(account.Key.PublicKey))
			a.mined = append(a.mined, messages.Inclusion{Block: c.head() + 1, Succeeded: true})
		}
	}
}

// revertAllTransactions reverts all transactions and fee changes of a chain, including the final ones that reorg keeps.
func revertAllTransactions(l *scenarioLine) {
	c := l.takeChain()
	c.pool.revertFrom(activationBlock)
	c.fees.revertFrom(activationBlock)
}

// setCollateral makes the deliveries of the named transfers revert, or with `funded` succeed again.
func setCollateral(l *scenarioLine) {
	isMissing := parseChoice(l.takeWord("missing or funded"), "missing", "funded") == "missing"
	reason := l.takeOption("reason", "no collateral")
	for _, t := range l.takeTransfers() {
		pool := &t.route.destination.pool
		if pool.revertReasons == nil {
			pool.revertReasons = map[common.Hash]string{}
		}
		delete(pool.revertReasons, t.id)
		if isMissing {
			pool.revertReasons[t.id] = reason
		}
	}
}

func setGas(l *scenarioLine) {
	evictsPending := l.takeFlag("evict")
	settings := gasSettings{
		quotedPrice:       l.parseUint64(l.takeOption("quoted", "0")),
		minPrice:          l.parseUint64(l.takeOption("needed", "0")),
		gasUsed:           l.parseUint64(l.takeOption("uses", "0")),
		hasZeroBalances:   l.takeFlag("broke"),
		revertsWhenMined:  l.takeFlag("reverts"),
		failsSimulations:  l.takeFlag("blind"),
		byzantineProvider: l.takeOption("liar", ""),
		poolMinTip:        l.parseUint64(l.takeOption("min-tip", "0")),
		hidesMinimum:      l.takeFlag("hide-minimum"),
		poolSlots:         l.parseUint64(l.takeOption("slots", "0")),
		rejectsCallsOnly:  l.takeFlag("calls-only"),
		rejectingProvider: l.takeOption("at", ""),
		l1Fee:             l.parseUint64(l.takeOption("l1-fee", "0")),
	}
	if rejection := l.takeOption("rejects", ""); rejection != "" {
		settings.rejection = messages.Rejection(parseChoice(rejection,
			"funds", "price", "gas", "nonce", "full", "forbidden", "unknown", "unreachable"))
	}
	isStalled := l.takeFlag("stalled")
	c := l.takeChain()
	if isStalled {
		settings.stalledHead = c.head()
	}
	c.pool.gasSettings = settings
	for _, a := range c.pool.accounts {
		if evictsPending {
			clear(a.pending)
		}
	}
	c.minePending()
}

func (g *governanceModel) submitCommand(v *validator, path string, request supervisor.Request[messages.Command]) {
	command, err := sendRequest(v, path, request)
	v.recordReply(messages.Done{}, err)
	if err == nil {
		g.commands[v] = command.ID
	}
}

func (g *governanceModel) setActive(l *scenarioLine) {
	c, isActive := l.takeChain(), parseChoice(l.takeWord("true or false"), "true", "false") == "true"
	for _, v := range l.takeValidators() {
		g.approvedActions[fmt.Sprint(v.member.Address, c.Domain, isActive)] = true
		g.submitCommand(v, messages.MembershipPath, messages.SetActive{Network: c.Name, Active: isActive})
	}
}

// runFeeCommand creates a fee proposal, or approves or executes the latest one.
func (g *governanceModel) runFeeCommand(l *scenarioLine) {
	verb := parseChoice(l.takeWord("a verb"), "create", "approve", "execute")
	var create messages.CreateFee
	if verb == "create" {
		create = messages.CreateFee{
			Network: l.takeChain().Name,
			Fee:     xita.WeiFromBig(big.NewInt(int64(l.parseCount(l.takeWord("a fee"))))),
			TTL:     5 * time.Minute,
		}
	}
	for _, v := range l.takeValidators() {
		switch verb {
		case "create":
			status, err := sendRequest(v, messages.FeesPath, create)
			v.recordReply(messages.Done{}, err)
			g.proposalID = status.Fee.ID()
		case "approve":
			g.approvedActions[fmt.Sprint(v.name, g.proposalID)] = true
			_, err := sendRequest(v, messages.FeesPath, messages.ApproveFee{Proposal: g.proposalID})
			v.recordReply(messages.Done{}, err)
		default:
			g.submitCommand(v, messages.FeesPath, messages.ExecuteFee{Proposal: g.proposalID})
		}
	}
}

// checkVote reports a vote that no node operator requested, except for the removal of a member without stake.
func (g *governanceModel) checkVote(v *validator, frame xita.Frame) {
	switch f := frame.(type) {
	case xita.FeeVote:
		if !g.approvedActions[fmt.Sprint(v.name, f.Fee.ID())] {
			v.reportViolation(invariantConsent, "signed a fee that its node operator did not approve")
		}
	case xita.MembershipVote:
		isJoin := f.Change.Action == xita.ActionAdd
		isForced := !isJoin && slices.ContainsFunc(g.validators, func(subject *validator) bool {
			return subject.member.Address == f.Change.Validator && slices.Contains(subject.unstaked.allValues, true)
		})
		if !isForced && !g.approvedActions[fmt.Sprint(f.Change.Validator, f.Change.DestinationDomain, isJoin)] {
			v.reportViolation(invariantConsent, "voted for a membership change that was not requested")
		}
	}
}

func describePendingGovernance(v *validator) string {
	if !v.isRunning() {
		return "is down"
	}
	for _, status := range v.worker.System().Snapshot("") {
		var pendingCount int
		switch s := status.Summary.(type) {
		case messages.MembershipSummary:
			pendingCount = s.Commands + s.Requests
		case messages.FeesSummary:
			pendingCount = s.Commands
		case messages.SenderSummary:
			pendingCount = s.UnminedCount
		}
		if pendingCount > 0 {
			return fmt.Sprintf("has pending work in %s: %s", status.Path, status.Summary)
		}
	}
	return ""
}

func (g *governanceModel) listMined(c *chain, v *validator) (inclusions []messages.Inclusion) {
	for _, account := range g.committees[v].Accounts {
		inclusions = append(inclusions, c.pool.findAccount(crypto.PubkeyToAddress(account.Key.PublicKey)).mined...)
	}
	return inclusions
}

func (g *governanceModel) newFacts() map[string]factParser {
	newChainFact := func(getValue func(*chain, *validator) string) factParser {
		return func(l *scenarioLine) observer {
			c := l.takeChain()
			return observeValidators(l, func(v *validator) string { return getValue(c, v) })
		}
	}
	return map[string]factParser{
		"seated": newChainFact(func(c *chain, v *validator) string {
			return fmt.Sprint(c.sets.valueAt(c.head()).Index(v.member.Address) >= 0)
		}),
		"fee":   newChainFact(func(c *chain, _ *validator) string { return c.fees.valueAt(c.head()).String() }),
		"mined": newChainFact(func(c *chain, v *validator) string { return fmt.Sprint(len(g.listMined(c, v))) }),
		"offered-price": newChainFact(func(c *chain, v *validator) string {
			var highestPrice uint64
			for _, account := range g.committees[v].Accounts {
				address := crypto.PubkeyToAddress(account.Key.PublicKey)
				highestPrice = max(highestPrice, c.pool.findAccount(address).highestPrice)
			}
			return fmt.Sprint(highestPrice)
		}),
		"reverted": newChainFact(func(c *chain, v *validator) string {
			return fmt.Sprint(len(slices.DeleteFunc(g.listMined(c, v), func(inclusion messages.Inclusion) bool {
				return inclusion.Succeeded
			})))
		}),
		"delivered": func(l *scenarioLine) observer {
			return observeTransfers(l, func(_ *validator, t *transfer) bool {
				return t.deliveryState() >= messages.Delivered
			})
		},
		"command": func(l *scenarioLine) observer {
			return observeValidators(l, func(v *validator) string {
				command, _, _ := store.New(&v.disk.Memory).LoadCommand(g.commands[v]) // A failed read yields "none".
				if command.Stage == messages.CommandDone && command.LastError != "" {
					return "failed: " + command.LastError
				}
				return cmp.Or(string(command.Stage), "none")
			})
		},
		"proposal": func(l *scenarioLine) observer {
			return observeValidators(l, func(v *validator) string {
				// A failed read yields "none".
				switch record, found, _ := store.New(&v.disk.Memory).LoadProposal(g.proposalID); {
				case record.Quorum != nil:
					return "quorum"
				case found:
					return "open"
				}
				return "none"
			})
		},
	}
}
