package bls

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	blst "github.com/supranational/blst/bindings/go"
	"pgregory.net/rapid"

	"github.com/trestle/trestle/messages/xita"
)

var getCommitteeKeys = sync.OnceValue(func() (keys []SecretKey) {
	for i := range 19 {
		keys = append(keys, GenerateKey([]byte{byte(i)}))
	}
	return keys
})

func newValidInput(message int, signers ...int) VerifyInput {
	input := VerifyInput{Digest: New().Hash(fmt.Append(nil, message))}
	for _, i := range signers {
		input.Keys = append(input.Keys, getCommitteeKeys()[i].PublicKey())
		input.Signatures = append(input.Signatures, getCommitteeKeys()[i].Sign(input.Digest))
	}
	return input
}

func decodePoint(signature xita.Signature) *blst.P2 {
	var p blst.P2
	p.FromAffine(new(blst.P2Affine).Deserialize(signature))
	return &p
}

func negateSignature(signature xita.Signature) xita.Signature {
	return new(blst.P2).Sub(decodePoint(signature)).Serialize()
}

// newSmallOrderPoint returns a point of G2's curve whose order is coprime to the subgroup's.
func newSmallOrderPoint() *blst.P2 {
	for x := byte(1); ; x++ {
		if p := new(blst.P2Affine).Uncompress([]byte{0x80, 95: x}); p != nil {
			order := common.FromHex(groupOrder)
			slices.Reverse(order)
			return decodePoint(p.Serialize()).Mult(order)
		}
	}
}

// assertFailing verifies inputs as a batch and individually. Exactly those at the indexes in failing must fail.
func assertFailing(t *testing.T, scheme Scheme, inputs []VerifyInput, failing ...int) {
	t.Helper()
	for i, sum := range scheme.Verify(inputs) {
		individual := scheme.Verify(inputs[i : i+1])[0]
		if (sum == nil) != slices.Contains(failing, i) || !bytes.Equal(sum, individual) {
			t.Errorf("input %d: batch result %x, individual result %x", i, sum, individual)
		}
	}
}

func TestBlstAcceptsAggregate(t *testing.T) {
	mixed := newValidInput(7, 0, 1, 2)
	mixed.Signatures[1] = mixed.Signatures[1].Compressed()
	sum := New().Verify([]VerifyInput{mixed})[0]
	var keys []*blst.P1Affine
	for _, key := range mixed.Keys {
		keys = append(keys, new(blst.P1Affine).Uncompress(key[:]))
	}
	if !new(blst.P2Affine).Deserialize(sum).FastAggregateVerify(true, keys, []byte("7"), []byte(cipherSuite)) {
		t.Fatal("blst rejects the sum")
	}
	for _, aggregate := range []xita.Signature{sum, sum.Compressed()} {
		got := New().Verify([]VerifyInput{{mixed.Digest, mixed.Keys, []xita.Signature{aggregate}}})
		if !bytes.Equal(got[0], sum) {
			t.Errorf("Verify returned %x for the aggregate", got[0])
		}
	}
	if got := New().Verify(nil); len(got) != 0 {
		t.Errorf("Verify(nil) returned %x", got)
	}
}

func TestCancellingSignaturesAreRejected(t *testing.T) {
	offset := decodePoint(newValidInput(99, 5).Signatures[0])
	for name, pair := range map[string][2]VerifyInput{
		"same signer set":              {newValidInput(1, 0, 1), newValidInput(2, 0, 1)},
		"same message":                 {newValidInput(1, 0), newValidInput(1, 1)},
		"different message and signer": {newValidInput(1, 0), newValidInput(2, 1)},
		"equal inputs":                 {newValidInput(1, 0), newValidInput(1, 0)},
	} {
		t.Run(name, func(t *testing.T) {
			a, b := pair[0], pair[1]
			a.Signatures[0] = decodePoint(a.Signatures[0]).Add(offset).Serialize()
			b.Signatures[0] = decodePoint(b.Signatures[0]).Sub(offset).Serialize()
			assertFailing(t, New(), []VerifyInput{a, b}, 0, 1)
			assertFailing(t, New(), []VerifyInput{newValidInput(3, 0, 1), a, b, newValidInput(4, 0, 1)}, 1, 2)
		})
	}
	a, b := newValidInput(1, 0), newValidInput(2, 0)
	a.Signatures, b.Signatures = b.Signatures, a.Signatures
	assertFailing(t, New(), []VerifyInput{a, b}, 0, 1)
}

