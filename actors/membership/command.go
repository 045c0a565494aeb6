package membership

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/calls"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// requestLifetime is the validity period of the requests that this validator creates.
const requestLifetime = 5 * time.Minute

// command holds the steps of one join or leave command. Each step asks the sender for the outcome of the command's
// transaction, then reads the validator set, and only then decides. A restart therefore resumes from the chain's
// state, and never sends a transaction twice.
type command struct {
	runner  *governance.CommandRunner
	service *governance.Service
	network chains.Network
	rules   rules
	// intervals sets the delays between steps.
	intervals messages.Intervals
	requests  requestTable
	// request is nil until this incarnation has published the command's request.
	request *pendingRequest
}

// requestTable is the part of networkState that a command uses.
type requestTable interface {
	addRequest(request xita.MembershipRequest, snapshot governance.SetSnapshot) *pendingRequest
	isPending(request *pendingRequest) bool
}

// handleSetActive starts a join or leave command, or replies with the open command if it has the same action.
func (n *networkState) handleSetActive(isActive bool, reply supervisor.Reply[messages.Command]) {
	action := messages.ActionLeave
	if isActive {
		action = messages.ActionJoin
	}
	switch openCommand := n.command; {
	case openCommand == nil:
		seed := fmt.Appendf(nil, "%s %d %d", n.network.Name, n.ctx.WallTime().UnixNano(), n.ctx.Rand().Uint64())
		record := messages.Command{ID: crypto.Keccak256Hash(seed), Action: action, Network: n.network.Name}
		n.openCommand(record).Start(reply)
	case openCommand.runner.State() == messages.CommandPersisting:
		reply.Fail(supervisor.ErrBusy)
	case openCommand.runner.Command.Action == action:
		reply.Send(openCommand.runner.Command)
	default:
		reply.Fail(messages.NewPermanentError("a command to %s the set of %s is still open: wait until it is done",
			openCommand.runner.Command.Action, n.network.Name))
	}
}

// openCommand makes record the network's open command, and returns its runner.
func (n *networkState) openCommand(record messages.Command) *governance.CommandRunner {
	c := &command{service: n.service, network: n.network, rules: n.rules, intervals: n.env.Intervals, requests: n}
	c.runner = n.service.NewCommandRunner(record, c.runStep, func() { n.command = nil })
	n.command = c
	return c.runner
}

func (c *command) runStep() {
	if change := c.runner.Command.Change; change != nil {
		c.runner.Watch(change.ID(), c.evaluateOutcome)
		return
	}
	c.evaluateOutcome(messages.Inclusion{}, nil)
}

// commandOutcome classifies a command by its transaction and the current validator set.
type commandOutcome int

const (
	// outcomeIncomplete: no transaction is mined, and the command can proceed.
	outcomeIncomplete commandOutcome = iota
	// outcomeSetLagging: the transaction succeeded, but the providers still report the previous set.
	outcomeSetLagging
	// outcomeApplied: the command's own transaction changed the set.
	outcomeApplied
	// outcomeSatisfied: the set has the requested state without a transaction of this command.
	outcomeSatisfied
	// outcomeReverted: the transaction was mined and reverted.
	outcomeReverted
	// outcomeLeaveRejected: the sender rejected a leave, which any member may still submit until it expires.
	outcomeLeaveRejected
	// outcomeJoinRejected: the sender rejected a join, which only the candidate can submit.
	outcomeJoinRejected
)

// classifyOutcome classifies the command record of the validator self. inclusion and senderErr are the sender's reply
// for record.Change, and are zero if record.Change is nil. snapshot must be read after that reply.
func classifyOutcome(
	record messages.Command, self messages.Member, inclusion messages.Inclusion, senderErr error,
	snapshot governance.SetSnapshot,
) commandOutcome {
	isJoin := record.Action == messages.ActionJoin
	switch {
	case inclusion.Succeeded && snapshot.Set.ID <= record.Change.SetID:
		return outcomeSetLagging
	case inclusion.Succeeded:
		return outcomeApplied
	case isJoin && snapshot.IsMember(self), !isJoin && snapshot.Set.Index(self.Address) < 0:
		return outcomeSatisfied
	case inclusion.Block != 0:
		return outcomeReverted
	case !messages.IsPermanentError(senderErr) || snapshot.Set.ID != record.Change.SetID:
		return outcomeIncomplete
	case isJoin:
		return outcomeJoinRejected
	}
	return outcomeLeaveRejected
}

// evaluateOutcome reads the validator set, and acts on it and on the sender's reply (inclusion, senderErr).
func (c *command) evaluateOutcome(inclusion messages.Inclusion, senderErr error) {
	if senderErr != nil && !errors.Is(senderErr, messages.ErrNotSubmitted) && !messages.IsPermanentError(senderErr) {
		c.runner.RetryAfterError(senderErr)
		return
	}
	record, self := &c.runner.Command, c.rules.self
	c.service.FetchSnapshot(c.network.Name, 0, []messages.Member{self}, func(s governance.SetSnapshot, err error) {
		if err != nil {
			c.runner.RetryAfterError(err)
			return
		}
		switch classifyOutcome(*record, self, inclusion, senderErr, s) {
		case outcomeIncomplete:
			c.advanceRequest(s)
		case outcomeSetLagging:
			detail := fmt.Sprintf("transaction %s is mined, but providers still report set %d", inclusion.Hash,
				s.Set.ID)
			c.runner.Wait(messages.CommandAwaitingState, detail, c.intervals.Local)
		case outcomeApplied:
			record.HasChanged, record.SetID, record.TxHash = true, record.Change.SetID+1, inclusion.Hash
			c.runner.Finish(nil)
		case outcomeSatisfied:
			record.HasChanged, record.SetID = record.Change != nil, s.Set.ID
			c.runner.Finish(nil)
		case outcomeReverted:
			c.runner.Finish(fmt.Errorf("transaction %s was mined and reverted: run the command again", inclusion.Hash))
		case outcomeLeaveRejected:
			c.runner.RetryAfterError(senderErr)
		case outcomeJoinRejected:
			c.runner.Finish(senderErr)
		}
	})
}

