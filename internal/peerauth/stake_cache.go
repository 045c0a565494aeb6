package peerauth

import (
	"time"

	"github.com/ethereum/go-ethereum/common"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"
)

const (
	// cacheSize is the capacity of each of the two caches.
	cacheSize = 1024
	// unknownLookupInterval and unknownLookupBurst rate limit the lookups of addresses not known to be staked.
	unknownLookupInterval = 2 * time.Second
	unknownLookupBurst    = 16
	// outageGracePeriod is how long a confirmed stake stays valid while lookups fail.
	outageGracePeriod = 15 * time.Minute
)

// stakeCache caches stake lookups for ttl.
//
// SECURITY: addresses are attacker-chosen. Staked ones have their own cache and bypass the rate limiter, so unstaked
// ones can neither evict them nor delay their lookups.
type stakeCache struct {
	ttl    time.Duration
	lookup func(common.Address) (bool, error)
	staked *lru.Cache[common.Address, stakeRecord]
	// unstaked holds the time of each address's last negative lookup.
	unstaked *lru.Cache[common.Address, time.Time]
	limiter  *rate.Limiter
	inFlight singleflight.Group
}

// stakeRecord holds the times of the last lookup and of the last successful one.
type stakeRecord struct{ checkedAt, confirmedAt time.Time }

func newStakeCache(ttl time.Duration, lookup func(common.Address) (bool, error)) *stakeCache {
	limiter := rate.NewLimiter(rate.Every(unknownLookupInterval), unknownLookupBurst)
	c := &stakeCache{ttl: ttl, lookup: lookup, limiter: limiter}
	// lru.New fails only if the size is not positive.
	c.staked, _ = lru.New[common.Address, stakeRecord](cacheSize)
	c.unstaked, _ = lru.New[common.Address, time.Time](cacheSize)
	return c
}

// isStaked reports whether address is staked. Concurrent calls for one address share one lookup.
func (c *stakeCache) isStaked(address common.Address) bool {
	result, _, _ := c.inFlight.Do(string(address[:]), func() (any, error) { // the function returns no error
		return c.isStakedAt(address, time.Now()), nil
	})
	return result.(bool)
}

func (c *stakeCache) isStakedAt(address common.Address, now time.Time) bool {
	record, wasStaked := c.staked.Get(address)
	if wasStaked && now.Sub(record.checkedAt) < c.ttl {
		return true
	}
	rejectedAt, _ := c.unstaked.Get(address) // the zero time has expired
	if !wasStaked && (now.Sub(rejectedAt) < c.ttl || !c.limiter.Allow()) {
		return false
	}
	isStaked, err := c.lookup(address)
	switch {
	case err == nil && isStaked:
		c.staked.Add(address, stakeRecord{checkedAt: now, confirmedAt: now})
		return true
	case err != nil && wasStaked && now.Sub(record.confirmedAt) < outageGracePeriod:
		c.staked.Add(address, stakeRecord{checkedAt: now, confirmedAt: record.confirmedAt})
		return true
	case err == nil:
		c.unstaked.Add(address, now)
	}
	c.staked.Remove(address)
	return false
}