func TestInvalidInputsAreRejected(t *testing.T) {
	negateKey := func(key xita.PublicKey) xita.PublicKey { key[0] ^= 0x20; return key }
	infinity := xita.Signature{0x40, 191: 0}
	var keyOutsideG1 xita.PublicKey
	for x := byte(1); new(blst.P1Affine).Uncompress(keyOutsideG1[:]) == nil; x++ {
		keyOutsideG1 = xita.PublicKey{0x80, 47: x}
	}
	for name, corrupt := range map[string]func(*VerifyInput){
		"no keys":             func(input *VerifyInput) { input.Keys = nil },
		"no signatures":       func(input *VerifyInput) { input.Signatures = nil },
		"zero input":          func(input *VerifyInput) { *input = VerifyInput{} },
		"missing signature":   func(input *VerifyInput) { input.Signatures = input.Signatures[:1] },
		"duplicate signature": func(input *VerifyInput) { input.Signatures[1] = input.Signatures[0] },
		"no digest":           func(input *VerifyInput) { input.Digest = Digest{} },
		"infinite key":        func(input *VerifyInput) { input.Keys = append(input.Keys, xita.PublicKey{0xc0}) },
		"infinite signature":  func(input *VerifyInput) { input.Signatures = append(input.Signatures, infinity) },
		"infinite compressed signature": func(input *VerifyInput) {
			input.Signatures = append(input.Signatures, infinity.Compressed())
		},
		"zero signature": func(input *VerifyInput) {
			input.Signatures = append(input.Signatures, make([]byte, 192))
		},
		"empty signature":     func(input *VerifyInput) { input.Signatures = append(input.Signatures, nil) },
		"infinite sum":        func(input *VerifyInput) { input.Signatures[1] = negateSignature(input.Signatures[0]) },
		"infinite summed key": func(input *VerifyInput) { input.Keys[1] = negateKey(input.Keys[0]) },
		"both sums infinite": func(input *VerifyInput) {
			input.Keys[1], input.Signatures[1] = negateKey(input.Keys[0]), negateSignature(input.Signatures[0])
		},
		"cancelling keys outside G1": func(input *VerifyInput) {
			input.Keys = append(input.Keys, keyOutsideG1, negateKey(keyOutsideG1))
		},
		"sum outside G2": func(input *VerifyInput) {
			input.Signatures[0] = decodePoint(input.Signatures[0]).Add(newSmallOrderPoint()).Serialize()
		},
		"off the curve":      func(input *VerifyInput) { input.Signatures[0][191] ^= 1 },
		"truncated":          func(input *VerifyInput) { input.Signatures[0] = input.Signatures[0][:191] },
		"x without its flag": func(input *VerifyInput) { input.Signatures[0] = input.Signatures[0][:96] },
		"compressed with trailing bytes": func(input *VerifyInput) {
			input.Signatures[0] = append(input.Signatures[0].Compressed(), make([]byte, 96)...)
		},
	} {
		t.Run(name, func(t *testing.T) {
			invalidInput := newValidInput(1, 0, 1)
			corrupt(&invalidInput)
			assertFailing(t, New(), []VerifyInput{newValidInput(2, 0, 1), invalidInput, newValidInput(3, 0, 1)}, 1)
		})
	}
	for _, key := range []xita.PublicKey{{}, {0xc0}, keyOutsideG1} {
		if _, err := EncodeKeyEIP2537(key); err == nil {
			t.Errorf("encoded %s", key)
		}
	}
}

// The pairing would most likely reject these sums as well, so the checks before it are tested separately.
func TestSumsAreCheckedBeforePairing(t *testing.T) {
	input := newValidInput(1, 0)
	if sumSignatures([]xita.Signature{input.Signatures[0], newSmallOrderPoint().Serialize()}) != nil {
		t.Error("a sum outside the subgroup passed")
	}
	if sumSignatures([]xita.Signature{input.Signatures[0], negateSignature(input.Signatures[0])}) != nil {
		t.Error("an infinite sum passed")
	}
	negatedKey := input.Keys[0]
	negatedKey[0] ^= 0x20
	if New().(*scheme).sumKeys([]xita.PublicKey{input.Keys[0], negatedKey}) != nil {
		t.Error("an infinite key passed")
	}
}

