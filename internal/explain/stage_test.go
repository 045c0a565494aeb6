package explain

import (
	"strings"
	"testing"

	"github.com/trestle/trestle/messages"
)

// factOption sets part of a test's Facts.
type factOption func(*Facts)

func newFacts(options ...factOption) Facts {
	facts := Facts{Block: 10, Source: messages.SourceSummary{Final: messages.Block{Number: 20}, Cursor: 20}}
	for _, apply := range options {
		apply(&facts)
	}
	return facts
}

func withVerification(verdict messages.Verdict, reason messages.Reason) factOption {
	return func(f *Facts) {
		f.Verification = &messages.VerificationResult{}
		f.Verification.Verdict, f.Verification.Reason = verdict, reason
	}
}

func withGap(from, to uint64, isStalled bool) factOption {
	return func(f *Facts) {
		f.Source.Gaps, f.Source.AreGapsStalled = messages.RangeSet{{From: from, To: to}}, isStalled
	}
}

func withUnknownRoute(f *Facts) { f.IsRouteUnknown = true }

func TestDecideStage(t *testing.T) {
	var (
		notFinal      = func(f *Facts) { f.Block = 21 }
		scanFailing   = func(f *Facts) { f.Source.LastError = "timeout" }
		halted        = func(f *Facts) { f.Source.Halt = &messages.Halt{} }
		paused        = func(f *Facts) { f.StopReason = messages.ReasonPaused }
		inJournal     = func(f *Facts) { f.Retry.Found = true }
		withTally     = func(f *Facts) { f.Transfer.IsOpen, f.Tally.Threshold = true, 2 }
		unsigned      = func(f *Facts) { f.Transfer.UnsignedReason = messages.ReasonIneligible }
		unusable      = func(f *Facts) { f.Transfer.Usability = messages.Unusable }
		attested      = func(f *Facts) { f.IsAttested = true }
		stale         = func(f *Facts) { f.IsStale = true }
		reverts       = func(f *Facts) { f.Revert = "no collateral" }
		recordedFinal = func(f *Facts) { f.Transfer.Delivery = messages.FinallyDelivered }
		undelivered   = func(f *Facts) { f.Delivery = messages.Undelivered }
		delivered     = func(f *Facts) { f.Delivery = messages.Delivered }
		deferred      = func(f *Facts) { f.IsPayoutDeferred = true }
		unreadable    = func(f *Facts) { f.IsDestinationUnreadable = true }
		verified      = func(f *Facts) { f.Verification = &messages.VerificationResult{Verdict: messages.Verified} }
		refuted       = withVerification(messages.Refuted, messages.ReasonNotInBlock)
		disagreement  = withVerification(messages.Unknown, messages.ReasonDisagreement)
		pruned        = withVerification(messages.Unknown, messages.ReasonPruned)
	)
	for name, test := range map[string]struct {
		facts    Facts
		expected Stage
	}{
		"no record":                          {newFacts(), Pending},
		"above the final block":              {newFacts(notFinal), NotFinal},
		"final block is outdated":            {newFacts(notFinal, scanFailing, pruned), TooFewProviders},
		"unknown route":                      {newFacts(withUnknownRoute), Unknown},
		"unknown route with a gap":           {newFacts(withUnknownRoute, withGap(1, 5, false)), Pending},
		"unknown route while halted":         {newFacts(withUnknownRoute, halted), Halted},
		"refuted":                            {newFacts(refuted), Refuted},
		"refuted and in the journal":         {newFacts(refuted, inJournal), Journal},
		"disagreement and in the journal":    {newFacts(disagreement, inJournal), ProvidersDisagree},
		"journal without chain reads":        {newFacts(inJournal), Journal},
		"destination unreadable":             {newFacts(verified, unreadable), CannotSign},
		"partial quorum":                     {newFacts(withTally), PartialQuorum},
		"unsigned":                           {newFacts(withTally, unsigned), CannotSign},
		"unusable":                           {newFacts(withTally, unsigned, unusable), Unusable},
		"paused":                             {newFacts(withTally, paused), Paused},
		"halted and paused":                  {newFacts(withTally, paused, halted), Halted},
		"attested while halted":              {newFacts(attested, halted), Attested},
		"stale":                              {newFacts(attested, stale), Stale},
		"reverts":                            {newFacts(attested, reverts), DeliveryReverts},
		"delivered":                          {newFacts(attested, stale, delivered), Delivered},
		"payout deferred":                    {newFacts(delivered, deferred), PayoutDeferred},
		"delivery undone":                    {newFacts(attested, recordedFinal, undelivered), Pending},
		"final delivery without chain reads": {newFacts(attested, recordedFinal), Attested},
	} {
		if actual := DecideStage(test.facts); actual != test.expected {
			t.Errorf("%s: stage is %s, expected %s", name, actual, test.expected)
		}
	}
}

func TestStalledGapAdvice(t *testing.T) {
	setVerified := func(f *Facts) { f.Verification = &messages.VerificationResult{Verdict: messages.Verified} }
	noReceipt := withVerification(messages.Unknown, messages.ReasonNoReceipt)
	for name, test := range map[string]struct {
		facts Facts
		// expectedGap is empty if the advice is to wait.
		expectedGap string
	}{
		"in a stalled gap":        {newFacts(setVerified, withGap(8, 12, true)), "blocks 8 to 12"},
		"unverifiable in a gap":   {newFacts(noReceipt, withGap(8, 12, true)), "blocks 8 to 12"},
		"route in a stalled gap":  {newFacts(withUnknownRoute, withGap(1, 5, true)), "blocks 1 to 5"},
		"in a shrinking gap":      {newFacts(setVerified, withGap(8, 12, false)), ""},
		"outside the stalled gap": {newFacts(setVerified, withGap(1, 5, true)), ""},
	} {
		r := transferReport{facts: test.facts}
		r.Stage = DecideStage(r.facts)
		r.describeStage(t.Context())
		r.describeStalledGap()
		if strings.Contains(r.Advice, "Wait") != (test.expectedGap == "") ||
			!strings.Contains(r.Advice, test.expectedGap) {
			t.Errorf("%s: advice is %q, expected gap %q", name, r.Advice, test.expectedGap)
		}
	}
}
