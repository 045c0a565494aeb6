package store

import (
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

var (
	policy = chains.Policy{Hub: "hub", Networks: []chains.Network{
		{
			Name: "hub", ChainID: 10, Domain: 1,
			SourceRegistry: common.Address{1}, ValidatorRegistry: common.Address{2}, Activation: 5,
		},
		{
			Name: "alpha", ChainID: 20, Domain: 2,
			SourceRegistry: common.Address{3}, ValidatorRegistry: common.Address{4}, Activation: 6,
		},
	}}
	// The ID ends in 0xff, which a scan's upper bound must carry over.
	routeA = xita.RouteKey{Source: 2, Destination: 1, ID: common.Hash{0: 7, 31: 0xff}}
	routeB = xita.RouteKey{Source: 2, Destination: 1, ID: common.Hash{0: 7, 30: 1}}
)

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

func loadOrNil[T any](value T, isFound bool, err error) *T {
	panicOnError(err)
	if !isFound {
		return nil
	}
	return &value
}

func assertEqual[T any](t testing.TB, what string, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Errorf("%s:\n     got %+v\nexpected %+v", what, got, expected)
	}
}

func newStore() *Store {
	s := New(new(kv.Memory))
	panicOnError(s.RegisterNetworks(policy))
	return s
}

func (s *Store) write(fill func(*Batch)) {
	var b Batch
	fill(&b)
	panicOnError(s.Commit(b))
}

func (s *Store) archive(a xita.Attestation, unixMilli uint64) {
	s.write(func(b *Batch) { panicOnError(s.ArchiveAttestation(b, a, unixMilli)) })
}

func newPayload(route xita.RouteKey, message byte, set uint64) xita.DirectMessage {
	return xita.DirectMessage{
		SourceChainID: 20, Route: route, SetID: set, SourceBlock: 77, SourceRegistry: common.Address{3},
		Gateway: common.Address{5}, SourceRouter: common.Address{6}, SourceMailbox: common.Address{7},
		DestinationRouter: common.Address{8}, Fee: xita.Wei{31: 9},
		MessageID: common.Hash{message}, DestinationISM: common.Address{10}, DestinationRegistry: common.Address{2},
	}
}

func newAttestation(route xita.RouteKey, message byte, set uint64) xita.Attestation {
	return xita.Attestation{
		Message: newPayload(route, message, set), Signers: xita.Bitmap{7},
		Signature: xita.Signature{0: message, 191: 1},
	}
}

func newCandidate(route xita.RouteKey, message byte) messages.Candidate {
	return messages.Candidate{
		Route: route, MessageID: common.Hash{message}, Block: 77, TxHash: common.Hash{11}, LogIndex: 12,
	}
}
