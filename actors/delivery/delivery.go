// Package delivery is the actor that submits attested messages to one destination's Mailbox: on the node operator's
// request, or automatically after a delay that depends on this deliverer's rank. It has no durable state, and the
// signing path never waits for it.
package delivery

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	// The number of parallel attempts starts at minParallelAttempts, and grows by one per delivery up to
	// maxParallelAttempts, which equals the sender's limit of unmined transactions. A pause cannot cancel an attempt
	// that was already submitted to the sender.
	minParallelAttempts = 32
	maxParallelAttempts = 256
	// maxBackoffDoublings caps the delay between checks of a delivered message at the retry interval times
	// 2^maxBackoffDoublings.
	maxBackoffDoublings = 5
	// maxReverts bounds the cost of a recipient contract that succeeds in simulation and reverts in a block.
	maxReverts = 3
)

// Config selects the account that pays for deliveries, and whether they are automatic.
type Config struct {
	AccountRole messages.AccountRole
	Automatic   bool
	// GasCap is the gas limit per delivery. Zero means no limit.
	GasCap uint64
	// DelayPerRank times this deliverer's rank is the delay before its first attempt.
	DelayPerRank time.Duration
	// Rank, if set, replaces the rank that is derived from the message ID and the validator set.
	Rank *uint8
}

type delivery struct {
	ctx     *supervisor.Context
	env     *role.Env
	network chains.Network
	config  Config

	// jobs is keyed by message ID.
	jobs map[common.Hash]*job
	// dueFirstAttempts holds the due jobs that were never attempted, which run before dueRetries.
	dueFirstAttempts, dueRetries  []*job
	runningCount, maxRunningCount int
	// reverting holds the suspended jobs whose simulation reverts, and blocked those that fail for another cause.
	reverting, blocked backlog
	summary            messages.DeliverySummary
}

// job is a message that is attested and not finally delivered.
type job struct {
	attestedTransfer
	// checkCount counts the attempts that ended with the message delivered, and failureCount the failures since.
	checkCount, failureCount int
	isFailing                bool
	// revertID is the messages.RevertError.ID of the last failure, or zero.
	revertID common.Hash
	// amount is the amount word of the message's body, once an attempt has loaded it.
	amount common.Hash
	// probeAfter is the earliest time of a suspended job's next periodic probe.
	probeAfter time.Duration
	// revertedHashes holds this worker's transactions that were mined and reverted.
	revertedHashes []common.Hash
}

func (j *job) isReverting() bool { return j.revertID != common.Hash{} }

// attestedTransfer is the input of a job. A different payload or verifiedAt replaces the job.
type attestedTransfer struct {
	payload xita.DirectMessage
	// verifiedAt is store.Transfer.VerifiedUnixMilli, which changes when a transfer is reopened. It is 0 until a rescan
	// reads it.
	verifiedAt uint64
}

// isSameAs reports whether t and other belong to one job.
func (t attestedTransfer) isSameAs(other attestedTransfer) bool {
	return t.payload == other.payload && (t.verifiedAt == 0 || other.verifiedAt == 0 ||
		t.verifiedAt == other.verifiedAt)
}

// New starts the delivery actor of the destination network.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network, config Config) supervisor.Actor {
	d := &delivery{
		ctx: ctx, env: env, network: network, config: config, jobs: map[common.Hash]*job{},
		maxRunningCount: minParallelAttempts,
		summary:         messages.DeliverySummary{Network: network.Name, IsAutomatic: config.Automatic},
	}
	ctx.Describe(func() supervisor.Summary { return d.summary })
	if config.Automatic {
		d.rescanStore()
	}
	return d
}

func (d *delivery) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.Attested:
		var transfers []attestedTransfer
		for _, attestation := range m.Attestations {
			if attestation.Message.Route.Destination == d.network.Domain {
				transfers = append(transfers, attestedTransfer{payload: attestation.Message})
			}
		}
		d.createJobs(transfers)
	case messages.Deliver:
		d.deliverOnRequest(m, d.ctx.ReplyTo(m))
	}
}

