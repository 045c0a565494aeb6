package history

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/messages"
)

func listAmounts(transfers []Transfer) (amounts []int) {
	for _, t := range transfers {
		amounts = append(amounts, int(t.Amount.Big().Int64()))
	}
	return amounts
}

// Every combination of filters, in both orders and with any page size, must equal a plain loop over all transfers.
func TestFiltersMatchModel(t *testing.T) {
	const transferCount, routeCount, recipientCount = 300, 6, 5
	random, f := rand.New(rand.NewPCG(1, 2)), newFixture(new(kv.Memory), routeCount)
	stages := []explain.Stage{explain.PartialQuorum, explain.Attested, explain.Stale, explain.Delivered}
	transfers, stageByNumber := make([]testTransfer, transferCount), make([]explain.Stage, transferCount)
	for i := range transfers {
		transfers[i] = testTransfer{i, random.IntN(routeCount), random.IntN(recipientCount)}
		stageByNumber[i] = stages[min(random.IntN(12), len(stages)-1)]
		f.commitBatch(transfers[i].sign)
		switch stageByNumber[i] {
		case explain.Attested:
			f.attest(transfers[i], 1)
		case explain.Stale:
			f.attest(transfers[i], 2)
		case explain.Delivered:
			f.attest(transfers[i], 1)
			f.commitBatch(transfers[i].deliver)
		}
	}
	for range 400 {
		var filter Filter
		expected := slices.Clone(transfers)
		maybeAddFilter := func(setFilter func(), isMatch func(testTransfer) bool) {
			if random.IntN(3) == 0 {
				setFilter()
				expected = slices.DeleteFunc(expected, func(t testTransfer) bool { return !isMatch(t) })
			}
		}
		sample, stage := transfers[random.IntN(transferCount)], append(stages, Undelivered)[random.IntN(5)]
		end := sample.unixMilli() + random.Uint64N(100)
		maybeAddFilter(func() { filter.Stages = []explain.Stage{stage} }, func(t testTransfer) bool {
			return stageByNumber[t.number] == stage ||
				stage == Undelivered && stageByNumber[t.number] != explain.Delivered
		})
		maybeAddFilter(func() { filter.Route = newRoute(sample.route).ID.Hex()[:10] },
			func(t testTransfer) bool { return t.route == sample.route })
		maybeAddFilter(func() { filter.Network = "Beta" }, func(t testTransfer) bool { return t.route%2 == 1 })
		maybeAddFilter(func() { filter.Token = newAddress("token", sample.route/2).Hex() },
			func(t testTransfer) bool { return t.route/2 == sample.route/2 })
		maybeAddFilter(func() { filter.Recipient = newAddress("recipient", sample.recipient).Hex() },
			func(t testTransfer) bool { return t.recipient == sample.recipient })
		maybeAddFilter(func() { filter.Since = time.UnixMilli(int64(sample.unixMilli())) },
			func(t testTransfer) bool { return t.unixMilli() >= sample.unixMilli() })
		maybeAddFilter(func() { filter.Until = time.UnixMilli(int64(end)) },
			func(t testTransfer) bool { return t.unixMilli() < end })

		var amounts []int
		var expectedSum, actualCount, actualSum int
		for _, transfer := range expected {
			amounts, expectedSum = append(amounts, transfer.number), expectedSum+transfer.number
		}
		filter.IsNewestFirst = random.IntN(2) == 0
		if filter.IsNewestFirst {
			slices.Reverse(amounts)
		}
		name := fmt.Sprintf("%+v", filter)
		assertEqual(t, name, listAmounts(f.listAll(filter, 1+random.IntN(20))), amounts)
		for _, total := range must(f.SummarizeTransfers(filter)) {
			actualCount, actualSum = actualCount+int(total.Count), actualSum+int(total.amount.Int64())
		}
		assertEqual(t, "totals of "+name, []int{actualCount, actualSum}, []int{len(amounts), expectedSum})
	}
}

