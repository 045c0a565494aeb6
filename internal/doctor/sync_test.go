package doctor

import (
	"strings"
	"testing"
	"time"
)

func TestMissingRegistryAdviceDependsOnBlockAge(t *testing.T) {
	for age, expected := range map[time.Duration]string{
		20 * time.Minute: "Correct source_registry", 48 * time.Hour: "Wait until the node has synced",
	} {
		var n networkChecker
		n.final.Time = uint64(time.Now().Add(-age).Unix())
		n.reportMissingRegistry()
		if advice := n.checks[0].Advice; !strings.HasPrefix(advice, expected) {
			t.Errorf("age %s: got %q, expected %q", age, advice, expected)
		}
	}
}
