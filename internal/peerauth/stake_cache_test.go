package peerauth

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ethereum/go-ethereum/common"
)

func TestStakeCacheBoundsLookupsAndKeepsStakedEntries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stakedAddress, isStaked := common.Address{0xff}, true
		var stakedLookupCount, otherLookupCount int
		var lookupErr error
		cache := newStakeCache(time.Minute, func(address common.Address) (bool, error) {
			if address != stakedAddress {
				otherLookupCount++
				return false, lookupErr
			}
			stakedLookupCount++
			return isStaked && lookupErr == nil, lookupErr
		})
		for second := range 120 {
			if !cache.isStaked(stakedAddress) {
				t.Fatalf("the staked address is rejected after %ds", second)
			}
			for i := range 50 {
				if cache.isStaked(common.Address{1, byte(second), byte(i)}) {
					t.Fatal("an unstaked address is accepted")
				}
			}
			time.Sleep(time.Second)
		}
		if stakedLookupCount != 2 || otherLookupCount > unknownLookupBurst+60 {
			t.Errorf("%d lookups of the staked address, and %d of others", stakedLookupCount, otherLookupCount)
		}

		isStakedAfter := func(delay time.Duration) bool {
			time.Sleep(delay)
			return cache.isStaked(stakedAddress)
		}
		lookupErr = errors.New("down")
		if !isStakedAfter(time.Minute) || isStakedAfter(outageGracePeriod) {
			t.Error("expected a stake to stay valid only during outageGracePeriod")
		}
		lookupErr = nil
		if !isStakedAfter(10 * time.Second) {
			t.Error("the stake is not detected after the outage")
		}
		isStaked = false
		if isStakedAfter(time.Minute) {
			t.Error("a withdrawn stake is still accepted")
		}
	})
}