func TestStageReflectsRouteStateWithoutEntryUpdate(t *testing.T) {
	f := newFixture(new(kv.Memory), 1)
	unattested, attested := testTransfer{number: 0}, testTransfer{number: 1}
	f.commitBatch(unattested.sign)
	f.commitBatch(attested.sign)
	f.attest(attested, 1)
	assertStages := func(description string, expected ...explain.Stage) {
		t.Helper()
		for i, transfer := range f.listAll(Filter{}, 0) {
			assertEqual(t, description, transfer.Stage, expected[i])
			filtered := f.listAll(Filter{Stages: expected[i : i+1]}, 0)
			assertEqual(t, description+", filtered", listAmounts(filtered), []int{i})
		}
	}
	assertStages("running", explain.PartialQuorum, explain.Attested)
	f.commitBatch(func(b *store.Batch) { b.PutSource(2, store.Source{PauseReason: "audit"}) })
	assertStages("paused", explain.Paused, explain.Attested)
	f.CurrentSetID = func(string) uint64 { return 2 }
	assertStages("rotated while paused", explain.Paused, explain.Stale)
	f.attest(attested, 2)
	f.commitBatch(func(b *store.Batch) { b.PutSource(2, store.Source{Halt: &messages.Halt{}}) })
	assertStages("halted", explain.Halted, explain.Attested)
	assertEqual(t, "route state", must(f.ListRoutes())[0].State, RouteHalted)
}

func TestJournalIsListedUntilVerified(t *testing.T) {
	f, transfer := newFixture(new(kv.Memory), 1), testTransfer{number: 4}
	candidate := messages.Candidate{Route: newRoute(0), MessageID: hashNumber("message", 4), TxHash: common.Hash{1}}
	f.commitBatch(testTransfer{number: 0}.sign)
	f.commitBatch(func(b *store.Batch) {
		b.PutRetry(store.Retry{
			Observation: messages.Observation{Candidate: candidate}, Reason: messages.ReasonTooFewProviders,
			Recorded: transfer.unixMilli(),
		})
	})
	listed := f.listAll(Filter{}, 1)
	assertEqual(t, "stage", listed[1].Stage, explain.TooFewProviders)
	assertEqual(t, "amount", listed[1].Amount, nil)
	assertEqual(t, "found", must(f.FindTransfers(candidate.TxHash)), listed[1:])
	f.commitBatch(transfer.sign)
	assertEqual(t, "after verification", listAmounts(f.listAll(Filter{}, 1)), []int{0, 4})
}

func TestFindTransfers(t *testing.T) {
	f := newFixture(new(kv.Memory), 2)
	for number := range 4 {
		f.commitBatch(testTransfer{number: number, route: number % 2}.sign)
	}
	assertEqual(t, "by message", listAmounts(must(f.FindTransfers(hashNumber("message", 3)))), []int{3})
	assertEqual(t, "by transaction", listAmounts(must(f.FindTransfers(hashNumber("transaction", 1)))), []int{2, 3})
	assertEqual(t, "unknown", must(f.FindTransfers(common.Hash{1})), []Transfer{})

	var fields map[string]any
	panicOnError(json.Unmarshal(must(json.Marshal(must(f.FindTransfers(hashNumber("message", 3)))[0])), &fields))
	for key, expected := range map[string]any{
		"amount": "3", "recipient": strings.ToLower(newAddress("recipient", 0).Hex()), "deliveryTxHash": nil,
		"token": strings.ToLower(newAddress("token", 0).Hex()), "routeLabel": "hub → beta USDC",
	} {
		actual, isPresent := fields[key]
		assertEqual(t, key, []any{actual, isPresent}, []any{expected, true})
	}
}

func TestInputErrorNamesInvalidField(t *testing.T) {
	f := newFixture(new(kv.Memory), 2)
	f.commitBatch(testTransfer{number: 0}.sign)
	f.commitBatch(testTransfer{number: 1}.sign)
	cursor := must(f.ListTransfers(Filter{}, PageRequest{Limit: 1})).NextCursor
	for _, test := range []struct {
		filter   Filter
		request  PageRequest
		expected string
	}{
		{Filter{Stages: []explain.Stage{"done"}}, PageRequest{}, `invalid stage "done": expected undelivered or`},
		{Filter{Network: "gamma"}, PageRequest{}, `invalid network "gamma": expected one of hub, alpha, beta`},
		{Filter{Route: "iln_9"}, PageRequest{}, `invalid route "iln_9": no route`},
		{Filter{Route: newAddress("token", 0).Hex()}, PageRequest{}, "ambiguous; 2 routes match"},
		{Filter{Token: "DOGE"}, PageRequest{}, `invalid token "DOGE"`},
		{Filter{Recipient: "0x12"}, PageRequest{}, `invalid recipient "0x12"`},
		{Filter{Since: time.Unix(2, 0), Until: time.Unix(1, 0)}, PageRequest{}, "invalid until"},
		{Filter{OlderThan: -1}, PageRequest{}, "invalid olderThan"},
		{Filter{}, PageRequest{Limit: MaxLimit + 1}, "invalid limit"},
		{Filter{}, PageRequest{Cursor: cursor[:5] + "x" + cursor[6:]}, "invalid cursor"},
		{Filter{}, PageRequest{Cursor: must(f.GetAttestationCursor())}, "invalid cursor"},
		{Filter{IsNewestFirst: true}, PageRequest{Cursor: cursor}, "invalid cursor"},
	} {
		_, err := f.ListTransfers(test.filter, test.request)
		if !errors.As(err, new(*InputError)) || !strings.Contains(err.Error(), test.expected) {
			t.Errorf("got error %v, expected %q", err, test.expected)
		}
	}
	for _, name := range []string{"iln_2_", "Alpha -> hub", newRoute(0).ID.Hex()[2:8], newRoute(0).String()} {
		assertEqual(t, name, must(f.FindRoute(name)).Key, newRoute(0))
	}
}

