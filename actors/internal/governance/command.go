package governance

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// LoadOpenCommands returns the stored commands that have one of actions and are not done. It blocks.
func LoadOpenCommands(db *store.Store, actions ...messages.Action) ([]messages.Command, error) {
	commands, err := db.LoadCommands()
	return slices.DeleteFunc(commands, func(c messages.Command) bool {
		return c.Stage == messages.CommandDone || !slices.Contains(actions, c.Action)
	}), err
}

// CommandRunner runs one command durably: it stores the record before each transaction, schedules retries, and stores
// the result. The owner supplies the step function, which must end in Wait, RetryAfterError or Finish. A step may be
// repeated, also after a restart, because the sender deduplicates transactions by ID.
type CommandRunner struct {
	// Command is the record. The owner may set its request and result fields; the runner sets Stage and LastError.
	Command messages.Command

	ctx     *supervisor.Context
	env     *role.Env
	state   messages.CommandState
	step    func()
	onClose func()
}

// NewCommandRunner returns a runner for command, on which the caller calls Start or Resume. onClose runs once the
// result is durable, or if Start cannot store the command.
func (s *Service) NewCommandRunner(command messages.Command, step, onClose func()) *CommandRunner {
	return &CommandRunner{
		Command: command, ctx: s.ctx, env: s.env, state: messages.CommandPersisting, step: step, onClose: onClose,
	}
}

// State returns what the command is doing or waiting for.
func (r *CommandRunner) State() messages.CommandState { return r.state }

// Summary returns the command's entry in its actor's summary.
func (r *CommandRunner) Summary() messages.CommandSummary {
	return messages.CommandSummary{Action: r.Command.Action, Network: r.Command.Network, State: r.state}
}

// Start stores a new command. Only after the write succeeds does it send the command to reply and run the first step.
func (r *CommandRunner) Start(reply supervisor.Reply[messages.Command]) {
	r.Command.Stage = messages.CommandPersisted
	r.commit(func(err error) {
		if err != nil {
			r.onClose()
			reply.Fail(err)
			return
		}
		reply.Send(r.Command)
		r.Resume()
	})
}

// Resume runs the next step of a stored command.
func (r *CommandRunner) Resume() {
	r.state = messages.CommandEvaluating
	r.step()
}

// MarkPending stores the command as pending, with detail as its LastError, and then calls onStored.
func (r *CommandRunner) MarkPending(detail string, onStored func()) {
	r.Command.Stage, r.Command.LastError = messages.CommandPending, detail
	r.commitWithRetry(onStored)
}

// Submit marks the command pending, and then has the validator's sender mine request. description names the
// transaction in the command's LastError.
func (r *CommandRunner) Submit(
	description string, request messages.SubmitTransaction, onResult func(messages.Inclusion, error),
) {
	request.RetainOutcome = true
	r.MarkPending(description+" is waiting for a block", func() { r.askSender(request, onResult) })
}

// Watch waits for the transaction id, which an earlier step or incarnation may have submitted. If none did, onResult
// receives messages.ErrNotSubmitted.
func (r *CommandRunner) Watch(id common.Hash, onResult func(messages.Inclusion, error)) {
	r.askSender(messages.WatchTransaction{ID: id}, onResult)
}

func (r *CommandRunner) askSender(
	request supervisor.Request[messages.Inclusion], onResult func(messages.Inclusion, error),
) {
	r.state = messages.CommandAwaitingInclusion
	path := messages.SenderPath(r.Command.Network, messages.AccountValidator)
	r.ctx.Ask(path, request, func(inclusion messages.Inclusion, err error) {
		r.state = messages.CommandEvaluating
		onResult(inclusion, err)
	})
}

// Wait stores detail as the command's LastError, enters state, and runs the next step after delay.
func (r *CommandRunner) Wait(state messages.CommandState, detail string, delay time.Duration) {
	schedule := func() {
		r.state = state
		r.ctx.After(r.timerKey(), delay, r.Resume)
	}
	if detail == r.Command.LastError { // The stored record is up to date.
		schedule()
		return
	}
	r.Command.LastError = detail
	r.commitWithRetry(schedule)
}

// CancelWait runs the next step without further delay if the command is waiting in state.
func (r *CommandRunner) CancelWait(state messages.CommandState) {
	if r.state == state {
		r.ctx.After(r.timerKey(), 0, r.Resume)
	}
}

// RetryAfterError records the transient error err, and runs the next step after one rebroadcast interval.
func (r *CommandRunner) RetryAfterError(err error) {
	r.Wait(messages.CommandBackingOff, err.Error(), r.env.Intervals.Rebroadcast)
}

// Finish stores the command as done, and then closes it. failure is nil if the command succeeded.
func (r *CommandRunner) Finish(failure error) {
	r.state = messages.CommandFinishing
	r.Command.Stage, r.Command.LastError = messages.CommandDone, ""
	if failure != nil {
		r.Command.LastError = failure.Error()
	}
	r.commitWithRetry(func() {
		log := r.ctx.Log().With("action", r.Command.Action, "network", r.Command.Network)
		switch {
		case failure != nil:
			log.Warn("a command failed", "error", failure)
		case r.Command.TxHash == common.Hash{}:
			log.Info("a command is done")
		default:
			log.Info("a command is done", "transaction", r.Command.TxHash)
		}
		r.onClose()
	})
}

func (r *CommandRunner) timerKey() string { return "command/" + r.Command.ID.Hex() }

// commit writes the record once, with the current time as Updated.
func (r *CommandRunner) commit(onResult func(error)) {
	record := r.Command
	record.Updated = role.UnixMilli(r.ctx)
	var batch store.Batch
	batch.PutCommand(record)
	r.env.Commit(r.ctx, batch, onResult)
}

// commitWithRetry repeats commit every rebroadcast interval until it succeeds, and then calls onStored.
func (r *CommandRunner) commitWithRetry(onStored func()) {
	r.commit(func(err error) {
		if err != nil {
			r.ctx.Log().Error("cannot store a command", "command", r.Command.ID, "error", err)
			r.ctx.After(r.timerKey(), r.env.Intervals.Rebroadcast, func() { r.commitWithRetry(onStored) })
			return
		}
		onStored()
	})
}
