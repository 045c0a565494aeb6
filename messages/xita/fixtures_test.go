package xita

import (
	"bytes"
	"crypto/ecdsa"
	"reflect"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

// The generator of G1 serves as a validator's key.
const (
	generatorX = "17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb"
	generatorY = "08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af600db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1"
	padding    = "00000000000000000000000000000000"
)

var (
	sampleKey         = PublicKey(common.FromHex("97" + generatorX[2:]))
	sampleExpandedKey = [128]byte(common.FromHex(padding + generatorX + padding + generatorY))
	sampleRoute       = RouteKey{Source: 7, Destination: 9, ID: common.Hash{0xab, 31: 1}}
	sampleSigner      = common.HexToAddress("0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed")
	sampleMessage     = DirectMessage{
		SourceChainID: 70, Route: sampleRoute, SetID: 3, SourceBlock: 1200,
		SourceRegistry: common.Address{1}, Gateway: sampleSigner, SourceRouter: common.Address{3},
		SourceMailbox: common.Address{4}, DestinationRouter: common.Address{5}, Fee: Wei{31: 200},
		MessageID: common.Hash{6}, DestinationISM: common.Address{7}, DestinationRegistry: common.Address{8},
	}
	sampleFee         = SourceFee{70, 7, common.Address{1}, 3, 4, 1_900_000_000, Wei{30: 1}}
	sampleChange      = Membership{90, 7, 3, 1_900_000_000, ActionAdd, sampleSigner, sampleKey, sampleExpandedKey}
	sampleBootstrap   = Bootstrap{90, 7, sampleSigner, sampleKey, sampleExpandedKey}
	sampleSignature   = newSignature(1, 2, 0x10, 4)
	sampleAttestation = Attestation{sampleMessage, NewBitmap([]int{0, 2, 8}), sampleSignature}
)

// newSignature fills each coordinate, in ZCash order, with one byte.
func newSignature(fills ...byte) (s Signature) {
	for _, fill := range fills {
		s = append(s, bytes.Repeat([]byte{fill}, coordinateSize)...)
	}
	return s
}

func buildSampleFrames() []Frame {
	signature := sampleSignature.Compressed()
	return []Frame{
		Vote{Message: sampleMessage, Signer: sampleSigner, Signature: signature},
		CompletedQuorum{sampleAttestation, "hub"},
		QuorumRequest{sampleRoute, common.Hash{6}, 1200, common.Hash{}},
		QuorumRequest{sampleRoute, common.Hash{6}, 1200, common.Hash{9}},
		RouteNotice{"alpha", sampleRoute, sampleSigner},
		MembershipRequest{"alpha", sampleChange, signature, false},
		MembershipRequest{"alpha", sampleChange, nil, true},
		MembershipVote{"alpha", sampleChange, sampleSigner, signature},
		FeeProposal{sampleFee},
		FeeVote{sampleFee, sampleSigner, signature},
	}
}

func newValidatorKey(n byte) (*ecdsa.PrivateKey, common.Address) {
	key := crypto.ToECDSAUnsafe(bytes.Repeat([]byte{n}, 32))
	return key, crypto.PubkeyToAddress(key.PublicKey)
}

func assertEqual[T any](t testing.TB, got, expected T) {
	t.Helper()
	if !reflect.DeepEqual(got, expected) {
		t.Fatalf("got      %+v\nexpected %+v", got, expected)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