func FuzzListTransfers(f *testing.F) {
	history := newFixture(new(kv.Memory), 2)
	history.commitBatch(testTransfer{}.sign)
	f.Add("AQ", "7d")
	f.Add("", "0x1234")
	f.Fuzz(func(t *testing.T, cursor, text string) {
		since, _ := ParseTime("since", text, time.Now())
		for _, filter := range []Filter{{Route: text}, {Token: text}, {Recipient: text}, {Since: since}} {
			_, err := history.ListTransfers(filter, PageRequest{Cursor: cursor})
			if err != nil && !errors.As(err, new(*InputError)) {
				t.Fatal(err)
			}
		}
	})
}

// A subscriber must see each attestation once, although the routes commit concurrently and sign meanwhile.
func TestSubscriberMissesNoAttestation(t *testing.T) {
	const routeCount, transfersPerRoute = 8, 40
	db := must(kv.Open(t.TempDir(), kv.Options{}))
	defer db.Close()
	f := newFixture(db, routeCount)
	request := PageRequest{Cursor: must(f.GetAttestationCursor())}
	var writers sync.WaitGroup
	for number := range routeCount * transfersPerRoute {
		transfer := testTransfer{number: number, route: number % routeCount}
		writers.Go(func() { f.commitBatch(transfer.sign) })
		writers.Go(func() { f.attest(transfer, 1) })
	}
	isSeen := map[common.Hash]bool{}
	for len(isSeen) < routeCount*transfersPerRoute {
		for _, event := range must(f.WaitAttestations(t.Context(), request)) {
			assertEqual(t, "repeated", isSeen[event.Transfer.MessageID], false)
			isSeen[event.Transfer.MessageID], request.Cursor = true, event.Cursor
		}
	}
	writers.Wait()
	for _, transfer := range f.listAll(Filter{}, 0) {
		assertEqual(t, "signatures and attestations", len(transfer.Signatures)+len(transfer.Attestations), 2)
	}

	f.Store = store.New(db) // A restart, after which the clock is behind.
	f.attest(testTransfer{}, 2)
	events := must(f.ListAttestations(request))
	assertEqual(t, "after a restart", []uint64{uint64(len(events)), events[0].Attestation.Message.SetID},
		[]uint64{1, 2})
}

func TestPruningKeepsUndeliveredAndRecentTransfers(t *testing.T) {
	f := newFixture(new(kv.Memory), 1)
	for number := range 40 {
		f.commitBatch(testTransfer{number: number}.sign)
		if number != 3 {
			f.commitBatch(testTransfer{number: number}.deliver)
		}
	}
	cutoff := testTransfer{number: 36}.unixMilli()
	for next := new(store.Position); next != nil; {
		next = must(f.Store.PruneHistory(*next, cutoff, 7))
	}
	assertEqual(t, "transfers", listAmounts(f.listAll(Filter{}, 0)), []int{3, 36, 37, 38, 39})
	first := must(f.ListSignatures(time.Time{}, time.Time{}, PageRequest{Limit: 3}))
	last := must(f.ListSignatures(time.Time{}, time.Time{}, PageRequest{Cursor: first.NextCursor}))
	assertEqual(t, "signatures", []int{len(first.Signatures), len(last.Signatures)}, []int{3, 1})
	const recordsPerTransfer = 5
	assertEqual(t, "records", must(f.Store.MeasureUsage())["history"].Entries, 5*recordsPerTransfer+4)
}
