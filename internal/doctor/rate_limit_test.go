package doctor_test

import (
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/doctor"
)

func TestRateLimitedProvidersPass(t *testing.T) {
	f := startFixture(t)
	for _, p := range f.Alpha.Providers {
		p.Set(provider.Faults{RateLimit: 3})
	}
	report := doctor.RunChecks(f.Context(), f.loadConfig(f.env.Validators[0]), noProgress)
	for _, check := range report.Checks {
		if check.Status == doctor.Fail || strings.Contains(check.Detail, "rate_limited") {
			t.Errorf("unexpected check: %+v", check)
		}
	}
}
