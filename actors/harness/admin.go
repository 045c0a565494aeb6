package harness

import (
	"cmp"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// newAdminFeature sends the requests of node operators and API clients to the workers.
func newAdminFeature(w *world) feature {
	return feature{
		commands: map[string]command{
			"pause":     pauseScope,
			"resume":    resumeScope,
			"rescan":    rescanSource,
			"hint":      requestQuorum,
			"reobserve": reobserveTransfers,
		},
		facts: map[string]factParser{
			"answer": func(l *scenarioLine) observer {
				return observeValidators(l, func(v *validator) string { return v.lastReply })
			},
			"tally": newActorFact(func(t *transfer) (string, supervisor.Request[messages.Tally]) {
				return t.route.paths().Quorum, messages.GetTally{MessageID: t.id}
			}, func(tally messages.Tally) any { return len(tally.Voters) }),
			"unsigned": newActorFact(func(t *transfer) (string, supervisor.Request[messages.TransferStatus]) {
				return t.route.paths().Route, messages.GetTransferStatus{MessageID: t.id}
			}, func(status messages.TransferStatus) any { return status.UnsignedReason }),
			"attempts": newActorFact(func(t *transfer) (string, supervisor.Request[messages.RetryStatus]) {
				return t.route.paths().Journal, messages.GetRetryStatus{MessageID: t.id}
			}, func(status messages.RetryStatus) any { return status.Attempts }),
			"leased": newActorFact(func(t *transfer) (string, supervisor.Request[messages.RequestStatus]) {
				return messages.RequestsPath, messages.GetRequestStatus{Route: t.route.Key, MessageID: t.id}
			}, func(status messages.RequestStatus) any { return status.Found && !status.IsExpired }),
		},
		faults: []faultGenerator{
			func(time.Duration) (string, string) {
				target := pickRandom(w, w.chains).Name + w.drawSingleTarget()
				return "pause " + target, "resume " + target
			},
			func(time.Duration) (string, string) {
				target := pickRandom(w, w.routes).name + w.drawTargets()
				return "pause " + target, "resume " + target
			},
			func(time.Duration) (string, string) {
				c := pickRandom(w, w.chains)
				return fmt.Sprintf("rescan %s from=%d%s",
					c.Name, c.head()-uint64(w.rand.IntN(500)), w.drawSingleTarget()), ""
			},
			func(time.Duration) (string, string) {
				if len(w.transfers) == 0 {
					return "", ""
				}
				t := pickRandom(w, w.transfers)
				return pickRandom(w, []string{
					"reobserve " + t.name, "hint " + t.name, "hint " + t.name + " block=500",
				}) + w.drawSingleTarget(), ""
			},
		},
	}
}

func (v *validator) recordReply(_ messages.Done, err error) {
	v.lastReply = "ok"
	if err != nil {
		v.lastReply = err.Error()
	}
}

// newActorFact returns a fact that sends an actor a request about a transfer, and applies getValue to the reply.
func newActorFact[R any](
	buildRequest func(*transfer) (string, supervisor.Request[R]), getValue func(R) any,
) factParser {
	return func(l *scenarioLine) observer {
		return observeTransfers(l, func(v *validator, t *transfer) any {
			path, request := buildRequest(t)
			reply, err := sendRequest(v, path, request)
			if err != nil {
				return err
			}
			return getValue(reply)
		})
	}
}

// getOptionalRouteKey returns r's key, or nil if r is nil, which selects the whole source.
func getOptionalRouteKey(r *route) *xita.RouteKey {
	if r == nil {
		return nil
	}
	return &r.Key
}

func pauseScope(l *scenarioLine) {
	c, r := l.takeScope()
	for _, v := range l.takeValidators() {
		v.recordReply(sendRequest(v, messages.SourcePath(c.Name), messages.Pause{Route: getOptionalRouteKey(r)}))
	}
}

func resumeScope(l *scenarioLine) {
	c, r := l.takeScope()
	for _, v := range l.takeValidators() {
		v.recordReply(sendRequest(v, messages.SourcePath(c.Name), messages.Resume{Route: getOptionalRouteKey(r)}))
	}
}

func rescanSource(l *scenarioLine) {
	c := l.takeChain()
	request := messages.Rescan{
		From: l.parseUint64(l.takeOption("from", "0")), To: l.parseUint64(l.takeOption("to", fmt.Sprint(c.head()))),
	}
	for _, v := range l.takeValidators() {
		v.recordReply(sendRequest(v, messages.SourcePath(c.Name), request))
	}
}

// requestQuorum is the `hint` command: a client's quorum request.
func requestQuorum(l *scenarioLine) {
	transfers, validators, block := l.takeTransfers(), l.takeValidators(), l.parseUint64(l.takeOption("block", "0"))
	txOption := parseChoice(l.takeOption("tx", "none"), "none", "right", "wrong")
	for _, t := range transfers {
		txHashHint := map[string]common.Hash{"right": t.tx, "wrong": hashName("wrong " + t.name)}[txOption]
		candidate := t.candidate()
		candidate.TxHash, candidate.Block = common.Hash{}, cmp.Or(block, t.block, activationBlock)
		for _, v := range validators {
			request := messages.RequestQuorum{Candidate: candidate, TxHashHint: txHashHint}
			v.recordReply(sendRequest(v, messages.RequestsPath, request))
		}
	}
}

// reobserveTransfers is the `reobserve` command: a lookup by transaction hash.
func reobserveTransfers(l *scenarioLine) {
	transfers, validators := l.takeTransfers(), l.takeValidators()
	for _, t := range transfers {
		for _, v := range validators {
			found, err := sendRequest(v, messages.EvidencePath(t.route.source.Name),
				messages.FindTransaction{Hash: t.tx})
			if len(found) > 0 {
				_, err = sendRequest(v, t.route.paths().Route,
					messages.Examine{
						Observations: []messages.Observation{{Candidate: found[0]}}, Force: true,
					})
			}
			v.recordReply(messages.Done{}, err)
		}
	}
}
