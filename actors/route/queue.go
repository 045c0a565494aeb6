package route

import (
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// The maximum sizes of a batch. One destination read serves a whole batch, and must end within the reader's timeout.
const (
	foregroundBatchSize = 16
	backgroundBatchSize = 128
)

// restoreTimeout is how long a job waits for the route's state to be restored. Without it, an unreadable store would
// block the source's other routes indefinitely.
const restoreTimeout = 5 * time.Second

// jobKind determines which cached outcomes answer a job's observations.
type jobKind uint8

const (
	// jobExamine is an ordinary messages.Examine. It uses every cached outcome.
	jobExamine jobKind = iota
	// jobForced is a messages.Examine with Force. It uses none.
	jobForced
	// jobReview is a review's batch of open transfers, which are read again and have their votes rebroadcast.
	jobReview
)

// job is a list of observations whose outcomes a caller waits for.
type job struct {
	kind         jobKind
	observations []messages.Observation
	// setID and ism are those of messages.Examine.
	setID  uint64
	ism    common.Address
	onDone func([]messages.Outcome)

	outcomes []messages.Outcome
	// nextIndex is the index of the first observation that has not entered a batch.
	nextIndex int
	// destination is the result of the job's last batch; see signingBatch.onDone.
	destination *messages.DestinationState
}

// jobQueue runs one batch at a time. A route has two, so that its backlog never delays a new transfer.
type jobQueue struct {
	batchSize    int
	isBackground bool
	jobs         []*job
	// running is nil while the queue is idle.
	running *signingBatch
}

func (q *jobQueue) getBatchState() messages.BatchState {
	if q.running == nil {
		return messages.BatchIdle
	}
	return q.running.state
}

// countQueued returns the number of observations that wait in q.
func (q *jobQueue) countQueued() (count int) {
	for _, j := range q.jobs {
		count += len(j.observations) - j.nextIndex
	}
	return count
}

// takeItems removes the items of the next batch from q, job by job. A job stops at a locked message. The jobs that
// it visited are returned as complete, if no observation is left, or as partial, for the caller to queue again.
func (q *jobQueue) takeItems(locked map[common.Hash]bool) (items []batchItem, complete, partial []*job) {
	for len(q.jobs) > 0 && len(items) < q.batchSize {
		j := q.jobs[0]
		q.jobs = q.jobs[1:]
		for j.nextIndex < len(j.observations) && len(items) < q.batchSize {
			observation := j.observations[j.nextIndex]
			if locked[observation.Candidate.MessageID] {
				break
			}
			items = append(items, batchItem{Observation: observation, job: j, outcome: &j.outcomes[j.nextIndex]})
			j.nextIndex++
		}
		if j.nextIndex == len(j.observations) {
			complete = append(complete, j)
		} else {
			partial = append(partial, j)
		}
	}
	return items, complete, partial
}

// isForegroundRequest reports whether request belongs in the foreground queue, where queuedCount observations wait.
// A request does not if it names only transfers that are open and verified, as peers' votes do after a set rotation, or
// if it is part of a burst that exceeds one foreground batch.
func isForegroundRequest(request messages.Examine, open map[common.Hash]*transfer, queuedCount int) bool {
	isNew := func(observation messages.Observation) bool {
		t := open[observation.Candidate.MessageID]
		return t == nil || t.Evidence == nil || len(observation.Reporters) > 0
	}
	count := len(request.Observations)
	isBurst := queuedCount+count > foregroundBatchSize &&
		(count > foregroundBatchSize || request.SetID != 0 || request.Force)
	return !request.IsBackground && !isBurst && (request.Force || slices.ContainsFunc(request.Observations, isNew))
}

// isBacklogHint reports whether request only has unforced hints for blocks up to scannedTip. The scan has passed those
// blocks, so on a route with a backlog such hints name its transfers, as the votes of a faster peer do.
func isBacklogHint(request messages.Examine, scannedTip uint64) bool {
	return !request.Force && !slices.ContainsFunc(request.Observations, func(o messages.Observation) bool {
		return len(o.Reporters) > 0 || o.Candidate.Block > scannedTip
	})
}

// selectQueue returns the queue for request. A backlog's transfers stay in the background whichever request names them,
// because foreground reads compete with every route's new transfers for the providers' rate limits.
func (r *route) selectQueue(request messages.Examine) *jobQueue {
	isInBacklog := r.background.running != nil && isBacklogHint(request, r.scannedTip)
	if !isInBacklog && isForegroundRequest(request, r.transfers.open, r.foreground.countQueued()) {
		return &r.foreground
	}
	return &r.background
}

func (r *route) enqueueJob(queue *jobQueue, j *job) {
	if len(j.observations) == 0 {
		j.onDone(nil)
		return
	}
	j.outcomes = make([]messages.Outcome, len(j.observations))
	queue.jobs = append(queue.jobs, j)
	if r.transfers.open == nil && !r.ctx.HasTimer(restoreTimeoutTimer) {
		r.ctx.After(restoreTimeoutTimer, restoreTimeout, r.failQueuedJobs)
	}
	r.scheduleWork()
}

// failQueuedJobs ends every queued job with messages.ReasonStorage.
func (r *route) failQueuedJobs() {
	jobs := slices.Concat(r.foreground.jobs, r.background.jobs)
	r.foreground.jobs, r.background.jobs, r.transfers.lastError = nil, nil, messages.ReasonStorage
	for _, j := range jobs {
		j.onDone(slices.Repeat([]messages.Outcome{{Reason: messages.ReasonStorage}}, len(j.observations)))
	}
}

// scheduleWork sets the route's timers, and starts a batch in each idle queue.
func (r *route) scheduleWork() {
	if r.transfers.open == nil {
		return
	}
	r.scheduleReview()
	r.scheduleWatchCheck()
	r.startBatch(&r.foreground)
	r.startBatch(&r.background)
	r.flushHistory()
}

// startBatch starts the next batch of queue, if it is idle. Jobs are served round-robin, so that a long one does not
// starve the others.
func (r *route) startBatch(queue *jobQueue) {
	if queue.running != nil || len(queue.jobs) == 0 {
		return
	}
	items, complete, partial := queue.takeItems(r.transfers.locked)
	if len(items) == 0 {
		queue.jobs = partial
		return
	}
	ids := make([]common.Hash, len(items))
	for i, item := range items {
		ids[i] = item.Candidate.MessageID
	}
	unlock := r.transfers.lockMessages(ids)
	queue.running = &signingBatch{
		dependencies: r.dependencies, transfers: r.transfers, readDestination: r.fetchDestinationState,
		items: items, isBackground: queue.isBackground, startedAt: r.ctx.Now(), reorgCount: r.reorgCount,
		onDone: func(destination *messages.DestinationState) {
			unlock()
			queue.jobs = append(queue.jobs, partial...)
			for _, j := range complete {
				j.destination = destination
				j.onDone(j.outcomes)
			}
			queue.running = nil
			r.scheduleWork()
		},
	}
	queue.running.start()
}
