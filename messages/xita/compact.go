package xita

import (
	"bytes"
	"crypto/ecdsa"
	"errors"
	"fmt"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
)

const (
	// CompactTopic is the gossipsub topic of compact frames, Trestle's own addition to the protocol.
	CompactTopic = "/trestle/votes/1"
	// MaxCompactVotes is the maximum number of votes in one compact frame.
	MaxCompactVotes = 256

	compactDomain   = "TRESTLE_VOTES_V1"
	compactVoteSize = directMessageSize - len(directMessageTag) + UncompressedSize
	compactOverhead = common.AddressLength + crypto.SignatureLength
)

// EncodeCompact packs votes of key's owner, with uncompressed signatures, and signs them for one committee:
//
//	sender ‖ (payload without its tag ‖ BLS signature)… ‖ secp256k1 signature
func EncodeCompact(committeeID common.Hash, key *ecdsa.PrivateKey, votes []Vote) ([]byte, error) {
	if len(votes) == 0 || len(votes) > MaxCompactVotes {
		return nil, fmt.Errorf("a compact frame holds 1 to %d votes, not %d", MaxCompactVotes, len(votes))
	}
	sender := crypto.PubkeyToAddress(key.PublicKey)
	w := make(writer, 0, compactOverhead+len(votes)*compactVoteSize).bytes(sender[:])
	for _, v := range votes {
		if v.Signer != sender || len(v.Signature) != UncompressedSize {
			return nil, fmt.Errorf("a compact frame of %s holds only its own votes, uncompressed", sender)
		}
		w = v.Message.write(w).bytes(v.Signature)
	}
	signature, err := crypto.Sign(hashCompactFrame(committeeID, w), key)
	if err != nil {
		return nil, fmt.Errorf("sign a compact frame: %w", err)
	}
	return w.bytes(signature), nil
}

// PeekCompact returns the sender that frame names and its number of votes, so that a receiver can drop it before the
// cost of DecodeCompact.
//
// SECURITY: sender is not authenticated.
func PeekCompact(frame []byte) (sender common.Address, voteCount int, err error) {
	size := len(frame) - compactOverhead
	if size > MaxCompactVotes*compactVoteSize {
		return sender, 0, ErrTooLarge
	}
	if size <= 0 || size%compactVoteSize != 0 {
		return sender, 0, fmt.Errorf("invalid compact frame size: %d bytes", len(frame))
	}
	return common.Address(frame), size / compactVoteSize, nil
}

// DecodeCompact returns the votes of a frame that its sender signed for committeeID.
//
// SECURITY: that authenticates the sender. The BLS signatures are not verified.
func DecodeCompact(committeeID common.Hash, frame []byte) ([]Vote, error) {
	sender, count, err := PeekCompact(frame)
	if err != nil {
		return nil, err
	}
	signed, signature := frame[:len(frame)-crypto.SignatureLength], frame[len(frame)-crypto.SignatureLength:]
	key, err := crypto.SigToPub(hashCompactFrame(committeeID, signed), signature)
	if err != nil || crypto.PubkeyToAddress(*key) != sender {
		return nil, errors.New("the compact frame is not signed by its sender for this committee")
	}
	r := reader(signed[common.AddressLength:])
	votes := make([]Vote, count)
	for i := range votes {
		// The signature is copied so that a long-lived vote does not keep the whole frame in memory.
		votes[i] = Vote{
			Message: r.readDirectMessage(), Signer: sender, Signature: bytes.Clone(r.readBytes(UncompressedSize)),
		}
		if err := votes[i].Message.Validate(); err != nil {
			return nil, err
		}
	}
	return votes, nil
}

func hashCompactFrame(committeeID common.Hash, signed []byte) []byte {
	return crypto.Keccak256([]byte(compactDomain), committeeID[:], signed)
}
