package store

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"pgregory.net/rapid"

	"github.com/trestle/trestle/messages/xita"
)

func TestLastWrittenAttestationIsNewest(t *testing.T) {
	s := newStore()
	s.archive(newAttestation(routeA, 1, 5), 2000)
	s.archive(newAttestation(routeA, 1, 4), 1000)
	assertEqual(t, "of the message", loadOrNil(s.LoadMessageAttestation(routeA, common.Hash{1})).Attestation,
		newAttestation(routeA, 1, 4))
	assertEqual(t, "of the route", loadOrNil(s.LoadRouteAttestation(routeA)).Attestation, newAttestation(routeA, 1, 4))
	assertEqual(t, "of the set", loadOrNil(s.LoadAttestation(NewArchiveKey(newPayload(routeA, 1, 5)))).UnixMilli, 2000)
	assertEqual(t, "of another route", loadOrNil(s.LoadMessageAttestation(routeB, common.Hash{1})), nil)
}

func TestBackfillKeepsHighestSetNewest(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		s := newStore()
		for _, set := range rapid.Permutation([]uint64{1, 2, 3, 4}).Draw(t, "sets") {
			s.write(func(b *Batch) {
				record := ArchivedAttestation{Attestation: newAttestation(routeA, 1, set), UnixMilli: 1000}
				panicOnError(s.BackfillAttestations(b, []ArchivedAttestation{record}))
			})
		}
		last := loadOrNil(s.LoadMessageAttestation(routeA, common.Hash{1}))
		newest := loadOrNil(s.LoadRouteAttestation(routeA))
		if last.Attestation.Message.SetID != 4 || newest.Attestation.Message.SetID != 4 {
			t.Errorf("got %+v and %+v", last, newest)
		}
	})
}

func TestBackfillKeepsLatestOfRouteNewest(t *testing.T) {
	s := newStore()
	backfill := func(records ...ArchivedAttestation) byte {
		s.write(func(b *Batch) { panicOnError(s.BackfillAttestations(b, records)) })
		return loadOrNil(s.LoadRouteAttestation(routeA)).Attestation.Message.MessageID[0]
	}
	s.archive(newAttestation(routeA, 1, 1), 2000)
	assertEqual(t, "after an older one", backfill(ArchivedAttestation{newAttestation(routeA, 2, 1), 1000, 0, 0}), 1)
	assertEqual(t, "after later ones",
		backfill(ArchivedAttestation{newAttestation(routeA, 3, 1), 4000, 0, 0},
			ArchivedAttestation{newAttestation(routeA, 4, 1), 3000, 0, 0}), 3)
}

func TestAgedScanVisitsEachOnceAndWraps(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const cutoff = 5
		s, writeTimes := newStore(), map[xita.DirectMessage]uint64{}
		for range rapid.IntRange(0, 30).Draw(t, "writes") {
			message := rapid.ByteRange(0, 9).Draw(t, "message")
			a := newAttestation(routeA, message, rapid.Uint64Range(1, 2).Draw(t, "set"))
			writeTimes[a.Message] = rapid.Uint64Range(1, 2*cutoff).Draw(t, "time")
			s.archive(a, writeTimes[a.Message])
			if rapid.IntRange(0, 4).Draw(t, "prune") == 0 {
				s.write(func(b *Batch) { b.DeleteAttestation(*loadOrNil(s.LoadAttestation(NewArchiveKey(a.Message)))) })
				delete(writeTimes, a.Message)
			}
		}
		if indexCount := must(ageIndex.measure(s)).Entries; indexCount != uint64(len(writeTimes)) {
			t.Fatalf("%d index entries for %d attestations", indexCount, len(writeTimes))
		}
		limit, agedCount := rapid.IntRange(1, 4).Draw(t, "limit"), 0
		for _, unixMilli := range writeTimes {
			if unixMilli <= cutoff {
				agedCount++
			}
		}
		visitCounts := map[xita.DirectMessage]int{}
		for range 2 * ((agedCount + limit - 1) / limit) {
			s.write(func(b *Batch) {
				for _, record := range must(s.LoadNextAgedAttestations(b, cutoff, limit)) {
					visitCounts[record.Attestation.Message]++
				}
			})
		}
		for m, unixMilli := range writeTimes {
			if expected := map[bool]int{true: 2}[unixMilli <= cutoff]; visitCounts[m] != expected {
				t.Errorf("the attestation written at %d was visited %d times in two passes", unixMilli, visitCounts[m])
			}
		}
	})
}
