package messages

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// InboundFrames carries frames from a peer or a relayer.
//
// SECURITY: the frames are untrusted, and no BLS signature has been verified.
type InboundFrames struct {
	Frames []xita.Frame
	// Via is the connected peer whose rate limit the frames count against: their author if IsDirect, otherwise the peer
	// that relayed them.
	Via string
	// IsDirect says that the author is a connected peer.
	IsDirect bool
	// Sender is the member whose secp256k1 signature authenticates the frames. It is zero for a non-member, and for
	// XITA frames.
	Sender common.Address
}

// Origin returns the rate limit key of the frames. Relayed frames have a separate key, so that a third party cannot
// exhaust an honest peer's limit.
func (f InboundFrames) Origin() string {
	if f.IsDirect {
		return f.Via
	}
	return f.Via + "/relayed"
}

// Publish passes frames to the gossip actor. A vote must be durable first.
type Publish struct{ Frames []xita.Frame }

// ValidatorSetObserved reports a network's validator set, each time that it is polled or changes.
type ValidatorSetObserved struct {
	Network string
	Set     ValidatorSet
}

// RoutesVerified sends the gossip actor all routes of a source that it may announce.
type RoutesVerified struct {
	Network string
	Routes  []Route
}

// GossipSummary is the gossip actor's state.
type GossipSummary struct {
	Queued    int    `json:"queued"`
	Published uint64 `json:"published"`
	LastError string `json:"trouble,omitempty"`
}

func (s GossipSummary) String() string {
	return formatSummary(s.LastError, "%d published, %d queued", s.Published, s.Queued)
}
