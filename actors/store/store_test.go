package store

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func assertErrorContains(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, expected an error with %q", err, text)
	}
}

func TestChangedNetworkIdentityIsRejected(t *testing.T) {
	for name, change := range map[string]func(*chains.Network){
		"name":               func(n *chains.Network) { n.Name = "other" },
		"chain":              func(n *chains.Network) { n.ChainID++ },
		"domain":             func(n *chains.Network) { n.Domain++ },
		"source registry":    func(n *chains.Network) { n.SourceRegistry[1]++ },
		"validator registry": func(n *chains.Network) { n.ValidatorRegistry[1]++ },
		"activation":         func(n *chains.Network) { n.Activation++ },
	} {
		t.Run(name, func(t *testing.T) {
			s, other := newStore(), chains.Policy{Networks: slices.Clone(policy.Networks)}
			change(&other.Networks[1])
			assertErrorContains(t, s.RegisterNetworks(other), "holds network alpha")
			panicOnError(s.CheckCompatibility(policy))
		})
	}
}

func TestNetworksMayBeAddedAndRemoved(t *testing.T) {
	s := newStore()
	panicOnError(
		s.RegisterNetworks(chains.Policy{Networks: []chains.Network{policy.Networks[0], {Name: "beta", Domain: 3}}}),
	)
	assertEqual(t, "identities", len(must(s.LoadNetworkIdentities())), 3)
}

type fullDisk struct{ kv.DB }

func (fullDisk) Commit([]kv.Op) error { return syscall.ENOSPC }

func TestRegisterNetworksWritesOnlyChanges(t *testing.T) {
	s := New(fullDisk{newStore().db})
	panicOnError(s.RegisterNetworks(policy))
	assertErrorContains(
		t,
		s.RegisterNetworks(chains.Policy{Networks: []chains.Network{{Name: "beta", Domain: 3}}}),
		"no space",
	)
}

func TestNewerFormatIsRejected(t *testing.T) {
	s := newStore()
	s.write(func(b *Batch) { formatTable.put(b, nil, Format+1) })
	assertErrorContains(t, s.RegisterNetworks(policy), "run a newer trestle")
}

func TestSigningRecordSurvivesTransferDeletion(t *testing.T) {
	s, m := newStore(), newPayload(routeA, 1, 1)
	s.write(func(b *Batch) {
		b.PutTransfer(Transfer{Candidate: newCandidate(routeA, 1), Votes: []xita.Vote{{Message: m}}})
	})
	s.write(func(b *Batch) { b.DeleteTransfer(routeA, m.MessageID) })
	assertEqual(t, "transfer", loadOrNil(s.LoadTransfer(routeA, m.MessageID)), nil)

	otherFee, otherSet, otherISM := m, m, m
	otherFee.Fee[0], otherSet.SetID, otherISM.DestinationISM = 1, 2, common.Address{99}
	assertEqual(t, "another fee", loadOrNil(s.LoadSignedPayloadID(otherFee)), new(m.ID()))
	assertEqual(t, "another set", loadOrNil(s.LoadSignedPayloadID(otherSet)), nil)
	assertEqual(t, "another ISM", loadOrNil(s.LoadSignedPayloadID(otherISM)), nil)
}

func TestRecordsAreIsolatedByRoute(t *testing.T) {
	s := newStore()
	s.write(func(b *Batch) {
		for _, route := range []xita.RouteKey{routeA, routeB} {
			b.PutRetry(Retry{Observation: messages.Observation{Candidate: newCandidate(route, 0xff)}})
			b.PutTransfer(Transfer{Candidate: newCandidate(route, 0xff)})
		}
	})
	for _, route := range []xita.RouteKey{routeA, routeB} {
		retries, transfers := must(s.LoadRetries(route)), must(s.LoadTransfers(route))
		if len(retries) != 1 || len(transfers) != 1 ||
			retries[0].Observation.Candidate.Route != route || transfers[0].Candidate.Route != route {
			t.Errorf("%s has %+v and %+v", route, retries, transfers)
		}
	}
}

func TestVisitTransfersBetweenFiltersDomains(t *testing.T) {
	s := newStore()
	s.write(func(b *Batch) {
		for _, route := range []xita.RouteKey{
			routeA, routeB, {Source: 2, Destination: 3}, {Source: 3, Destination: 1}, {Source: 1, Destination: 2},
		} {
			b.PutTransfer(Transfer{Candidate: newCandidate(route, 1)})
		}
	})
	var visited []xita.RouteKey
	panicOnError(s.VisitTransfersBetween(2, 1, func(t Transfer) bool {
		visited = append(visited, t.Candidate.Route)
		return true
	}))
	assertEqual(t, "routes", visited, []xita.RouteKey{routeA, routeB})
}

func TestOversizedRetryFailsBatch(t *testing.T) {
	s := newStore()
	var b Batch
	b.PutSource(2, Source{Cursor: messages.BlockID{Number: 9}})
	b.PutRetry(Retry{Observation: messages.Observation{Reporters: []string{strings.Repeat("x", MaxRetryBytes)}}})
	assertErrorContains(t, s.Commit(b), "over the limit")
	assertEqual(t, "cursor", loadOrNil(s.LoadSource(2)), nil)
}

func TestCorruptRecordIsAnError(t *testing.T) {
	s := newStore()
	panicOnError(s.VerifyRecords())
	key := transferTable.prefixKey(encodeMessageKey(routeA, common.Hash{1}))
	panicOnError(s.db.Commit([]kv.Op{{Key: key, Value: []byte{0xc1}}}))
	_, _, loadErr := s.LoadTransfer(routeA, common.Hash{1})
	_, listErr := s.LoadTransfers(routeA)
	for _, err := range []error{loadErr, listErr, s.VerifyRecords()} {
		assertErrorContains(t, err, "in transfers is damaged")
	}
}

func TestUsageAccountsForEveryByte(t *testing.T) {
	s := New(new(kv.Memory))
	writeSamples(s)
	var got, expected Usage
	panicOnError(s.db.Scan(nil, nil, func(key, value []byte) bool {
		expected = expected.Add(Usage{1, uint64(len(key) + len(value))})
		return true
	}))
	categories := must(s.MeasureUsage())
	for _, usage := range categories {
		got = got.Add(usage)
	}
	assertEqual(t, "total", got, expected)
	assertEqual(t, "attestations", categories["attestations"].Entries, 3)
}
