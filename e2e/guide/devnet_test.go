package guide

import (
	"strings"
	"testing"
)

func TestDevnetGuideAndRunbookCommands(t *testing.T) {
	t.Parallel()
	devnetScript := strings.ReplaceAll(strings.Join(readShellBlocks("devnet.md"), ""), "/tmp/net", "net")
	incidentScript := strings.NewReplacer(
		"\ntrestle ", "\ntrestle --data-dir net/validator-1 ", " ID ", " $message ", "journalctl", "# journalctl",
	).Replace("\n" + readShellBlocks("runbook.md")[0])
	out, err := runScript(t, t.TempDir(), devnetScript+incidentScript+`
		jq -r '"saved: " + .route' explain.json
		trestle restore --data-dir elsewhere incident.backup
		kill $! && wait $!`)
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, expected := range []string{
		"3 of 4", "delivered    in 0x", "attested: ", "only 10 blocks per query", "amber of alpha now is honest",
		"beta → hub", "hub now has set 3", "saved: iln_", "restored ",
	} {
		if !strings.Contains(out, expected) {
			t.Errorf("the output lacks %q:\n%s", expected, out)
		}
	}
}
