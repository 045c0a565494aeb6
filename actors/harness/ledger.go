package harness

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// ledger is the checkers' copy of one validator's durable state. It is decoded from the bytes of the commits, so it
// depends neither on the actors' state nor on the store's read path.
type ledger struct {
	*validator
	sources map[*chain]*sourceEntry
	routes  map[xita.RouteKey]*routeEntry
	// openTransfers, journaledTransfers and deferred hold the stored transfers, retry records and deferred operations.
	openTransfers      map[common.Hash]bool
	journaledTransfers map[journalKey]messages.Candidate
	deferred           map[messages.Candidate]bool
	// watched holds the closed transfers that have a watch record.
	watched map[common.Hash]bool
	// evidence holds the block and epoch in which each open transfer was verified.
	evidence map[common.Hash]storedEvidence
	// votes is every payload that was ever stored with a signature.
	votes   map[voteKey]xita.DirectMessage
	archive map[archiveKey]archivedAttestation
}

type storedEvidence struct {
	block messages.BlockID
	epoch uint64
}

type sourceEntry struct {
	store.Source
	checkpoints map[messages.BlockID]bool
	// tipsBeforeReorg holds each tip whose successor was on another branch. A checkpoint must detect that reorg.
	tipsBeforeReorg []messages.BlockID
	// stoppedAt and resumedAt are when a halt or pause, and the end of the last halt, became durable.
	stoppedAt, resumedAt time.Duration
}

type routeEntry struct {
	store.Route
	pausedAt   time.Duration
	retryCount int
}

type journalKey struct {
	route xita.RouteKey
	id    common.Hash
}

type voteKey struct {
	archiveKey
	ism common.Address
}

type archiveKey struct {
	id    common.Hash
	setID uint64
}

type archivedAttestation struct {
	xita.Attestation
	writtenAt time.Time
	// validatingSets may hold several sets: after a reorg one ID can have had different members.
	validatingSets []messages.ValidatorSet
}

func newVoteKey(m xita.DirectMessage) voteKey {
	return voteKey{archiveKey{m.MessageID, m.SetID}, m.DestinationISM}
}

func newLedger(v *validator) *ledger {
	l := &ledger{
		validator:          v,
		sources:            map[*chain]*sourceEntry{},
		routes:             map[xita.RouteKey]*routeEntry{},
		openTransfers:      map[common.Hash]bool{},
		watched:            map[common.Hash]bool{},
		journaledTransfers: map[journalKey]messages.Candidate{},
		deferred:           map[messages.Candidate]bool{},
		evidence:           map[common.Hash]storedEvidence{},
		votes:              map[voteKey]xita.DirectMessage{},
		archive:            map[archiveKey]archivedAttestation{},
	}
	for _, c := range v.world.chains {
		initialBlock := messages.BlockID{Number: activationBlock - 1}
		l.sources[c] = &sourceEntry{
			Cursor: initialBlock, Tip: initialBlock, checkpoints: map[messages.BlockID]bool{},
		}
	}
	return l
}

const routeKeySize = 4 + 4 + common.HashLength

func parseRouteKey(key []byte) xita.RouteKey {
	return xita.RouteKey{
		Source: binary.BigEndian.Uint32(key), Destination: binary.BigEndian.Uint32(key[4:]), ID: common.Hash(key[8:]),
	}
}

// decodeRecord returns nil for a deletion.
func decodeRecord[T any](l *ledger, op kv.Op) *T {
	if op.Value == nil {
		return nil
	}
	record, err := store.DecodeOp[T](op)
	if err != nil {
		l.reportViolation(invariantDurability, "wrote the unreadable record %x: %v", op.Key, err)
	}
	return &record
}

