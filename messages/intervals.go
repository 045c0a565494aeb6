package messages

import "time"

// Intervals is the worker's schedule.
type Intervals struct {
	// Local is the heartbeat's period.
	Local     time.Duration
	HubScan   time.Duration
	SpokeScan time.Duration
	// Discovery is the period of route notices, and of checks of the routes that peers and requests name.
	Discovery time.Duration
	// Membership is how often validator sets and stakes are read when no transfer requires it.
	Membership time.Duration
	// Retry is the period of journal retries, and of the review of undelivered transfers, which rebroadcasts their
	// votes.
	Retry  time.Duration
	Health time.Duration
	// Rebroadcast is the period at which pending membership requests and fee proposals are published again.
	Rebroadcast time.Duration
	Maintenance time.Duration
	// HistoryRetention is how long the history keeps a signature, and a transfer after its last event. Zero means no
	// limit.
	HistoryRetention time.Duration
}

// DefaultIntervals returns the schedule of a worker whose configuration sets none.
func DefaultIntervals() Intervals {
	return Intervals{
		Local:       2 * time.Second,
		HubScan:     2 * time.Second,
		SpokeScan:   30 * time.Second,
		Discovery:   time.Minute,
		Membership:  time.Minute,
		Retry:       30 * time.Second,
		Health:      10 * time.Second,
		Rebroadcast: 10 * time.Second,
		Maintenance: 5 * time.Minute,

		HistoryRetention: 90 * 24 * time.Hour,
	}
}
