package role_test

import (
	"testing"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
)

func TestRateLimiter(t *testing.T) {
	limiter := role.RateLimiter[string]{PerOrigin: 2, Total: 3, Period: time.Minute}
	steps := []struct {
		name string
		// refunded is the origin to refund before the step, if any.
		refunded, origin string
		now              time.Duration
		expected         bool
	}{
		{"first permit", "", "a", 0, true},
		{"second permit", "", "a", 0, true},
		{"limit per origin", "", "a", 0, false},
		{"other origin", "", "b", 0, true},
		{"total limit", "", "c", 0, false},
		{"refund without a permit", "c", "c", 0, false},
		{"refund", "a", "c", 0, true},
		{"end of the window", "", "a", time.Minute - 1, false},
		{"next window", "", "a", time.Minute, true},
	}
	for _, step := range steps {
		if step.refunded != "" {
			limiter.Refund(step.refunded)
		}
		if actual := limiter.TryAcquire(step.now, step.origin); actual != step.expected {
			t.Fatalf("%s: got %t, expected %t", step.name, actual, step.expected)
		}
	}
}
