package harness_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/trestle/trestle/actors/harness"
)

// plantedBug is a mutation of the worker's source that one invariant must detect. BUG in new is replaced by its switch.
type plantedBug struct{ name, invariant, file, old, new string }

var bugs = []plantedBug{
	{"nonce-before-journal", "no-loss", "actors/source/operations.go",
		"s.ctx.Ask(paths.Journal, record, finish)",
		"if BUG { finish(messages.Done{}, nil); return }; s.ctx.Ask(paths.Journal, record, finish)"},
	{"deferred-operation-not-stored", "no-loss", "actors/source/operations.go",
		"batch.PutDeferredOperation(observation)", "if !BUG { batch.PutDeferredOperation(observation) }"},
	{"nonce-from-one-provider", "no-loss", "actors/source/ingest.go",
		"if dispatch.receipt == receiptAgreed {",
		"if dispatch.receipt == receiptAgreed || BUG && len(dispatch.operations) == 0 {"},
	{"counter-ignored", "liveness", "actors/source/counter.go",
		"if count > known[mailbox] {", "if !BUG && count > known[mailbox] {"},
	{"holes-never-searched", "liveness", "actors/source/search.go",
		"if len(holes) == 0 {", "if BUG || len(holes) == 0 {"},
	{"counter-from-one-provider", "liveness", "actors/source/counter.go",
		"rule.FindMatching(readings, hasReached) != nil",
		"(BUG || rule.FindMatching(readings, hasReached) != nil)"},
	{"signed-block-is-no-checkpoint", "liveness", "actors/route/signer.go",
		"evidence.Block > facts", "!BUG && evidence.Block > facts"},
	{"failed-resume-takes-effect", "clearance", "actors/source/control.go",
		"if err == nil {", "if err == nil || BUG {"},
	{"any-delivery-is-final", "no-loss", "actors/destination/agreement.go",
		"return messages.Delivered, !",
		"if BUG { return messages.FinallyDelivered, true }; return messages.Delivered, !"},
	{"pruning-by-age-alone", "no-loss", "actors/retention/retention.go",
		"onResult(decision == prune)",
		"onResult(BUG || decision == prune)"},
	{"delivery-not-watched", "no-loss", "actors/route/signer.go",
		"batch.PutWatch(watch)",
		"batch.PutWatch(watch); if BUG { batch.DeleteWatch(route, watch.Transfer.Candidate.MessageID) }"},
	{"watches-not-restored", "liveness", "actors/route/route.go",
		"wasUsable := stored", "if BUG { clear(table.watches) }; wasUsable := stored"},
	{"unusable-route-never-probed", "liveness", "actors/route/usability.go",
		"if r.isProbing ||", "if BUG && r.usability == messages.Unusable || r.isProbing ||"},
	{"one-provider-suffices", "true-votes", "actors/evidence/combine.go",
		"case verifiers != nil:",
		"case BUG && len(responses) > 0 && responses[0].Value.Verdict == messages.Verified:\n" +
			"return messages.VerificationResult{CheckResult: responses[0].Value}\ncase verifiers != nil:"},
	{"any-pair-is-a-majority", "true-votes", "chains/agreement/rule.go",
		"rule.threshold = len(rule.providers)/2 + 1",
		"rule.threshold = len(rule.providers)/2 + 1; if BUG { rule.threshold = min(rule.threshold, 2) }"},
	{"own-provider-not-needed", "true-votes", "chains/agreement/rule.go",
		"(len(r.own) == 0 ||", "(BUG || len(r.own) == 0 ||"},
	{"required-provider-not-needed", "true-votes", "chains/agreement/rule.go",
		"countAgreeing(r.required) == len(r.required)", "(BUG || countAgreeing(r.required) == len(r.required))"},
	{"one-provider-of-the-destination", "true-votes", "actors/destination/agreement.go",
		"	if group == nil {\n		return agreedState{}",
		"	if BUG && len(responses) > 0 { group = responses[:1] }; if group == nil {\n		return agreedState{}"},
	{"stored-evidence-unconfirmed", "true-votes", "actors/route/preconditions.go",
		"case message.evidenceState == evidenceStored:", "case !BUG && message.evidenceState == evidenceStored:"},
	{"publish-without-store", "durability", "actors/route/signer.go",
		"s.store.Commit(batch); err != nil", "s.store.Commit(batch); err != nil && !BUG"},
	{"no-signing-record", "one-payload", "actors/route/preconditions.go",
		"case message.signingRecord.exists", "case !BUG && message.signingRecord.exists"},
	{"stakes-ignored", "clearance", "actors/hub/hub.go",
		"eligible[i] = ", "eligible[i] = BUG || "},
	{"sync-state-ignored", "clearance", "actors/hub/hub.go",
		"InSync: h.isInSync", "InSync: BUG || h.isInSync"},
	{"route-status-omits-pause", "clearance", "actors/source/source.go",
		"case messages.GetRouteStatus:",
		"case messages.GetRouteStatus:\nif p := s.state.PauseReason; BUG { " +
			"s.state.PauseReason = \"\"; defer func() { s.state.PauseReason = p }() }"},
	{"stale-incarnation-accepted", "sound-cursors", "supervisor/actor_node.go",
		"e.incarnation == ctx.incarnation",
		"BUG || e.incarnation == ctx.incarnation"},
	{"lower-head-rewinds", "sound-cursors", "actors/source/tip.go",
		"if final.Number < tip {", "if !BUG && final.Number < tip {"},
	{"tip-hash-not-compared", "sound-cursors", "actors/source/tip.go",
		"case sameChain != nil &&", "case !BUG && sameChain != nil &&"},
	{"threshold-off-by-one", "valid-attestations", "actors/quorum/tally.go",
		"threshold := t.committee.threshold()", "threshold := t.committee.threshold(); if BUG { threshold-- }"},
	{"import-unverified", "valid-attestations", "actors/quorum/imports.go",
		"attestation.Signature = signatures[0]",
		"if !BUG { attestation.Signature = signatures[0] }"},
	{"no-new-vote-after-rotation", "liveness", "actors/route/batch.go",
		"if b.signer.hasKey()", "if !(BUG && len(m.record.Votes) > 0) && b.signer.hasKey()"},
	{"votes-never-rebroadcast", "liveness", "actors/route/publish.go",
		"|| m.isReviewed", "|| m.isReviewed && !BUG"},
	{"journal-not-restored", "liveness", "actors/journal/journal.go",
		"for _, retry := range state.records {", "for _, retry := range state.records { if BUG { break }"},
	{"fee-approved-on-receipt", "consent", "actors/fees/peers.go",
		"if err == nil && p.votes == nil {",
		"if BUG && err == nil { f.approveProposal(fee.ID(), statusReply{}) }; if err == nil && p.votes == nil {"},
	{"staked-member-forced-out", "consent", "actors/internal/governance/service.go",
		"= isEligible\n",
		"= isEligible && !(BUG && request.Members[i] == set.Members[0])\n"},
	{"stored-transaction-not-found", "sound-payments", "actors/sender/pool.go",
		"if t.ID == id {",
		"if !BUG && t.ID == id {"},
	{"price-limit-ignored", "sound-payments", "actors/sender/pricing.go",
		"price = min(2*state.Price, maxPrice)",
		"price = min(2*state.Price, maxPrice); if BUG { price = 2 * state.Price }"},
	{"leases-unbounded", "bounds", "actors/requests/requests.go",
		"case len(table.leases) >= maxLeasesPerRoute:",
		"case !BUG && len(table.leases) >= maxLeasesPerRoute:"},
	{"own-vote-triggers-alert", "no-false-alarm", "actors/gossip/duplicate_key.go",
		"recorded == vote.Message.ID()", "!BUG && recorded == vote.Message.ID()"},
	{"missing-inspection-indexed", "no-panic", "actors/route/batch.go",
		"b.facts.destination = destination\n",
		"b.facts.destination = destination; if BUG { _ = destination.Deliveries[0] }\n"},
}

