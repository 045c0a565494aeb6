package explain

import (
	"context"
	"fmt"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
)

const automaticRetryNote = " The worker retries automatically."

func (r *transferReport) describeRefuted() {
	r.setText(fmt.Sprintf("Independent providers deny this transfer: %s.", r.facts.Verification.Reason),
		"It will not be signed. If one provider showed it, replace that provider. "+
			"If the chain does hold it, run `trestle reobserve` on its transaction.")
}

func (r *transferReport) describeDisagreement(ctx context.Context) {
	r.addProviderEvidence(ctx)
	r.setText("The RPC providers of "+r.Source+" disagree about this transfer, so it is not signed.",
		"Compare their receipts with a node that you trust, and replace the provider that is wrong."+
			automaticRetryNote)
}

func (r *transferReport) describeTooFewProviders() {
	reason := r.facts.Verification.Reason
	if !isProviderShortage(reason) {
		r.setText(fmt.Sprintf("The RPC providers of %s cannot confirm this transfer: %s.", r.Source, reason),
			"Check the transaction with a node that you trust, and the endpoints with `trestle doctor`.")
		return
	}
	condition := agreement.NewRule(r.worker.Policy(), *r.resolved.Source).Summarize().DescribeCondition()
	r.setText(
		fmt.Sprintf("The transfer needs the agreement of the RPC providers of %s (%s), and %s.", r.Source, condition,
			reason),
		"Run `trestle doctor`, fix or add endpoints, and run `trestle reload`."+automaticRetryNote)
}

func (r *transferReport) describeJournal() {
	r.setText(fmt.Sprintf("The transfer waits in the retry journal: %s.", r.facts.Retry.Reason),
		"Nothing is lost."+automaticRetryNote+
			" Once the cause is fixed, `trestle reobserve` on its transaction retries immediately.")
}

func (r *transferReport) addRetryStatus() {
	if retry := r.facts.Retry; retry.Found {
		r.addDetail("It is in the retry journal (%s). Attempts: %d. The next is in %s at the earliest.",
			retry.Reason, retry.Attempts, max(time.Until(retry.NextAttempt), 0).Round(time.Second))
	}
}

// addProviderEvidence adds the fee, transaction and block hash that each provider reports for the transfer.
func (r *transferReport) addProviderEvidence(ctx context.Context) {
	type results = []messages.CheckResult[messages.Evidence]
	read := func(ctx context.Context, reader *evm.Reader) (results, error) {
		return reader.VerifyTransfers(ctx, []chains.EvidenceRequest{{Route: r.contracts, Candidate: r.candidate}})
	}
	isConclusive := func(results) bool { return false }
	for _, response := range queryAllProviders(ctx, r.worker, *r.resolved.Source, read, isConclusive) {
		if response.err == nil && response.value[0].Verdict == messages.Verified {
			evidence := response.value[0].Value
			r.addDetail("At %s it has a fee of %s wei, in transaction %s of the block %s.",
				response.endpoint, evidence.Fee, evidence.TxHash, evidence.BlockHash)
		}
	}
}

// addProviderResults adds one detail per entry of results, and one per unhealthy endpoint of any other provider.
func (r *transferReport) addProviderResults(results []messages.ProviderResult) {
	hasResponded := map[string]bool{}
	for _, result := range results {
		hasResponded[result.Provider] = true
		switch {
		case result.IsCorroborating:
			r.addDetail("%s lacks the receipt, but shows the block's hash and the fee's allocation.", result.Provider)
		case result.Verdict == messages.Verified:
			r.addDetail("%s shows the transfer.", result.Provider)
		case result.Verdict == messages.Refuted:
			r.addDetail("%s denies it: %s.", result.Provider, result.Reason)
		default:
			r.addDetail("%s cannot verify it: %s.", result.Provider, result.Reason)
		}
	}
	for _, endpoint := range r.resolved.Source.Endpoints {
		health := getReaderSummary(r.worker, r.Source, endpoint.Label)
		if !hasResponded[endpoint.Provider] && !health.IsHealthy() {
			r.addDetail("%s did not respond (endpoint %s: %s).", endpoint.Provider, endpoint.Label,
				health.DescribeHealth())
		}
	}
}
