package xita

import (
	"encoding/json"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/internal/shareddata"
)

// vectorFields holds the members of every kind of vector.
type vectorFields struct {
	SourceChainID, OriginChainID, DestinationChainID, SetID, SourceBlockNumber, Nonce, ValidUntil uint64

	SourceDomain, DestinationDomain uint32
	Action                          Action
	RouteID, MessageID, AssetID     common.Hash
	ValidatorFeeWei                 Wei
	BLSPublicKey, PublicKey         PublicKey

	SourceRegistry, Gateway, SourceRouter, SourceMailbox, DestinationRouter  common.Address
	DestinationISM, DestinationRegistry, Registry, Validator, Token, Address common.Address

	BLSPublicKeyEIP2537, PublicKeyEIP2537, SignatureEIP2537 hexutil.Bytes
}

type payloadVector struct {
	Fields  vectorFields
	Payload hexutil.Bytes
}

type vectors struct {
	DirectMessage, SourceFee, Membership, Bootstrap payloadVector

	BLSSignature    vectorFields
	QuorumThreshold struct {
		Cases []struct{ Validators, Threshold int }
	}
	MainnetValidatorKeys   struct{ Validators []vectorFields }
	MainnetAssets          struct{ Assets []vectorFields }
	MainnetRoutes          struct{ Routes []vectorFields }
	ValidatorSetCommitment struct{ Commitment common.Hash }
}

func loadVectors(t *testing.T) (v vectors) {
	if err := json.Unmarshal(shareddata.Read(t, "vectors/xita.json"), &v); err != nil {
		t.Fatal(err)
	}
	return v
}

func TestPublishedPayloads(t *testing.T) {
	v := loadVectors(t)

	f := v.DirectMessage.Fields
	message := DirectMessage{
		f.SourceChainID, RouteKey{f.SourceDomain, f.DestinationDomain, f.RouteID}, f.SetID, f.SourceBlockNumber,
		f.SourceRegistry, f.Gateway, f.SourceRouter, f.SourceMailbox, f.DestinationRouter, f.ValidatorFeeWei,
		f.MessageID, f.DestinationISM, f.DestinationRegistry,
	}
	assertEqual(t, message.Encode(), v.DirectMessage.Payload)
	assertEqual(t, must(DecodeDirectMessage(v.DirectMessage.Payload)), message)
	assertEqual(t, message.ID().Hex(), "0xb1d1277a62eafa57d034a62d27f5e83e1cd2bbe06849818e2e71cf316671c467")

	f = v.SourceFee.Fields
	fee := SourceFee{f.SourceChainID, f.SourceDomain, f.Registry, f.SetID, f.Nonce, f.ValidUntil, f.ValidatorFeeWei}
	assertEqual(t, fee.Encode(), v.SourceFee.Payload)
	assertEqual(t, must(DecodeSourceFee(v.SourceFee.Payload)), fee)
	assertEqual(t, fee.ID().Hex(), "0x262ee63cf36627e7881be6dd944b0505ae860ad1ca5ca91e22b98f3b33450d2b")

	f = v.Membership.Fields
	change := Membership{
		f.OriginChainID, f.DestinationDomain, f.SetID, f.ValidUntil, f.Action, f.Validator,
		f.BLSPublicKey, [128]byte(f.BLSPublicKeyEIP2537),
	}
	assertEqual(t, change.Encode(), v.Membership.Payload)
	assertEqual(t, must(DecodeMembership(v.Membership.Payload)), change)

	f = v.Bootstrap.Fields
	proof := Bootstrap{
		f.OriginChainID, f.DestinationDomain, f.Validator, f.BLSPublicKey, [128]byte(f.BLSPublicKeyEIP2537),
	}
	assertEqual(t, proof.Encode(), v.Bootstrap.Payload)
	assertEqual(t, must(DecodeBootstrap(v.Bootstrap.Payload)), proof)
}

func TestPublishedSignatureForms(t *testing.T) {
	padded := loadVectors(t).BLSSignature.SignatureEIP2537
	signature := must(SignatureFromEIP2537(padded))
	assertEqual(t, signature.EIP2537(), padded)
	assertEqual(t, common.Bytes2Hex(signature.Compressed()),
		"89db6117270d4bc0494417ec453aac0d2646dc40309c71d27babd5c0018ff829b00d1edb3dd2ae6dfa6f4e6e0d27720d"+
			"17088961632badc833b832b51fe006ae532b7238672ca5fc446e3b2b80fe1b2be767eb7b765698ae722b64cefc96e685")
}

func TestPublishedIdentifiers(t *testing.T) {
	v := loadVectors(t)
	assertEqual(t, []int{len(v.QuorumThreshold.Cases), len(v.MainnetAssets.Assets), len(v.MainnetRoutes.Routes)},
		[]int{6, 2, 8})
	for _, c := range v.QuorumThreshold.Cases {
		assertEqual(t, Threshold(c.Validators), c.Threshold)
	}
	for _, a := range v.MainnetAssets.Assets {
		assertEqual(t, AssetID(a.OriginChainID, a.Token), a.AssetID)
	}
	for _, r := range v.MainnetRoutes.Routes {
		source := RouteEnd{r.SourceChainID, r.SourceDomain, r.SourceRouter}
		destination := RouteEnd{r.DestinationChainID, r.DestinationDomain, r.DestinationRouter}
		assertEqual(t, RouteID(r.AssetID, source, destination), r.RouteID)
	}
	var members []common.Address
	var keys []PublicKey
	for _, m := range v.MainnetValidatorKeys.Validators {
		members, keys = append(members, m.Address), append(keys, m.PublicKey)
		assertEqual(t, checkKeyFormsMatch(m.PublicKey, [128]byte(m.PublicKeyEIP2537)), nil)
	}
	assertEqual(t, SetCommitment(members, keys), v.ValidatorSetCommitment.Commitment)
}