// scenariosByBug names the scenario that detects each bug whose trigger is too rare in seeded runs.
var scenariosByBug = map[string]string{
	"counter-ignored":               "hidden-by-all-providers",
	"signed-block-is-no-checkpoint": "reorg-above-the-cursor",
	"failed-resume-takes-effect":    "failed-resume-keeps-the-halt",
	"watches-not-restored":          "undone-delivery-after-a-restart",
}

const (
	// bugEnvironmentVariable switches one bug on in the mutated test binary, and in no other.
	bugEnvironmentVariable = "HARNESS_PLANTED_BUG"
	seedsPerBug            = 200
)

// TestPlantedBugsAreCaught rebuilds this test over an overlay of the worker's source that contains all bugs, each
// behind its switch. The real source contains none of them.
func TestPlantedBugsAreCaught(t *testing.T) {
	if name := os.Getenv(bugEnvironmentVariable); name != "" {
		searchSeeds(t, name)
		return
	}
	if isShortRun() {
		t.Skip("this builds the worker a second time")
	}
	t.Parallel()
	binary := filepath.Join(t.TempDir(), "mutated.test")
	build := exec.Command("go", "test", "-c", "-vet=off", "-ldflags=-w", "-overlay", writeOverlay(t), "-o", binary, ".")
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, b := range bugs {
		t.Run(b.name, func(t *testing.T) {
			t.Parallel()
			if scenario, found := scenariosByBug[b.name]; found {
				checkScenarioFails(t, binary, b.name, scenario)
				return
			}
			child := exec.Command(binary, "-test.run", "^TestPlantedBugsAreCaught$")
			child.Env = append(os.Environ(), bugEnvironmentVariable+"="+b.name)
			out, err := child.CombinedOutput()
			var seed uint64
			if _, scanErr := fmt.Sscanf(string(out), "caught by seed %d", &seed); err != nil || scanErr != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			firstLine, _, _ := strings.Cut(string(out), "\n")
			t.Log(firstLine)
			runExpectingSuccess(t, harness.Options{Seed: seed}) // Without the bug.
		})
	}
}

