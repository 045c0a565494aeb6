package bls

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	blst "github.com/supranational/blst/bindings/go"

	"github.com/trestle/trestle/internal/shareddata"
	"github.com/trestle/trestle/messages/xita"
)

const groupOrder = "73eda753299d7d483339d80809a1d80553bda402fffe5bfeffffffff00000001"

func TestPublishedVectors(t *testing.T) {
	type key struct {
		PublicKey                          xita.PublicKey
		PublicKeyEIP2537, SignatureEIP2537 hexutil.Bytes
		MessageASCII, RejectedMessageASCII string
	}
	var v struct {
		BLSSignature         key
		DirectMessage        struct{ Payload hexutil.Bytes }
		MainnetValidatorKeys struct{ Validators []key }
	}
	if err := json.Unmarshal(shareddata.Read(t, "vectors/xita.json"), &v); err != nil {
		t.Fatal(err)
	}
	scheme, secret, expected := New(), GenerateKey(make([]byte, 32)), v.BLSSignature
	digest := scheme.Hash([]byte(expected.MessageASCII))
	signature := secret.Sign(digest)
	if secret.PublicKey() != expected.PublicKey || !bytes.Equal(signature.EIP2537(), expected.SignatureEIP2537) {
		t.Errorf("key %s signed %x", secret.PublicKey(), signature)
	}
	accepted := VerifyInput{digest, []xita.PublicKey{expected.PublicKey}, []xita.Signature{signature}}
	rejected := VerifyInput{scheme.Hash([]byte(expected.RejectedMessageASCII)), accepted.Keys, accepted.Signatures}
	assertFailing(t, scheme, []VerifyInput{accepted, rejected}, 1)

	const expectedHex = "" +
		"8c92ff55577cc1a6b7aa98cc643ef07d8d26af2ef3e4e38cb8674a437b0ae55b4386c6745fbcc95c47b70fc323d3575a" +
		"14d87240a95cdb146136ffc4dabcb46200929ece80a9e8c462d9707986a81f71d5a1c97e474a6c758fd0a38560fd80df"
	if got := common.Bytes2Hex(secret.Sign(scheme.Hash(v.DirectMessage.Payload)).Compressed()); got != expectedHex {
		t.Errorf("signed the direct message as %s", got)
	}
	for _, k := range append(v.MainnetValidatorKeys.Validators, expected) {
		if keyEIP2537, err := EncodeKeyEIP2537(
			k.PublicKey,
		); err != nil ||
			!bytes.Equal(keyEIP2537[:], k.PublicKeyEIP2537) {
			t.Errorf("encoded %s to %x: %v", k.PublicKey, keyEIP2537, err)
		}
	}
}

func TestSigningAgreesWithBlst(t *testing.T) {
	for i := range 16 { // enough for both signs of y
		key, payload := GenerateKey([]byte{byte(i)}), []byte{byte(i), 1}
		expected := new(blst.P2Affine).Sign(key.scalar(), payload, []byte(cipherSuite))
		got := key.Sign(New().Hash(payload))
		if !bytes.Equal(got, expected.Serialize()) || !bytes.Equal(got.Compressed(), expected.Compress()) {
			t.Errorf("key %d signed %x", i, got)
		}
		keyEIP2537, _ := EncodeKeyEIP2537(key.PublicKey())
		proof := xita.Bootstrap{
			OriginChainID: 1, DestinationDomain: 2, Validator: common.Address{3},
			Key: key.PublicKey(), KeyEIP2537: keyEIP2537,
		}
		if err := proof.Validate(); err != nil {
			t.Errorf("key %d: %v", i, err)
		}
	}
	if GenerateKey(nil).Sign(Digest{}) != nil {
		t.Error("signed a digest that is not a curve point")
	}
}

func TestSecretKeyBytes(t *testing.T) {
	raw := common.FromHex("4d129a19df86a0f5345bad4cc6f249ec2a819ccc3386895beb4f7d98b3db6235")
	generated := GenerateKey(make([]byte, 32))
	parsed, err := ParseSecretKey(raw)
	if err != nil || parsed.PublicKey() != generated.PublicKey() || !bytes.Equal(generated.Bytes(), raw) {
		t.Fatalf("parsed %s: %v", parsed.PublicKey(), err)
	}
	for _, invalid := range [][]byte{nil, raw[1:], append(raw, 0), make([]byte, 32), common.FromHex(groupOrder)} {
		if _, err := ParseSecretKey(invalid); err == nil {
			t.Errorf("accepted %x", invalid)
		}
	}
}

func TestSecretKeyIsRedacted(t *testing.T) {
	key, _ := ParseSecretKey(bytes.Repeat([]byte{0x41}, 32))
	var out strings.Builder
	for _, value := range []any{key, &key, struct{ key SecretKey }{key}, struct{ key *SecretKey }{&key}} {
		for _, verb := range []string{"%v", "%+v", "%#v", "%s", "%x", "%d"} {
			fmt.Fprintf(&out, verb, value)
		}
		slog.New(slog.NewJSONHandler(&out, nil)).Info("", "key", value)
	}
	for _, encodedSecret := range []string{"AAAA", "41414141", "65 65 65", "65,65,65", "0x41, 0x41", "QUFBQUFB"} {
		if strings.Contains(out.String(), encodedSecret) {
			t.Errorf("%s is in %s", encodedSecret, &out)
		}
	}
}