// applyCommit records one commit, and then checks the cursors of the chains that it touched.
func (l *ledger) applyCommit(ops []kv.Op) {
	var modifiedChains []*chain
	for _, op := range ops {
		key := op.Key[1:]
		switch op.Key[0] {
		case 'k':
			checkpoint := messages.BlockID{Number: binary.BigEndian.Uint64(key[4:]), Hash: common.Hash(key[12:])}
			updateSet(l.sources[l.world.getChain(binary.BigEndian.Uint32(key))].checkpoints, checkpoint,
				op.Value != nil)
		case 'q':
			rest := key[routeKeySize:]
			candidate := messages.Candidate{
				Route:     parseRouteKey(key),
				Block:     binary.BigEndian.Uint64(rest),
				MessageID: common.Hash(rest[8:]),
				TxHash:    common.Hash(rest[40:]),
			}
			updateSet(l.deferred, candidate, op.Value != nil)
		case 'S':
			l.applySource(l.world.getChain(binary.BigEndian.Uint32(key)), *decodeRecord[store.Source](l, op))
		case 'r':
			l.applyRoute(parseRouteKey(key), decodeRecord[store.Route](l, op))
		case 'j':
			l.applyRetry(journalKey{parseRouteKey(key), common.Hash(key[routeKeySize:])},
				decodeRecord[store.Retry](l, op))
		case 't':
			l.applyTransfer(common.Hash(key[routeKeySize:]), decodeRecord[store.Transfer](l, op))
		case 'w':
			l.watched[common.Hash(key[routeKeySize:])] = op.Value != nil
		case 'a':
			archived := archiveKey{common.Hash(key), binary.BigEndian.Uint64(key[common.HashLength+routeKeySize:])}
			l.applyAttestation(archived, decodeRecord[store.ArchivedAttestation](l, op))
			continue
		default:
			continue
		}
		if c := l.world.getChain(binary.BigEndian.Uint32(key)); !slices.Contains(modifiedChains, c) {
			modifiedChains = append(modifiedChains, c)
		}
	}
	for _, c := range modifiedChains {
		l.checkScan(c)
	}
	for _, f := range l.world.features {
		if f.onCommit != nil {
			f.onCommit(l.validator, ops)
		}
	}
}

func isStopped(s store.Source) bool { return s.Halt != nil || s.PauseReason != "" }

func updateSet[T comparable](set map[T]bool, item T, isMember bool) {
	if isMember {
		set[item] = true
	} else {
		delete(set, item)
	}
}

func (l *ledger) applySource(c *chain, next store.Source) {
	entry, now := l.sources[c], l.world.now()
	l.checkTip(c, entry, next, entry.IsRewinding || next.Epoch != entry.Epoch)
	if !isStopped(entry.Source) {
		entry.stoppedAt = now
	}
	if next.Epoch != entry.Epoch {
		entry.stoppedAt, entry.resumedAt = now, now
	}
	entry.Source = next
}

func (l *ledger) applyRoute(key xita.RouteKey, record *store.Route) {
	if record == nil {
		delete(l.routes, key)
		return
	}
	l.checkRoute(*record)
	entry := l.routes[key]
	if entry == nil {
		entry = &routeEntry{}
		for stored := range l.journaledTransfers {
			if stored.route == key {
				entry.retryCount++
			}
		}
		l.routes[key] = entry
	}
	if entry.PauseReason == "" {
		entry.pausedAt = l.world.now()
	}
	entry.Route = *record
}

func (l *ledger) applyRetry(key journalKey, record *store.Retry) {
	previousCount := len(l.journaledTransfers)
	if record == nil {
		delete(l.journaledTransfers, key)
	} else {
		l.journaledTransfers[key] = record.Observation.Candidate
	}
	// A route's first retry records may be committed before its route record.
	if entry := l.routes[key.route]; entry != nil {
		entry.retryCount += len(l.journaledTransfers) - previousCount
		l.checkJournal(entry, record)
	}
}

func (l *ledger) applyTransfer(id common.Hash, record *store.Transfer) {
	if record == nil {
		l.checkTransferDeletion(id)
		delete(l.openTransfers, id)
		delete(l.evidence, id)
		return
	}
	l.openTransfers[id] = true
	if record.Evidence != nil {
		l.evidence[id] = storedEvidence{record.Evidence.BlockID(), record.Epoch}
	}
	for _, vote := range record.Votes {
		if key := newVoteKey(vote.Message); l.votes[key] != vote.Message {
			l.world.logEvent("%s votes for %s under set %d", l.name, l.world.getTransferName(id), key.setID)
			l.checkVote(vote.Message)
			l.votes[key] = vote.Message
		}
	}
}

func (l *ledger) applyAttestation(key archiveKey, record *store.ArchivedAttestation) {
	if record == nil {
		l.checkPruning(key)
		delete(l.archive, key)
		return
	}
	l.world.logEvent("%s archives %s under set %d", l.name, l.world.getTransferName(key.id), key.setID)
	l.archive[key] = archivedAttestation{
		record.Attestation, time.UnixMilli(int64(record.UnixMilli)), l.checkAttestation(record.Attestation),
	}
}

// getRouteCursor returns the last block that the validator will not scan again for r.
func (l *ledger) getRouteCursor(r *route) uint64 {
	if entry := l.routes[r.Key]; entry != nil && entry.LaggingCursor != nil {
		return entry.LaggingCursor.Number
	}
	return l.sources[r.source].Cursor.Number
}
