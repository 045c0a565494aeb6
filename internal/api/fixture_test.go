package api

import (
	"context"
	"encoding/json"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/gorilla/websocket"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	testRequestsPerSecond = 1000
	privateProvider       = "private-provider"
)

var (
	testPolicy = chains.Policy{Hub: "hub", Networks: []chains.Network{
		{Name: "hub", Domain: 1, ChainID: 101, Format: xita.FormatCompressed}, {Name: "alpha", Domain: 2},
	}}
	testRoute = xita.RouteKey{Source: 2, Destination: 1, ID: common.Hash{7}}
	testISM   = common.Address{0x15}
)

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func assertEqual[T any](t testing.TB, subject string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\n     got %+v\nexpected %+v", subject, actual, expected)
	}
}

// fixture serves the trestle_* methods from a store that it writes as the actors do.
type fixture struct {
	http.Handler
	store       *store.Store
	destination messages.DestinationState
}

func newFixture(t testing.TB, options Options) *fixture {
	f := &fixture{store: store.New(&kv.Memory{})}
	f.destination.Set.ID, f.destination.ISM, f.destination.Mailbox = 1, testISM, common.Address{9}
	panicOnError(f.store.RegisterNetworks(testPolicy))
	service := newTrestleService(
		func() history.Reader { return history.Reader{Store: f.store, Policy: testPolicy} },
		func(context.Context, xita.DirectMessage) messages.DestinationState { return f.destination },
	)
	handler := must(newServiceHandler(t.Context(), &xgrService{}, service, options))
	f.Handler = LimitClients(handler, testRequestsPerSecond, func(string) {})
	return f
}

func getMessageID(number int) common.Hash { return common.BigToHash(big.NewInt(int64(number))) }

// testTxHash is the source transaction of every transfer.
var testTxHash = common.Hash{0xee}

func (f *fixture) storeTransfer(number int) {
	id := getMessageID(number)
	transfer := store.Transfer{
		Candidate: messages.Candidate{Route: testRoute, MessageID: id},
		Evidence: &messages.Evidence{
			Route: messages.Route{Key: testRoute}, MessageID: id, TxHash: testTxHash, BlockHash: id,
			Message: string(make([]byte, 141)),
		},
	}
	var batch store.Batch
	batch.PutTransfer(transfer)
	batch.PutHistory(testRoute, id, uint64(number), func(entry *store.HistoryEntry) {
		entry.SetTransfer(transfer)
		entry.Providers = []string{privateProvider}
		entry.Signatures = []store.HistorySignature{{SetID: 1, Providers: entry.Providers}}
	})
	panicOnError(f.store.Commit(batch))
}

func (f *fixture) storeAttestation(number int) {
	payload := xita.DirectMessage{Route: testRoute, MessageID: getMessageID(number), SetID: 1, DestinationISM: testISM}
	attestation := xita.Attestation{Message: payload, Signers: xita.Bitmap{7}}
	panicOnError(f.store.CommitAttestations([]store.SignedAttestation{{Attestation: attestation}}, uint64(number)))
}

// attestTransfers stores the transfers from first to last, with their attestations.
func (f *fixture) attestTransfers(first, last int) {
	for number := first; number <= last; number++ {
		f.storeTransfer(number)
		f.storeAttestation(number)
	}
}

func encodeCall(method, params string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":[%s]}`, method, params)
}

// call returns the body of the HTTP response.
func (f *fixture) call(method, params string) string {
	response := httptest.NewRecorder()
	f.ServeHTTP(response, httptest.NewRequest(http.MethodPost, "/", strings.NewReader(encodeCall(method, params))))
	return response.Body.String()
}

func decodeResult[T any](response string) T {
	var decoded struct{ Result *T }
	panicOnError(json.Unmarshal([]byte(response), &decoded))
	if decoded.Result == nil {
		panic("no result in " + response)
	}
	return *decoded.Result
}

// pipeListener gives an HTTP server in-memory connections, which have no buffer and work in virtual time.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	if conn, isOpen := <-l; isOpen {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func (l pipeListener) Close() error { return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

// dialSocket opens a WebSocket with the given Origin header. It returns the HTTP status, and nil unless that is 101.
func (f *fixture) dialSocket(t testing.TB, origin string) (*websocket.Conn, int) {
	client, server := net.Pipe()
	listener := make(pipeListener, 1)
	listener <- server
	close(listener)
	go func() { _ = (&http.Server{Handler: f}).Serve(listener) }() // It ends after the one connection.
	t.Cleanup(func() { panicOnError(client.Close()) })
	dialer := websocket.Dialer{NetDial: func(string, string) (net.Conn, error) { return client, nil }}
	conn, response, err := dialer.Dial("ws://127.0.0.1/", http.Header{"Origin": {origin}})
	if response == nil {
		t.Fatal(err)
	}
	panicOnError(response.Body.Close())
	return conn, response.StatusCode
}

func callSocket(conn *websocket.Conn, method, params string) string {
	panicOnError(conn.WriteMessage(websocket.TextMessage, []byte(encodeCall(method, params))))
	_, response, err := conn.ReadMessage()
	return string(must(response, err))
}

// subscribe returns a connection with a subscription from cursor.
func (f *fixture) subscribe(t testing.TB, cursor string) *websocket.Conn {
	conn, _ := f.dialSocket(t, "")
	decodeResult[string](callSocket(conn, "trestle_subscribe", fmt.Sprintf(`"attestations",{"cursor":%q}`, cursor)))
	return conn
}

// readEvents requires the events of the transfers from first to last, and returns the last cursor.
func readEvents(t testing.TB, conn *websocket.Conn, first, last int) (cursor string) {
	t.Helper()
	for number := first; number <= last; number++ {
		var message socketMessage[struct {
			Cursor   string
			Transfer struct{ MessageID common.Hash }
		}]
		panicOnError(conn.ReadJSON(&message))
		assertEqual(t, "event", message.Params.Result.Transfer.MessageID, getMessageID(number))
		cursor = message.Params.Result.Cursor
	}
	return cursor
}