// advanceRequest creates the request, waits for its quorum or submits it, whichever is next under snapshot.
func (c *command) advanceRequest(snapshot governance.SetSnapshot) {
	switch request := c.request; {
	case request == nil || request.Change.SetID != snapshot.Set.ID:
		c.createRequest(snapshot)
	case c.service.IsExpired(request.Change.ValidUntil):
		c.runner.Finish(fmt.Errorf("the request expired: %s", c.runner.Command.LastError))
	case !c.requests.isPending(request): // This validator's eligibility has changed.
		c.createRequest(snapshot)
	case !request.votes.HasQuorum():
		c.waitForVotes()
	default:
		c.submitChange(request)
	}
}

func (c *command) waitForVotes() {
	c.runner.Wait(messages.CommandAwaitingVotes, c.describeMissingQuorum(), c.intervals.Rebroadcast)
}

func (c *command) describeMissingQuorum() string {
	detail := "no quorum of the members has voted; the members must be running, and connected to this worker"
	if !c.rules.hasStaking && c.runner.Command.Action == messages.ActionJoin {
		detail += ", and list its BLS key under committee.admit"
	}
	return detail
}

// createRequest stores and then publishes a request for the set in snapshot. A join first needs a proof of possession.
func (c *command) createRequest(snapshot governance.SetSnapshot) {
	action, self := xita.ActionAdd, c.rules.self
	if c.runner.Command.Action == messages.ActionLeave {
		action = xita.ActionRemove
	}
	change, err := c.rules.buildChange(action, self, snapshot.Set.ID, c.service.ValidUntil(requestLifetime))
	request := xita.MembershipRequest{Change: change, Forced: action == xita.ActionRemove && !snapshot.Eligible[self]}
	if err == nil {
		err = c.rules.checkRequest(request, snapshot, c.service.UnixSeconds())
	}
	if err != nil {
		c.runner.Finish(err)
		return
	}
	c.fetchRegistryParams(change, func(params messages.RegistryParams) {
		if action == xita.ActionAdd && !params.IsKeyProven {
			c.submitPossessionProof(newBootstrap(change))
			return
		}
		c.runner.Command.Change = &change
		c.runner.MarkPending(c.describeMissingQuorum(), func() { c.publishRequest(request, snapshot) })
	})
}

func (c *command) publishRequest(request xita.MembershipRequest, snapshot governance.SetSnapshot) {
	c.service.NewPayload(request.Change.Encode()).Sign(func(signature xita.Signature) {
		if !request.Forced {
			request.CandidateSignature = signature
		}
		c.waitForVotes()
		c.request = c.requests.addRequest(request, snapshot)
	})
}

// submitChange submits request, which must have a quorum. A join deposits the registry's reserve.
func (c *command) submitChange(request *pendingRequest) {
	change, votes := request.Change, request.votes
	c.fetchRegistryParams(change, func(params messages.RegistryParams) {
		call := calls.EncodeApplyMembership(c.network, change, votes.Signers, votes.Aggregate)
		if change.Action == xita.ActionAdd {
			call.Value = params.Reserve
		}
		c.runner.Submit("the change", messages.SubmitTransaction{ID: change.ID(), Call: call}, c.evaluateOutcome)
	})
}

// submitPossessionProof registers the validator's BLS key, which the registry requires before a join.
func (c *command) submitPossessionProof(bootstrap xita.Bootstrap) {
	c.service.NewPayload(bootstrap.Encode()).Sign(func(proof xita.Signature) {
		call := calls.EncodeProvePossession(c.network, bootstrap, proof)
		request := messages.SubmitTransaction{ID: bootstrap.ID(), Call: call}
		c.runner.Submit("the proof of possession", request, func(inclusion messages.Inclusion, err error) {
			switch {
			case messages.IsPermanentError(err):
				c.runner.Finish(err)
			case err != nil:
				c.runner.RetryAfterError(err)
			case !inclusion.Succeeded:
				c.runner.Finish(fmt.Errorf("proof of possession: transaction %s was mined and reverted",
					inclusion.Hash))
			default:
				c.runner.Wait(messages.CommandAwaitingState, "the proof of possession is mined", c.intervals.Local)
			}
		})
	})
}

// fetchRegistryParams calls onSuccess with the parameters for the subject of change, or retries the step on an error.
func (c *command) fetchRegistryParams(change xita.Membership, onSuccess func(messages.RegistryParams)) {
	subject := newBootstrap(change)
	c.service.FetchRegistryParams(c.network.Name, subject, func(params messages.RegistryParams, err error) {
		if err != nil {
			c.runner.RetryAfterError(err)
			return
		}
		onSuccess(params)
	})
}
