package relay

import (
	"errors"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trestle/trestle/actors/store"
)

const (
	// MaxLiveNonces is the maximum number of unexpired messages per relayer.
	MaxLiveNonces   = 8192
	maxRecentNonces = 16384
)

var (
	errReplayed      = errors.New("replayed message: sign it again, with a new time and nonce")
	errTooManyNonces = errors.New("too many messages from this relayer in the last half minute: slow down")
)

type nonceKey struct {
	signer common.Address
	nonce  common.Hash
}

// nonceTracker rejects replayed messages.
//
// SECURITY: any signer can fill recent, so it only saves registry lookups for replays by unlisted signers. At-most-once
// handling depends on bySigner, where only a listed relayer's own signature changes its entry.
type nonceTracker struct {
	store  *store.Store
	recent *lru.Cache[nonceKey, struct{}]

	mu sync.Mutex
	// bySigner has one entry per relayer that has sent a message while both chains listed it.
	bySigner map[common.Address]*signerNonces
}

// signerNonces holds one relayer's used nonces, each with its message's time in Unix milliseconds.
type signerNonces struct {
	mu    sync.Mutex
	times map[common.Hash]uint64
	// evictedUpTo is the latest message time whose nonces may have been dropped, by expiry or by a restart. It comes
	// from the messages, so setting the local clock back permits no replay.
	evictedUpTo uint64
	// storedTime is the latest message time in the store.
	storedTime uint64
}

func loadNonces(db *store.Store) (*nonceTracker, error) {
	recent, _ := lru.New[nonceKey, struct{}](maxRecentNonces) // Fails only for a size below 1.
	n := &nonceTracker{store: db, recent: recent, bySigner: map[common.Address]*signerNonces{}}
	timestamps, err := db.LoadRelayerTimestamps()
	for _, timestamp := range timestamps {
		n.bySigner[timestamp.Relayer] = &signerNonces{
			times: map[common.Hash]uint64{}, evictedUpTo: timestamp.Time, storedTime: timestamp.Time,
		}
	}
	return n, err
}

// recordRecent records the nonce of auth, from any signer, and returns false if it is a known replay.
func (n *nonceTracker) recordRecent(auth MessageAuth) bool {
	n.mu.Lock()
	state := n.bySigner[auth.Signer]
	n.mu.Unlock()
	if state != nil {
		state.mu.Lock()
		defer state.mu.Unlock()
		if state.isUsed(auth) {
			return false
		}
	}
	isReplay, _ := n.recent.ContainsOrAdd(nonceKey{auth.Signer, auth.Nonce}, struct{}{})
	return !isReplay
}

// consume marks the nonce of auth, from a listed relayer, as used. It succeeds at most once per nonce, even across
// restarts.
func (n *nonceTracker) consume(auth MessageAuth, now time.Time) error {
	n.mu.Lock()
	state := n.bySigner[auth.Signer]
	if state == nil {
		state = &signerNonces{times: map[common.Hash]uint64{}}
		n.bySigner[auth.Signer] = state
	}
	n.mu.Unlock()

	state.mu.Lock()
	defer state.mu.Unlock()
	if state.isUsed(auth) {
		return errReplayed
	}
	if len(state.times) >= MaxLiveNonces {
		state.evictBefore(uint64(now.Add(-MaxSkew).UnixMilli()))
	}
	if len(state.times) >= MaxLiveNonces {
		return errTooManyNonces
	}
	if auth.Time > state.storedTime {
		var batch store.Batch
		batch.PutRelayerTimestamp(store.RelayerTimestamp{Relayer: auth.Signer, Time: auth.Time})
		if err := n.store.Commit(batch); err != nil {
			return err
		}
		state.storedTime = auth.Time
	}
	state.times[auth.Nonce] = auth.Time
	return nil
}

func (state *signerNonces) isUsed(auth MessageAuth) bool {
	_, found := state.times[auth.Nonce]
	return found || auth.Time <= state.evictedUpTo
}

func (state *signerNonces) evictBefore(cutoff uint64) {
	for nonce, signedAt := range state.times {
		if signedAt < cutoff {
			delete(state.times, nonce)
			state.evictedUpTo = max(state.evictedUpTo, signedAt)
		}
	}
}
