package rpc

import (
	"sync"
	"time"
)

// LimitLifetime is how long a learned limit is kept. Plans and backends change, so it is then probed again.
const LimitLifetime = 10 * time.Minute

// Limit holds a learned upper bound of an endpoint for LimitLifetime. The zero value has no bound. It is safe for
// concurrent use.
type Limit struct {
	mu        sync.Mutex
	value     int
	expiresAt time.Time
}

// Get returns the learned limit, or maxValue if that is lower or none is known.
func (l *Limit) Get(maxValue int) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Now().Before(l.expiresAt) {
		return min(l.value, maxValue)
	}
	return maxValue
}

// Lower records value as the endpoint's limit, unless a lower one is current.
func (l *Limit) Lower(value int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now := time.Now(); !now.Before(l.expiresAt) || value < l.value {
		l.value, l.expiresAt = value, now.Add(LimitLifetime)
	}
}

// ShrinkSize returns the size to try after rejectedSize: hint if it is positive and strictly smaller, otherwise half.
func ShrinkSize(rejectedSize, hint uint64) uint64 {
	if hint > 0 && hint < rejectedSize {
		return hint
	}
	return max(1, rejectedSize/2)
}