// deliverOnRequest makes one attempt for request. Its success counts as that of the message's suspended job.
func (d *delivery) deliverOnRequest(request messages.Deliver, reply supervisor.Reply[messages.Inclusion]) {
	d.startAttempt(&attempt{}, request.Route, request.MessageID, func(inclusion messages.Inclusion, err error) {
		reply.SendResult(inclusion, err)
		if err != nil {
			return
		}
		for _, j := range d.removeSuspendedJobs(func(j *job) bool { return j == d.jobs[request.MessageID] }) {
			d.finishAttempt(j, inclusion, nil)
		}
	})
}

// rescanStore creates, every retry interval, the jobs whose Attested message this incarnation did not receive.
func (d *delivery) rescanStore() {
	db, sources, domain := d.env.Store, d.env.Policy.Networks, d.network.Domain
	work := func(context.Context) ([]attestedTransfer, error) { return loadAttestedTransfers(db, sources, domain) }
	d.ctx.Do(supervisor.Effect{Name: "rescan"}, work, func(transfers []attestedTransfer, err error) {
		if err != nil {
			d.ctx.Log().Error("cannot list the undelivered transfers", "error", err)
		} else {
			d.dropClosedJobs(transfers)
		}
		d.createJobs(transfers)
		d.ctx.After("rescan", d.env.Intervals.Retry, d.rescanStore)
	})
}

// loadAttestedTransfers returns the latest attested payload of each open transfer from sources to destination. After
// an error it still returns the transfers that it could read. It blocks.
func loadAttestedTransfers(
	db *store.Store, sources []chains.Network, destination uint32,
) (transfers []attestedTransfer, firstErr error) {
	for _, source := range sources {
		err := db.VisitTransfersBetween(source.Domain, destination, func(t store.Transfer) bool {
			latest, isFound, err := db.LoadMessageAttestation(t.Candidate.Route, t.Candidate.MessageID)
			firstErr = cmp.Or(firstErr, err)
			if isFound && err == nil {
				transfers = append(transfers, attestedTransfer{latest.Attestation.Message, t.VerifiedUnixMilli})
			}
			return true
		})
		firstErr = cmp.Or(firstErr, err)
	}
	return transfers, firstErr
}

// createJobs schedules a job for each of transfers that has a new payload or was reopened.
func (d *delivery) createJobs(transfers []attestedTransfer) {
	if len(transfers) == 0 {
		return
	}
	request := messages.GetValidatorSet{MaxAge: 2 * d.env.Intervals.Membership}
	d.ctx.Ask(messages.DestinationPath(d.network.Name), request, func(set messages.ValidatorSet, err error) {
		if err != nil {
			return // The next rescan lists them again.
		}
		for _, t := range transfers {
			id := t.payload.MessageID
			if existing := d.jobs[id]; existing != nil {
				if existing.isSameAs(t) {
					existing.verifiedAt = cmp.Or(existing.verifiedAt, t.verifiedAt)
					continue
				}
				d.recordResult(existing, nil)
			}
			d.jobs[id] = &job{attestedTransfer: t}
			rank := computeRank(d.config.Rank, set, d.env.Self.Address, id)
			d.scheduleJob(d.jobs[id], time.Duration(rank)*d.config.DelayPerRank)
		}
		d.removeSuspendedJobs(func(j *job) bool { return d.jobs[j.payload.MessageID] != j })
	})
}

// computeRank returns configuredRank if it is set, and otherwise the position of self among the deliverers of the
// message id. The ID selects the first member of set, so that members share the cost. A non-member is last.
func computeRank(configuredRank *uint8, set messages.ValidatorSet, self common.Address, id common.Hash) int {
	size, index := len(set.Members), set.Index(self)
	switch {
	case configuredRank != nil:
		return int(*configuredRank)
	case index < 0:
		return size
	}
	firstIndex := int(binary.BigEndian.Uint16(id[:])) % size
	return (index + size - firstIndex) % size
}

func (d *delivery) scheduleJob(j *job, delay time.Duration) {
	d.ctx.After("job/"+j.payload.MessageID.Hex(), delay, func() { d.enqueueJob(j) })
}

func (d *delivery) enqueueJob(j *job) {
	if j.checkCount+j.failureCount == 0 {
		d.dueFirstAttempts = append(d.dueFirstAttempts, j)
	} else {
		d.dueRetries = append(d.dueRetries, j)
	}
	d.runDueJobs()
}