// checkScenarioFails requires that scenario fails in the mutated binary with the bug name switched on. TestScenarios
// shows that it passes without the bug.
func checkScenarioFails(t *testing.T, binary, name, scenario string) {
	child := exec.Command(binary, "-test.run", "^TestScenarios$/^"+scenario+"$")
	child.Env = append(os.Environ(), bugEnvironmentVariable+"="+name)
	out, err := child.CombinedOutput()
	if err == nil || !strings.Contains(string(out), "--- FAIL: TestScenarios/"+scenario) {
		t.Fatalf("scenario %s did not fail: error=%v\n%s", scenario, err, out)
	}
}

// searchSeeds runs in the mutated binary, and prints the first seed that violates the invariant of the bug name.
func searchSeeds(t *testing.T, name string) {
	expected := bugs[slices.IndexFunc(bugs, func(b plantedBug) bool { return b.name == name })].invariant
	otherViolationCounts := map[string]int{}
	for seed := uint64(1); seed <= seedsPerBug; seed++ {
		result := harness.Run(harness.Options{Seed: seed})
		violation, isViolation := errors.AsType[*harness.Violation](result.Err)
		if !isViolation {
			continue
		}
		if violation.Invariant == expected {
			if !strings.Contains(result.Report(), fmt.Sprintf("trestle-devnet sim --seed %d", seed)) {
				t.Fatalf("the report does not say how to replay the run:\n%s", result.Report())
			}
			fmt.Printf("caught by seed %d: %v\n", seed, violation)
			return
		}
		otherViolationCounts[violation.Invariant]++
	}
	t.Fatalf("no seed broke %s; other invariants broken: %v", expected, otherViolationCounts)
}

// writeOverlay writes the mutated files, and returns the path of the file for `go test -overlay`.
func writeOverlay(t *testing.T) string {
	root, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for _, b := range bugs {
		path := filepath.Join(root, b.file)
		if files[path] == "" {
			text, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			files[path] = string(text)
		}
		if n := strings.Count(files[path], b.old); n != 1 {
			t.Fatalf("%s contains %q %d times, expected once: update the planted bug %s", b.file, b.old, n, b.name)
		}
		mutation := strings.ReplaceAll(b.new, "BUG", fmt.Sprintf("(planted == %q)", b.name))
		files[path] = strings.Replace(files[path], b.old, mutation, 1)
		dir := filepath.Dir(path)
		files[filepath.Join(dir, "planted.go")] = fmt.Sprintf(`package %s; import "os"; var planted = os.Getenv(%q)`,
			filepath.Base(dir), bugEnvironmentVariable)
	}
	dir, replacements := t.TempDir(), map[string]string{}
	writeFile := func(name string, data []byte) string {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	for path, text := range files {
		replacements[path] = writeFile(fmt.Sprintf("%d.go", len(replacements)), []byte(text))
	}
	index, err := json.Marshal(map[string]map[string]string{"Replace": replacements})
	if err != nil {
		t.Fatal(err)
	}
	return writeFile("overlay.json", index)
}
