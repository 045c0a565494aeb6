package harness

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The invariants of relayer admission.
const (
	invariantBothChains = "both-chains"
	invariantOneRefresh = "one-refresh"
	invariantNeverStale = "never-stale"
)

// relayerChecker checks the authorizations of one boot of a validator against the reads that it has made.
type relayerChecker struct {
	*relayerModel
	validator *validator
	reads     []listRead
	// generationStart is when the registry last started or was invalidated.
	generationStart time.Duration
}

type listRead struct {
	chain      string
	start, end time.Duration
	// listed is empty if the read failed.
	listed []common.Address
}

// pollRegistry checks the registry every relayerCheckInterval until this boot ends.
func (c *relayerChecker) pollRegistry() {
	if c.checkers[c.validator] == c && c.validator.isRunning() {
		c.checkAuthorization(messages.RefreshNever)
		c.scheduleAfter(relayerCheckInterval, c.pollRegistry)
	}
}

func (c *relayerChecker) checkAuthorization(mode messages.RefreshMode) {
	request := messages.GetAuthorization{RefreshMode: mode}
	supervisor.SendRequest(c.validator.worker.System(), registryPath, request,
		func(reply messages.Authorization, _ error) {
			if !reply.IsServing() {
				return
			}
			onEVM, onCasper := c.reads[reply.Snapshot.EVM.Block], c.reads[reply.Snapshot.Casper.Block]
			for _, member := range reply.Snapshot.Members {
				if !c.isListedOnBoth(onEVM, onCasper, member) {
					c.validator.reportViolation(invariantBothChains,
						"authorizes %s, which no single refresh found on both chains",
						member)
				}
			}
			if age := c.now() - max(onEVM.end, onCasper.end); age > relayerMaxAge+c.setup.jitter {
				c.validator.reportViolation(invariantNeverStale, "serves a relayer snapshot that is %s old", age)
			}
		})
}

// isListedOnBoth reports whether a and b are the two reads of one refresh, and both list relayer.
func (c *relayerChecker) isListedOnBoth(a, b listRead, relayer common.Address) bool {
	return a.chain != b.chain && (a.start-b.start).Abs() <= c.setup.jitter &&
		slices.Contains(a.listed, relayer) && slices.Contains(b.listed, relayer)
}

type listReader struct {
	*relayerChecker
	chain string
}

// FetchRelayers returns the read's index as the list's Block, so that a snapshot identifies its reads.
func (r listReader) FetchRelayers(ctx context.Context) (messages.RelayerList, error) {
	for _, previousRead := range r.reads {
		// A read starts up to one jitter after it was requested.
		isSameGeneration := previousRead.start-r.setup.jitter > r.generationStart
		isSameRefresh := previousRead.chain != r.chain && r.now()-previousRead.start <= r.setup.jitter
		if isSameGeneration && !isSameRefresh && previousRead.end > r.now() {
			r.validator.reportViolation(invariantOneRefresh,
				"reads %s while a refresh of the same generation is in flight",
				r.chain)
		}
	}
	contract := r.contracts[r.chain]
	latency := contract.delay + r.drawDuration(r.setup.rpcLatency)
	r.addLatency(ctx, latency)
	read := listRead{chain: r.chain, start: r.now(), end: r.now() + latency}
	if !contract.isDown {
		read.listed = contract.listRelayers()
	}
	r.reads = append(r.reads, read)
	if contract.isDown {
		return messages.RelayerList{},
			&messages.ListFailure{Chain: r.chain, Stage: chains.StageCount, Kind: "transport"}
	}
	return messages.RelayerList{Relayers: read.listed, Threshold: 2, Block: uint64(len(r.reads) - 1)}, nil
}

type relayerEndpoint struct {
	*relayerChecker
	name      string
	direction messages.Direction
}

var errUnresponsive = errors.New("relayer is unresponsive")

func (e relayerEndpoint) Label() string { return e.name }

func (e relayerEndpoint) Prove(ctx context.Context) (common.Address, error) {
	e.addLatency(ctx, e.drawDuration(e.setup.rpcLatency))
	if e.isUnresponsive {
		return common.Address{}, errUnresponsive
	}
	return deriveAddress(e.name), nil
}

func (e relayerEndpoint) Send(ctx context.Context, relayer common.Address, frame xita.Frame) error {
	wasAuthorized := slices.ContainsFunc(e.reads, func(a listRead) bool {
		return slices.ContainsFunc(e.reads, func(b listRead) bool { return e.isListedOnBoth(a, b, relayer) })
	})
	if !wasAuthorized || relayer != deriveAddress(e.name) ||
		e.policy.Direction(frame.(xita.CompletedQuorum).Message.Route) != e.direction {
		e.validator.reportViolation(invariantBothChains, "sends %s an attestation without authorization", e.name)
	}
	e.addLatency(ctx, e.drawDuration(e.setup.rpcLatency))
	if e.isUnresponsive {
		return errUnresponsive
	}
	e.receivedCounts[e.name]++
	return nil
}
