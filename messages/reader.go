package messages

import (
	"cmp"
	"time"
)

// Demotion is a reason to query an endpoint only after all others.
type Demotion string

// The causes of a demotion.
const (
	DemotionLagging      Demotion = "lagging"
	DemotionSlow         Demotion = "slow"
	DemotionContradicted Demotion = "contradicted by the other providers"
)

// Demote tells a reader to demote its endpoint.
type Demote struct{ Demotion Demotion }

// ReportLag tells a reader how many blocks its final block is behind the other providers'.
type ReportLag struct {
	Blocks uint64
	// DelaysTransfers says that the lag would delay transfers.
	DelaysTransfers bool
}

// The timeouts of one read, which may be hundreds of calls that wait for the endpoint's rate limit. An unresponsive
// endpoint fails much sooner, at the timeout of one request.
const (
	SigningReadTimeout    = 2 * time.Minute
	BackgroundReadTimeout = 10 * time.Minute
)

// ReaderSummary is a reader actor's state.
type ReaderSummary struct {
	Network  string `json:"network"`
	Endpoint string `json:"endpoint"`
	Provider string `json:"operator"`
	// LastError is the class of the failure that the endpoint has not yet recovered from.
	LastError string `json:"trouble,omitempty"`
	// FailureCause describes that failure in a sentence.
	FailureCause     string    `json:"cause,omitempty"`
	IsQuotaExhausted bool      `json:"quotaSpent,omitempty"`
	CoolDownUntil    time.Time `json:"coolUntil,omitzero"`
	Demotion         Demotion  `json:"doubt,omitempty"`
	Lag              uint64    `json:"lag"`
	Reads            uint64    `json:"reads"`
	Failures         uint64    `json:"failures"`
	// LastBackgroundError is the class of the failure that caused a cool-down that does not apply to signing reads.
	LastBackgroundError string `json:"backgroundTrouble,omitempty"`
	// LearnedRate is the rate limit learned from throttled calls, in calls per second; zero if there is none.
	LearnedRate float64 `json:"learntRate,omitempty"`
}

// IsHealthy reports whether the endpoint is neither failing nor demoted.
func (s ReaderSummary) IsHealthy() bool { return s.LastError == "" && s.Demotion == "" }

// DescribeHealth returns a short description of the endpoint's health.
func (s ReaderSummary) DescribeHealth() string {
	switch {
	case s.IsQuotaExhausted:
		return "quota spent"
	case s.LastError != "":
		return cmp.Or(s.FailureCause, s.LastError)
	case s.Demotion != "":
		return string(s.Demotion)
	}
	return "healthy"
}

func (s ReaderSummary) String() string {
	text := formatSummary("", "%s, lag %d, %d reads, %d failed", s.DescribeHealth(), s.Lag, s.Reads, s.Failures)
	if s.LearnedRate > 0 {
		text += formatSummary("", ", limited to %d calls/s", int(s.LearnedRate))
	}
	if s.LastBackgroundError != "" {
		text += ", background reads " + s.LastBackgroundError
	}
	return text
}
