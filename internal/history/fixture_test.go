package history

import (
	"encoding/binary"
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// startUnixMilli is when the first transfer of a fixture is seen.
const startUnixMilli = 1_700_000_000_000

var (
	policy = chains.Policy{Hub: "hub", Networks: []chains.Network{
		{Name: "hub", Domain: 1}, {Name: "alpha", Domain: 2}, {Name: "beta", Domain: 3},
	}}
	ism = common.Address{0x15}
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

func assertEqual[T any](t testing.TB, description string, actual, expected T) {
	t.Helper()
	if !reflect.DeepEqual(actual, expected) {
		t.Errorf("%s:\n     got %+v\nexpected %+v", description, actual, expected)
	}
}

func hashNumber(tag string, n int) common.Hash {
	return crypto.Keccak256Hash(binary.BigEndian.AppendUint64([]byte(tag), uint64(n)))
}

// newRoute returns route n. It goes from alpha to the hub if n is even, and otherwise from the hub to beta.
func newRoute(n int) xita.RouteKey {
	if n%2 == 0 {
		return xita.RouteKey{Source: 2, Destination: 1, ID: hashNumber("route", n)}
	}
	return xita.RouteKey{Source: 1, Destination: 3, ID: hashNumber("route", n)}
}

func newAddress(tag string, n int) common.Address { return common.Address(hashNumber(tag, n).Bytes()) }

// fixture writes a history as the actors do.
type fixture struct{ Reader }

// newFixture returns a history in db with routeCount routes. Route n carries the token n/2, with 6 decimals.
func newFixture(db kv.DB, routeCount int) fixture {
	f := fixture{Reader{Store: store.New(db), Policy: policy}}
	panicOnError(f.Store.RegisterNetworks(policy))
	f.commitBatch(func(b *store.Batch) {
		for n := range routeCount {
			b.PutRoute(store.Route{Route: messages.Route{Key: newRoute(n), Router: common.Address{1}}})
			b.PutToken(newRoute(n), messages.Token{
				Address: newAddress("token", n/2), Symbol: "USDC", Decimals: 6, HasDecimals: true,
			})
			b.PutRouteVerifier(newRoute(n), store.RouteVerifier{SetID: 1, ISM: ism})
		}
	})
	return f
}

func (f fixture) commitBatch(fill func(*store.Batch)) {
	var b store.Batch
	fill(&b)
	panicOnError(f.Store.Commit(b))
}

// testTransfer is the transfer with the amount number, seen at startUnixMilli + number/2.
type testTransfer struct{ number, route, recipient int }

func (t testTransfer) unixMilli() uint64 { return startUnixMilli + uint64(t.number/2) }

func (t testTransfer) payload(setID uint64) xita.DirectMessage {
	return xita.DirectMessage{
		Route: newRoute(t.route), MessageID: hashNumber("message", t.number), SetID: setID, DestinationISM: ism,
	}
}

func (t testTransfer) sign(b *store.Batch) {
	message, payload := make([]byte, 141), t.payload(1)
	binary.BigEndian.PutUint32(message[1:], uint32(t.number))
	copy(message[89:], newAddress("recipient", t.recipient).Bytes())
	binary.BigEndian.PutUint64(message[133:], uint64(t.number))
	transfer := store.Transfer{VerifiedUnixMilli: t.unixMilli(), Evidence: &messages.Evidence{
		TxHash: hashNumber("transaction", t.number/2), BlockHash: hashNumber("block", t.number),
		Message: string(message),
	}}
	b.PutHistory(payload.Route, payload.MessageID, t.unixMilli(), func(entry *store.HistoryEntry) {
		entry.SetTransfer(transfer)
		entry.Metadata.Sender, entry.Providers = newAddress("sender", t.number), []string{"north", "south"}
	})
	b.PutVoteHistory(payload, t.unixMilli())
}

func (t testTransfer) newAttestation(setID uint64) store.SignedAttestation {
	return store.SignedAttestation{
		Attestation: xita.Attestation{Message: t.payload(setID), Signers: xita.Bitmap{7}},
		Signers:     []common.Address{{1}, {2}, {3}},
	}
}

func (f fixture) attest(t testTransfer, setID uint64) {
	panicOnError(f.Store.CommitAttestations([]store.SignedAttestation{t.newAttestation(setID)}, t.unixMilli()))
}

func (t testTransfer) deliver(b *store.Batch) {
	log := messages.DeliveryLog{Block: 1, TxHash: hashNumber("delivery", t.number)}
	b.UpdateHistory(newRoute(t.route), hashNumber("message", t.number), func(entry *store.HistoryEntry) {
		entry.SetDelivery(messages.FinallyDelivered, log, t.unixMilli())
	})
}

// listAll follows the cursors through all pages of filter, each of limit transfers.
func (f fixture) listAll(filter Filter, limit int) (transfers []Transfer) {
	for request := (PageRequest{Limit: limit}); ; {
		page := must(f.ListTransfers(filter, request))
		transfers, request.Cursor = append(transfers, page.Transfers...), page.NextCursor
		if page.NextCursor == "" {
			return transfers
		}
	}
}