// runDueJobs starts attempts until maxRunningCount are in progress.
func (d *delivery) runDueJobs() {
	for _, queue := range []*[]*job{&d.dueFirstAttempts, &d.dueRetries} {
		for len(*queue) > 0 && d.runningCount < d.maxRunningCount {
			j := (*queue)[0]
			*queue = (*queue)[1:]
			d.runJob(j)
		}
	}
	if d.runningCount == 0 {
		d.maxRunningCount = minParallelAttempts
	}
}

// runJob makes one attempt for j.
func (d *delivery) runJob(j *job) {
	d.runningCount++
	a := &attempt{revertCount: len(j.revertedHashes), lastRevertID: j.revertID}
	d.startAttempt(a, j.payload.Route, j.payload.MessageID, func(inclusion messages.Inclusion, err error) {
		d.runningCount--
		if err == nil {
			d.maxRunningCount = min(d.maxRunningCount+1, maxParallelAttempts)
		} else if !errors.Is(err, messages.ErrDelivered) {
			d.maxRunningCount = max(d.maxRunningCount-1, minParallelAttempts)
		}
		if d.jobs[j.payload.MessageID] == j {
			j.amount = a.parseAmount()
			d.finishAttempt(j, inclusion, err)
		}
		d.runDueJobs()
	})
}

// finishAttempt records the result of j's attempt, and schedules the next. A job lasts until its transfer leaves the
// store, because until then a reorg can undo the delivery.
func (d *delivery) finishAttempt(j *job, inclusion messages.Inclusion, err error) {
	switch {
	case errors.Is(err, errNoEvidence):
		d.recordResult(j, nil)
		delete(d.jobs, j.payload.MessageID)
	case err == nil || errors.Is(err, messages.ErrDelivered):
		d.recordResult(j, nil)
		if j.failureCount >= maxScheduledFailures {
			d.probeSimilarJobs(j)
		}
		d.scheduleJob(j, d.env.Intervals.Retry<<min(j.checkCount, maxBackoffDoublings))
		j.checkCount, j.failureCount, j.revertID = j.checkCount+1, 0, common.Hash{}
	default:
		if inclusion.Block != 0 && !slices.Contains(j.revertedHashes, inclusion.Hash) {
			j.revertedHashes = append(j.revertedHashes, inclusion.Hash)
		}
		_, isRevert := errors.AsType[messages.RevertError](err)
		if isRevert && j.failureCount >= maxScheduledFailures && !j.isReverting() {
			d.probeSimilarJobs(j) // The attempt has reached its simulation, so the cause that blocked it is gone.
		}
		d.recordResult(j, err)
		d.scheduleRetry(j, err)
	}
}

// startAttempt runs a for the message id of the route key, and counts it in the summary.
func (d *delivery) startAttempt(
	a *attempt, key xita.RouteKey, id common.Hash, onResult func(messages.Inclusion, error),
) {
	a.ctx, a.config = d.ctx, d.config
	a.route, _ = d.env.ResolveRoute(key) // An unknown route has no stored transfer, so the first step fails.
	a.onResult = func(inclusion messages.Inclusion, err error) {
		d.summary.InFlight--
		d.recordRevert(a, id, err)
		if err == nil {
			d.summary.Delivered++
			d.ctx.Log().Info("delivered", "message", id, "transaction", inclusion.Hash)
		}
		onResult(inclusion, err)
	}
	d.summary.InFlight++
	a.start(d.env.Store, id)
}

// recordResult updates the count of failing jobs with j's result err, and logs the first of consecutive failures.
func (d *delivery) recordResult(j *job, err error) {
	switch {
	case err != nil:
		d.summary.LastError = err.Error()
		if !j.isFailing {
			d.summary.Failing++
			d.ctx.Log().Warn("a delivery failed, and will be retried", "message", j.payload.MessageID, "error", err)
		}
	case j.isFailing:
		d.summary.Failing--
		if d.summary.Failing == 0 {
			d.summary.LastError = ""
		}
	}
	j.isFailing = err != nil
}
