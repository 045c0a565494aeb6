package route

import (
	"cmp"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// readReason is why a review reads the delivery state of a transfer. The values are in order of precedence.
type readReason uint8

const (
	// reasonPending is for a transfer that needs evidence, a vote or a write.
	reasonPending readReason = iota
	// reasonLogged is for a transfer that a delivery log names.
	reasonLogged
	// reasonDelivered is for a delivery that is not yet final.
	reasonDelivered
	// reasonSample is for any other transfer. The sample finds the deliveries whose logs were omitted.
	reasonSample
	reasonCount
)

// readQuotas holds, for each reason, how many transfers a review may still read.
type readQuotas [reasonCount]int

// initialQuotas are those of a review's first batch, which also reads the validator set and the ISM.
var initialQuotas = readQuotas{reasonLogged: 32, reasonDelivered: 28, reasonSample: 4}

// readsPerProgress is the quota that a read adds to its reason if it advances its transfer. A review's cost is
// thus proportional to the work that it finds, not to the number of open transfers.
const readsPerProgress = 4

// readCandidate is an open transfer that the current review has not read yet.
type readCandidate struct {
	id     common.Hash
	reason readReason
	// lastReview is the number of the review that last read the transfer.
	lastReview uint64
}

// classifyTransfer returns the reason to read t in the source's epoch. isLogged is true if a delivery log names t, and
// canSign if this validator has a key and no precondition fails for the whole route.
func classifyTransfer(t *transfer, epoch uint64, isLogged, canSign bool) readReason {
	switch {
	case isLogged:
		return reasonLogged
	case t.delivery >= messages.Delivered:
		return reasonDelivered
	case !t.hasEvidence(epoch) || t.needsWrite:
		return reasonPending
	case canSign && findVote(t.Transfer, t.payload) == nil && t.unsignedReason != messages.ReasonConflict:
		return reasonPending
	}
	return reasonSample
}

// hasAdvanced reports whether a read made progress on a transfer. after is nil if the read closed the transfer.
func hasAdvanced(before, after *transfer) bool {
	return after == nil || len(after.Votes) > len(before.Votes) || after.Evidence != before.Evidence ||
		before.needsWrite && !after.needsWrite ||
		before.delivery < messages.Delivered && after.delivery >= messages.Delivered
}

// selectReads returns the next batch of a review, least recently read first, and subtracts it from quotas. A candidate
// whose own reason has no quota left may still be part of the sample. It reorders candidates.
func selectReads(candidates []readCandidate, quotas *readQuotas) (batch []readCandidate) {
	slices.SortFunc(candidates, func(a, b readCandidate) int {
		return cmp.Or(cmp.Compare(a.lastReview, b.lastReview), a.id.Cmp(b.id))
	})
	isSelected := make([]bool, len(candidates))
	for reason := range reasonCount {
		for i, candidate := range candidates {
			if quotas[reason] == 0 || len(batch) == backgroundBatchSize {
				break
			}
			if !isSelected[i] && (candidate.reason == reason || reason == reasonSample) {
				candidate.reason, isSelected[i] = reason, true
				batch = append(batch, candidate)
				quotas[reason]--
			}
		}
	}
	return batch
}
