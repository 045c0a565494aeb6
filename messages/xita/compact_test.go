package xita

import (
	"slices"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

var committeeID = common.Hash{0xc0}

func newVotes(signer common.Address, count int) []Vote {
	votes := make([]Vote, count)
	for i := range votes {
		votes[i] = Vote{Message: sampleMessage, Signer: signer, Signature: sampleSignature}
		votes[i].Message.SourceBlock += uint64(i)
	}
	return votes
}

func TestCompactFrameBytes(t *testing.T) {
	key, sender := newValidatorKey(1)
	body := slices.Concat(sender[:], sampleMessage.Encode()[22:], sampleSignature)
	signature := must(crypto.Sign(crypto.Keccak256([]byte("TRESTLE_VOTES_V1"), committeeID[:], body), key))
	assertEqual(t, must(EncodeCompact(committeeID, key, newVotes(sender, 1))), append(body, signature...))
}

func TestFullCompactFrame(t *testing.T) {
	key, sender := newValidatorKey(1)
	votes := newVotes(sender, MaxCompactVotes)
	frame := must(EncodeCompact(committeeID, key, votes))
	assertEqual(t, must(DecodeCompact(committeeID, frame)), votes)
	assertEqual(t, len(frame) <= MaxFrame, true)
	_, err := DecodeCompact(committeeID, append(frame, make([]byte, compactVoteSize)...))
	assertEqual(t, err, ErrTooLarge)
}

func TestEncodeCompactRejectsInvalidVotes(t *testing.T) {
	key, sender := newValidatorKey(1)
	for name, votes := range map[string][]Vote{
		"no votes":               nil,
		"too many votes":         newVotes(sender, MaxCompactVotes+1),
		"another signer's vote":  newVotes(sampleSigner, 1),
		"a compressed signature": {{Message: sampleMessage, Signer: sender, Signature: sampleSignature.Compressed()}},
	} {
		if _, err := EncodeCompact(committeeID, key, votes); err == nil {
			t.Errorf("encoded %s", name)
		}
	}
}

func TestCompactFrameCannotBeAltered(t *testing.T) {
	key, sender := newValidatorKey(1)
	frame := must(EncodeCompact(committeeID, key, newVotes(sender, 1)))
	if _, err := DecodeCompact(common.Hash{0xc1}, frame); err == nil {
		t.Error("accepted by another committee")
	}
	for i := range frame {
		altered := slices.Clone(frame)
		altered[i] ^= 1
		if _, err := DecodeCompact(committeeID, altered); err == nil {
			t.Errorf("accepted with byte %d changed", i)
		}
		if _, err := DecodeCompact(committeeID, frame[:i]); err == nil {
			t.Errorf("accepted the first %d bytes", i)
		}
	}
	zeroVotes := []Vote{{Signer: sender, Signature: sampleSignature}}
	invalid := must(EncodeCompact(committeeID, key, zeroVotes))
	if _, err := DecodeCompact(committeeID, invalid); err == nil {
		t.Error("accepted a signed frame with an invalid payload")
	}
}

// FuzzCompact also signs its input, to pass the signature check.
func FuzzCompact(f *testing.F) {
	key, sender := newValidatorKey(1)
	f.Add(append(sampleMessage.Encode()[22:], sampleSignature...))
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodeCompact(committeeID, data)
		frame := slices.Concat(sender[:], data)
		frame = append(frame, must(crypto.Sign(hashCompactFrame(committeeID, frame), key))...)
		if votes, err := DecodeCompact(committeeID, frame); err == nil {
			assertEqual(t, must(EncodeCompact(committeeID, key, votes)), frame)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	key, sender := newValidatorKey(1)
	b.Run("compact frame of 64", func(b *testing.B) {
		frame := must(EncodeCompact(committeeID, key, newVotes(sender, 64)))
		for b.Loop() {
			must(DecodeCompact(committeeID, frame))
		}
	})
	b.Run("XITA vote", func(b *testing.B) {
		frame := EncodeFrame(newVotes(sender, 1)[0])
		for b.Loop() {
			must(DecodeFrame(frame))
		}
	})
}
