package api

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
)

func assertContains(t *testing.T, response, expected string) {
	t.Helper()
	if !strings.Contains(response, expected) || strings.Contains(response, privateProvider) {
		t.Errorf("got %s, expected it to contain %s and no provider", response, expected)
	}
}

func quoteID(number int) string { return strconv.Quote(getMessageID(number).Hex()) }

func TestListTransfersFollowsCursors(t *testing.T) {
	f := newFixture(t, Options{})
	f.attestTransfers(1, 5)
	f.storeTransfer(6)
	var actual, expected []common.Hash
	for cursor, pageCount := "", 0; pageCount == 0 || cursor != ""; pageCount++ {
		response := f.call("trestle_listTransfers", fmt.Sprintf(`{"stage":"Attested","limit":2,"cursor":%q}`, cursor))
		assertContains(t, response, `"stage":"attested"`)
		page := decodeResult[TransferPage](response)
		for _, transfer := range page.Transfers {
			actual = append(actual, transfer.MessageID)
		}
		cursor = page.NextCursor
	}
	for number := 1; number <= 5; number++ {
		expected = append(expected, getMessageID(number))
	}
	assertEqual(t, "transfers", actual, expected)
	unfiltered := decodeResult[TransferPage](f.call("trestle_listTransfers", ""))
	assertEqual(t, "count without a filter", len(unfiltered.Transfers), 6)
}

func TestFilterErrorNamesInvalidField(t *testing.T) {
	f := newFixture(t, Options{})
	for filter, expected := range map[string]string{
		`{"stages":"attested"}`: `unknown field \"stages\"`,
		`{"limit":"5"}`:         `field \"limit\" must be`,
		`{"limit":501}`:         "invalid limit",
		`{"stage":"lost"}`:      "invalid stage",
		`{"network":"gamma"}`:   "invalid network",
		`{"recipient":"0x12"}`:  "invalid recipient",
		`{"since":"soon"}`:      "invalid since",
		`{"olderThan":"-1h"}`:   "invalid olderThan",
		`{"cursor":"AAAA"}`:     "invalid cursor",
		`"attested"`:            "expected an object",
	} {
		response := f.call("trestle_listTransfers", filter)
		assertContains(t, response, expected)
		assertContains(t, response, `"code":-32602`)
	}
}

func TestGetTransfer(t *testing.T) {
	f := newFixture(t, Options{})
	f.attestTransfers(1, 2)
	for id, expected := range map[string]string{
		getMessageID(2).Hex()[2:]: `"messageId":` + quoteID(2),
		getMessageID(3).Hex():     `"result":null`,
		testTxHash.Hex():          `"otherMessageIds":[` + quoteID(2) + "]",
		"0x12":                    "invalid id",
	} {
		assertContains(t, f.call("trestle_getTransfer", strconv.Quote(id)), expected)
	}
}

func TestGetDelivery(t *testing.T) {
	commit := func(f *fixture, fill func(*store.Batch)) {
		var batch store.Batch
		fill(&batch)
		panicOnError(f.store.Commit(batch))
	}
	for name, test := range map[string]struct {
		id       string
		prepare  func(*fixture)
		expected string
	}{
		"attested":         {quoteID(1), func(*fixture) {}, `"chainId":101,"to":"0x09`},
		"unattested":       {quoteID(2), func(f *fixture) { f.storeTransfer(2) }, `{"stage":"partial-quorum"}`},
		"unknown":          {quoteID(2), func(*fixture) {}, `{"stage":"unknown"}`},
		"transaction hash": {strconv.Quote(testTxHash.Hex()), func(*fixture) {}, "it is a transaction hash"},
		"new set":          {quoteID(1), func(f *fixture) { f.destination.Set.ID++ }, `{"stage":"stale"}`},
		"new ISM":          {quoteID(1), func(f *fixture) { f.destination.ISM[1]++ }, `{"stage":"stale"}`},
		"destination state not yet fetched": {
			quoteID(1), func(f *fixture) { f.destination = messages.DestinationState{} }, `{"stage":"pending"}`,
		},
		"stored destination": {quoteID(1), func(f *fixture) {
			f.destination = messages.DestinationState{}
			verifier := store.RouteVerifier{SetID: 1, ISM: testISM, Mailbox: common.Address{8}}
			commit(f, func(b *store.Batch) { b.PutRouteVerifier(testRoute, verifier) })
		}, `"to":"0x08`},
		"halted source": {quoteID(1), func(f *fixture) {
			commit(f, func(b *store.Batch) { b.PutSource(testRoute.Source, store.Source{Halt: &messages.Halt{}}) })
		}, `{"stage":"halted"}`},
		"delivered": {quoteID(1), func(f *fixture) {
			commit(f, func(b *store.Batch) {
				setDelivered := func(entry *store.HistoryEntry) { entry.Delivery.IsDelivered = true }
				b.UpdateHistory(testRoute, getMessageID(1), setDelivered)
			})
		}, `{"stage":"delivered"}`},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{})
			f.attestTransfers(1, 1)
			test.prepare(f)
			assertContains(t, f.call("trestle_getDelivery", test.id), test.expected)
		})
	}
}

func TestCORSAllowsOnlyConfiguredOrigins(t *testing.T) {
	const origin = "https://app.example"
	for name, test := range map[string]struct {
		origins        []string
		expectedHeader string
		expectedStatus int
	}{
		"default": {nil, "", http.StatusForbidden},
		"other":   {[]string{"https://other.example"}, "", http.StatusForbidden},
		"listed":  {[]string{origin}, origin, http.StatusSwitchingProtocols},
		"any":     {[]string{"*"}, "*", http.StatusSwitchingProtocols},
	} {
		f := newFixture(t, Options{CORSOrigins: test.origins, MaxWebSockets: 1})
		for _, method := range []string{http.MethodOptions, http.MethodPost} {
			request, response := httptest.NewRequest(method, "/", nil), httptest.NewRecorder()
			request.Header.Set("Origin", origin)
			request.Header.Set("Access-Control-Request-Method", http.MethodPost)
			f.ServeHTTP(response, request)
			assertEqual(t, name+" "+method, response.Header().Get("Access-Control-Allow-Origin"), test.expectedHeader)
		}
		_, status := f.dialSocket(t, origin)
		assertEqual(t, name+" WebSocket", status, test.expectedStatus)
	}
}
