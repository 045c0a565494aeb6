package monitoring

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/internal/testbed"
)

func TestEveryAlertIsTested(t *testing.T) {
	t.Parallel()
	alerts := findMatches(t, `alert: (\w+)`, readRepoFile(t, "deploy/alerts.yml"))
	assertSubset(t, alerts, findMatches(t, `- alertname: (\w+)`, readRepoFile(t, "deploy/alerts_test.yml")),
		"has no test in which it fires")
	runPromtool(t, "", "test", "rules", "../../deploy/alerts_test.yml")
}

func TestAlertsLinkToRunbookHeadings(t *testing.T) {
	var anchors []string
	for _, heading := range findMatches(t, `(?m)^#+ (.*)`, readRepoFile(t, "docs/runbook.md")) {
		stripped := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), "")
		anchors = append(anchors, strings.ReplaceAll(stripped, " ", "-"))
	}
	for _, rule := range strings.Split(readRepoFile(t, "deploy/alerts.yml"), "- alert: ")[1:] {
		assertSubset(t, findMatches(t, `runbook_url: \S+/docs/runbook.md#(\S+)`, rule), anchors,
			"is no heading of the runbook")
	}
}

func TestRunbookHasRequiredSections(t *testing.T) {
	runbook := readRepoFile(t, "docs/runbook.md")
	assertSubset(t, []string{
		"Worker unavailable", "Growing lag", "Partial quorum", "Stale attestation", "Delivery that reverts",
		"Delivered, with the native payout deferred",
	}, findMatches(t, `(?m)^## (.*)\n(?:[^#\n].*\n|\n)*?\| Examine \| .*\n\| Preserve \| .*\n\| Do \| `, runbook),
		"has no table of what to examine, preserve and do")
	for _, warning := range []string{
		"Never copy a live key", "`AVAILABLE_UNVERIFIED` proves delivery", "supplies no missing evidence",
		"promise no latency", "No live network has been tried",
	} {
		if !strings.Contains(runbook, warning) {
			t.Errorf("the runbook lacks %q", warning)
		}
	}
}

func TestStoppedValidatorRaisesAlert(t *testing.T) {
	t.Parallel()
	intervals := testbed.ShortIntervals()
	intervals.Retry = time.Second
	env := newEnvironment(t, 4, testbed.Options{Intervals: intervals})
	must(t, env.StartAll(t.Context()))
	others, stopped := env.Validators[:3], env.Validators[3]
	route := env.Net.ERC20.ToHub
	sendAndAttest(t, stopped, route)
	for _, node := range others {
		must(t, testbed.WaitUntil(t.Context(), "its vote at "+node.Name, func() error {
			status, err := node.FetchStatus(t.Context())
			if slices.ContainsFunc(status.Committee, func(m health.Member) bool { return m.LastVote.IsZero() }) {
				return fmt.Errorf("the committee is %+v", status.Committee)
			}
			return err
		}))
	}
	must(t, stopped.Stop())

	// The quorum holds without it, so no transfer is late.
	sendAndAttest(t, others[0], route)
	warning := "member " + stopped.Address.Hex() + ": it has stopped voting"
	formatSilentGauge := func(node *testbed.Node, value int) string {
		return fmt.Sprintf(`trestle_member_silent{member="%s"} %d`, node.Address, value)
	}
	var scraped string
	for _, node := range others {
		waitForResponse(t, node.OpsURL+"/readyz", http.StatusOK, warning, "one more absence loses the quorum")
		scraped = waitForResponse(t, node.OpsURL+"/metrics", http.StatusOK,
			formatSilentGauge(stopped, 1), formatSilentGauge(others[0], 0), formatSilentGauge(others[1], 0),
			formatSilentGauge(others[2], 0))
	}
	t.Run("alert", func(t *testing.T) { assertSilenceAlert(t, scraped, stopped.Address) })

	must(t, stopped.Start(t.Context()))
	waitForResponse(t, others[0].OpsURL+"/metrics", http.StatusOK, formatSilentGauge(stopped, 0))
}

// assertSilenceAlert repeats the samples of scraped for ten minutes, and requires deploy/alerts.yml to fire for member
// and for the hub's quorum, and for nothing else.
func assertSilenceAlert(t *testing.T, scraped string, member common.Address) {
	rules, err := filepath.Abs("../../deploy/alerts.yml")
	must(t, err)
	var test strings.Builder
	fmt.Fprintf(&test, "rule_files: [%q]\ntests:\n- interval: 1m\n  input_series:\n", rules)
	test.WriteString(`  - {series: 'up{job="trestle"}', values: '1x10'}` + "\n")
	for _, sample := range regexp.MustCompile(`(?m)^(trestle_.*) (\S+)$`).FindAllStringSubmatch(scraped, -1) {
		fmt.Fprintf(&test, "  - {series: '%s', values: '%sx10'}\n", sample[1], sample[2])
	}
	fmt.Fprintf(&test, `  promql_expr_test:
  - expr: ALERTS{alertstate="firing", alertname!="TrestleDiskLow"}
    eval_time: 10m
    exp_samples:
    - value: 1
      labels: 'ALERTS{alertname="TrestleMemberSilent", alertstate="firing", severity="warning", member="%s"}'
    - value: 1
      labels: 'ALERTS{alertname="TrestleQuorumAtRisk", alertstate="firing", severity="warning", network="hub"}'
`, member)
	file := filepath.Join(t.TempDir(), "scraped.yml")
	must(t, os.WriteFile(file, []byte(test.String()), 0o600))
	runPromtool(t, "", "test", "rules", file)
}