func TestBatchFindsEveryInvalidInput(t *testing.T) {
	var validInputs []VerifyInput
	for message := range 3 {
		for _, signers := range [][]int{{0}, {1}, {0, 1}} {
			validInputs = append(validInputs, newValidInput(message, signers...))
		}
	}
	scheme := New()
	rapid.Check(t, func(t *rapid.T) {
		var inputs []VerifyInput
		var isValid []bool
		for range rapid.IntRange(1, 9).Draw(t, "input count") {
			i := rapid.IntRange(0, len(validInputs)-1).Draw(t, "input index")
			j := (i + max(0, rapid.IntRange(-8, 4).Draw(t, "signature index offset"))) % len(validInputs)
			inputs = append(inputs, VerifyInput{validInputs[i].Digest, validInputs[i].Keys, validInputs[j].Signatures})
			isValid = append(isValid, i == j)
		}
		for i, sum := range scheme.Verify(inputs) {
			if (sum != nil) != isValid[i] {
				t.Fatalf("input %d returned %x", i, sum)
			}
		}
	})
}

func TestConcurrentLargeBatches(t *testing.T) {
	var inputs []VerifyInput
	for message := range 70 {
		inputs = append(inputs, newValidInput(message, 0, 1+message/60*(message%10)))
	}
	inputs[41].Digest, inputs[66].Digest = inputs[0].Digest, inputs[0].Digest
	scheme := New()
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() { assertFailing(t, scheme, inputs, 41, 66) })
	}
	callers.Wait()
}

func FuzzVerify(f *testing.F) {
	scheme, valid := New(), newValidInput(1, 0)
	f.Add([]byte(valid.Signatures[0]))
	f.Add([]byte(valid.Signatures[0].Compressed()))
	f.Fuzz(func(t *testing.T, signature []byte) {
		sum := scheme.Verify([]VerifyInput{{valid.Digest, valid.Keys, []xita.Signature{signature}}})[0]
		isValid := bytes.Equal(signature, valid.Signatures[0]) ||
			bytes.Equal(signature, valid.Signatures[0].Compressed())
		if (sum != nil) != isValid {
			t.Fatalf("got %x", sum)
		}
	})
}

// BenchmarkAttestation hashes, signs and verifies a quorum of 13 for each message. A unit is one plain blst
// verification, timed between the rounds.
func BenchmarkAttestation(b *testing.B) {
	for _, c := range []struct {
		name                                       string
		messageCount, signerSetCount, invalidCount int
		isCompressed                               bool
	}{
		{"single", 1, 1, 0, false},
		{"64 of one set", 64, 1, 0, false},
		{"64 of 7 sets", 64, 7, 0, false},
		{"64 compressed", 64, 1, 0, true},
		{"64 with one invalid", 64, 1, 1, false},
		{"64 all invalid", 64, 1, 64, false},
	} {
		b.Run(c.name, func(b *testing.B) {
			allSigners := []int{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18}
			inputs := make([]VerifyInput, c.messageCount)
			for i := range inputs {
				inputs[i] = newValidInput(i, allSigners[i%c.signerSetCount:][:13]...)
				if i < c.invalidCount {
					inputs[i].Signatures[3] = inputs[i].Signatures[4]
				}
				for j := 0; c.isCompressed && j < 13; j++ {
					inputs[i].Signatures[j] = inputs[i].Signatures[j].Compressed()
				}
			}
			scheme, key, baselineInput := New(), getCommitteeKeys()[0], newValidInput(0, 0)
			public, signature := decodeKey(key.PublicKey()), decodePoint(baselineInput.Signatures[0]).ToAffine()
			var workTime, baselineTime time.Duration
			for b.Loop() {
				start := time.Now()
				for i := range inputs {
					key.Sign(scheme.Hash(fmt.Append(nil, i)))
				}
				if (scheme.Verify(inputs)[0] == nil) != (c.invalidCount > 0) {
					b.Fatal("unexpected verification result")
				}
				workTime += time.Since(start)
				b.StopTimer()
				start = time.Now()
				for range inputs {
					if blst.CoreVerifyPkInG1(public, signature, true, []byte("0"), []byte(cipherSuite)) != 0 {
						b.Fatal("the baseline signature does not verify")
					}
				}
				baselineTime += time.Since(start)
				b.StartTimer()
			}
			b.ReportMetric(float64(workTime)/float64(baselineTime), "units/message")
		})
	}
}
