package devnet

import (
	"encoding/json"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"pgregory.net/rapid"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/internal/shareddata"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

func TestVerifier(t *testing.T) {
	n := startManualNet(t)
	t.Run("accepts a valid signature and rejects any bit flip", func(t *testing.T) { checkBitFlips(t, n) })
	t.Run("rejects the point at infinity", func(t *testing.T) { checkPointAtInfinity(t, n) })
	t.Run("accepts the published vector", func(t *testing.T) { checkPublishedVector(t, n) })
}

func isVerified(t *testing.T, c *Chain, message []byte, keys [][]byte, bitmap, signature []byte) bool {
	return must(contracts.Read[bool](
		t.Context(), c.Client, contracts.BLSVerifier, c.Verifier, "verify", message, keys, bitmap, signature))
}

func encodeKey(format xita.Format, key xita.PublicKey) []byte {
	if format == xita.FormatCompressed {
		return key[:]
	}
	keyEIP2537 := must(bls.EncodeKeyEIP2537(key))
	return keyEIP2537[:]
}

func checkBitFlips(t *testing.T, n *Net) {
	rapid.Check(t, func(r *rapid.T) {
		c := n.Chains[rapid.IntRange(0, 1).Draw(r, "chain")]
		v := Validator{BLS: bls.GenerateKey(rapid.SliceOfN(rapid.Byte(), 32, 32).Draw(r, "seed"))}
		message := rapid.SliceOfN(rapid.Byte(), 1, 300).Draw(r, "message")
		key, signature := encodeKey(c.Format, v.BLS.PublicKey()), v.Sign(message).EncodeAs(c.Format)
		if !isVerified(t, c, message, [][]byte{key}, []byte{1}, signature) {
			r.Fatal("a valid signature was rejected")
		}
		part := [][]byte{message, key, signature}[rapid.IntRange(0, 2).Draw(r, "part")]
		bit := rapid.IntRange(0, 8*len(part)-1).Draw(r, "bit")
		part[bit/8] ^= 0x80 >> (bit % 8)
		if isVerified(t, c, message, [][]byte{key}, []byte{1}, signature) {
			r.Fatal("an input with a flipped bit was accepted")
		}
	})
}

func checkPointAtInfinity(t *testing.T, n *Net) {
	message := []byte("anything")
	v := n.Validators[0]
	negatedKey := v.BLS.PublicKey()
	negatedKey[0] ^= 0x20
	for _, c := range []*Chain{n.Hub, n.Alpha} {
		key, signature := encodeKey(c.Format, v.BLS.PublicKey()), v.Sign(message).EncodeAs(c.Format)
		infinityKey, infinitySignature := make([]byte, len(key)), make([]byte, len(signature))
		if c.Format == xita.FormatCompressed {
			infinityKey[0], infinitySignature[0] = 0xc0, 0xc0
		}
		// The pairing equation holds in each case.
		requireEqual(t, "key and signature at infinity",
			isVerified(t, c, message, [][]byte{infinityKey}, []byte{1}, infinitySignature), false)
		requireEqual(t, "one key at infinity",
			isVerified(t, c, message, [][]byte{key, infinityKey}, []byte{3}, signature), false)
		requireEqual(t, "keys that sum to infinity",
			isVerified(t, c, message, [][]byte{key, encodeKey(c.Format, negatedKey)}, []byte{3}, infinitySignature),
			false)
	}
}

func checkPublishedVector(t *testing.T, n *Net) {
	var file struct {
		BLSSignature struct {
			MessageASCII, RejectedMessageASCII string
			PublicKey                          xita.PublicKey
			SignerBitmap, SignatureEIP2537     hexutil.Bytes
		}
	}
	requireNoError(t, json.Unmarshal(shareddata.Read(t, "vectors/xita.json"), &file))
	v := file.BLSSignature
	for _, c := range []*Chain{n.Hub, n.Alpha} {
		keys := [][]byte{encodeKey(c.Format, v.PublicKey)}
		signature := must(xita.SignatureFromEIP2537(v.SignatureEIP2537))
		for _, message := range []string{v.MessageASCII, v.RejectedMessageASCII} {
			requireEqual(t, message,
				isVerified(t, c, []byte(message), keys, v.SignerBitmap, signature.EncodeAs(c.Format)),
				message == v.MessageASCII)
		}
	}
}
