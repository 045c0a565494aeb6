package source

// hintReadsPerEarlyScan is the number of evidence reads of new hints that start a head scan ahead of the next poll. A
// single transfer starts none.
const hintReadsPerEarlyScan = 2

// handleVerifiedHint starts a head scan if hints keep arriving for blocks above the tip. An XGR node forwards a
// backlog one request at a time, and each would cost a read of its own. The scan verifies the whole backlog together,
// after which the route answers the remaining requests from memory.
//
// SECURITY: only a verified transfer counts, and at most one scan is added per poll.
func (s *source) handleVerifiedHint(block uint64) {
	if block <= s.state.Tip.Number {
		return
	}
	s.hintReadCount++
	if s.hintReadCount == hintReadsPerEarlyScan {
		s.startHeadScan()
	}
}
