package delivery

import (
	"errors"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

const (
	// maxScheduledFailures is the number of consecutive failures after which a job is suspended. Only probes, which are
	// rate-limited attempts, retry a suspended job.
	maxScheduledFailures = 2
	// maxProbeDoublings caps the minimum delay between probes of one job at the retry interval times
	// 2^maxProbeDoublings.
	maxProbeDoublings = 2
	// probesPerRecovery is how many suspended jobs are tried at once for each one that is delivered. A backlog whose
	// cause is fixed thus drains exponentially, and one that still fails costs a constant per delivery.
	probesPerRecovery = 4

	// The probe intervals are a budget of RPC calls, so they do not depend on the configured intervals. A probe of a
	// reverting job is one simulation. Every route gets one per revertProbeCycle, within the two bounds.
	revertProbeCycle       = time.Minute
	minRevertProbeInterval = 4 * time.Second
	maxRevertProbeInterval = 10 * time.Second
	// fullProbeInterval applies to the other jobs, whose probe is a full attempt.
	fullProbeInterval = 30 * time.Second
)

// selectBacklog returns the backlog for the cause of j's last failure.
func (d *delivery) selectBacklog(j *job) *backlog {
	if j.isReverting() {
		return &d.reverting
	}
	return &d.blocked
}

// scheduleRetry schedules the attempt that follows j's failure with err, or suspends j.
func (d *delivery) scheduleRetry(j *job, err error) {
	revert, _ := errors.AsType[messages.RevertError](err) // Any other error has the zero ID.
	j.revertID = revert.ID
	j.failureCount++
	if j.failureCount < maxScheduledFailures {
		d.scheduleJob(j, d.env.Intervals.Retry)
		return
	}
	j.probeAfter = d.ctx.Now() + d.env.Intervals.Retry<<min(j.failureCount-1, maxProbeDoublings)
	d.selectBacklog(j).addJob(j)
	d.scheduleProbes()
}

// scheduleProbes sets the timer of each backlog that has jobs and no timer.
func (d *delivery) scheduleProbes() {
	schedule := func(timer string, jobs *backlog, interval time.Duration) {
		if len(jobs.routes) == 0 || d.ctx.HasTimer(timer) {
			return
		}
		d.ctx.After(timer, interval, func() {
			if j := jobs.takeDueJob(d.ctx.Now()); j != nil {
				d.enqueueJob(j)
			}
			d.scheduleProbes()
		})
	}
	interval := revertProbeCycle / time.Duration(max(1, len(d.reverting.routes)))
	schedule("probe/reverting", &d.reverting, min(max(interval, minRevertProbeInterval), maxRevertProbeInterval))
	schedule("probe/blocked", &d.blocked, fullProbeInterval)
}

// probeSimilarJobs tries more suspended jobs, because the job recovered has succeeded, so its failure cause is
// resolved.
func (d *delivery) probeSimilarJobs(recovered *job) {
	for range probesPerRecovery {
		if j := d.selectBacklog(recovered).takeSimilarJob(recovered); j != nil {
			d.enqueueJob(j)
		}
	}
}

// removeSuspendedJobs removes and returns the suspended jobs that match.
func (d *delivery) removeSuspendedJobs(matches func(*job) bool) []*job {
	return slices.Concat(d.reverting.removeJobs(matches), d.blocked.removeJobs(matches))
}

// dropClosedJobs deletes the suspended jobs whose transfer is not in openTransfers: another relayer has delivered it.
func (d *delivery) dropClosedJobs(openTransfers []attestedTransfer) {
	isOpen := map[common.Hash]bool{}
	for _, t := range openTransfers {
		isOpen[t.payload.MessageID] = true
	}
	for _, j := range d.removeSuspendedJobs(func(j *job) bool { return !isOpen[j.payload.MessageID] }) {
		d.recordResult(j, nil)
		delete(d.jobs, j.payload.MessageID)
	}
}
