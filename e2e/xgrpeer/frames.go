package xgrpeer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p/core/peer"
	blst "github.com/supranational/blst/bindings/go"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protowire"
)

// address is marshalled with its EIP-55 checksum.
type address common.Address

func (a address) MarshalText() ([]byte, error)     { return []byte(common.Address(a).Hex()), nil }
func (a *address) UnmarshalText(text []byte) error { return (*common.Address)(a).UnmarshalText(text) }

type envelope struct {
	Type           string          `json:"type"`
	Vote           *vote           `json:"ilnCheckpointVote,omitempty"`
	Quorum         *Quorum         `json:"ilnCompletedQuorum,omitempty"`
	QuorumRequest  *quorumRequest  `json:"ilnQuorumRequest,omitempty"`
	RouteNotice    *routeNotice    `json:"ilnRouteNotice,omitempty"`
	Membership     *membership     `json:"request,omitempty"`
	MembershipVote *membershipVote `json:"vote,omitempty"`
	Proposal       *proposal       `json:"governanceProposal,omitempty"`
	ProposalVote   *signedPayload  `json:"governanceVote,omitempty"`
}

type signedPayload struct {
	Payload   []byte  `json:"payload"`
	Signer    address `json:"signer"`
	Signature []byte  `json:"signature"`
}

type vote struct {
	Route string `json:"route"`
	signedPayload
	SourceTxHash string `json:"sourceTxHash,omitempty"`
}

type quorumRequest struct {
	Route             string      `json:"route"`
	MessageID         common.Hash `json:"messageId"`
	SourceBlockNumber uint64      `json:"sourceBlockNumber"`
	RouteID           common.Hash `json:"routeId"`
	SourceDomain      uint32      `json:"sourceDomain"`
	DestinationDomain uint32      `json:"destinationDomain"`
	SourceTxHash      string      `json:"sourceTxHash,omitempty"`
}

type routeNotice struct {
	SourceNetwork     string      `json:"sourceNetwork"`
	SourceDomain      uint32      `json:"sourceDomain"`
	DestinationDomain uint32      `json:"destinationDomain"`
	RouteID           common.Hash `json:"routeId"`
	Gateway           address     `json:"gateway"`
}

type membership struct {
	Chain              string `json:"chain"`
	Payload            []byte `json:"payload"`
	CandidateSignature []byte `json:"candidateSignature,omitempty"`
	Forced             bool   `json:"forced,omitempty"`
}

type membershipVote struct {
	Chain string `json:"chain"`
	signedPayload
}

type proposal struct {
	Payload []byte `json:"payload"`
}

func (p *Peer) send(ctx context.Context, e envelope) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return p.Publish(ctx, data)
}

// handleFrame is stricter than an XGR node: a frame that a node would ignore is an error here.
func (p *Peer) handleFrame(ctx context.Context, author peer.ID, data []byte) (kind string, err error) {
	p.workMu.Lock()
	defer p.workMu.Unlock()
	body, size := protowire.ConsumeBytes(bytes.TrimPrefix(data, []byte{0x0a}))
	if size != len(data)-1 || len(body) > 128<<10 {
		return "", errors.New("frame is not a BytesValue of at most 128 KiB")
	}
	var e envelope
	if err := json.Unmarshal(body, &e); err != nil {
		return "", err
	}
	switch {
	case e.Type == "iln_checkpoint_vote" && e.Vote != nil:
		err = p.onVote(ctx, *e.Vote)
	case e.Type == "iln_completed_quorum" && e.Quorum != nil:
		err = p.onQuorum(ctx, author, *e.Quorum)
	case e.Type == "iln_quorum_request" && e.QuorumRequest != nil:
		err = p.onRequest(ctx, *e.QuorumRequest)
	case e.Type == "iln_route_notice" && e.RouteNotice != nil:
		err = p.onNotice(ctx, *e.RouteNotice)
	case e.Type == "request" && e.Membership != nil:
		err = p.onMembership(ctx, *e.Membership)
	case e.Type == "vote" && e.MembershipVote != nil:
		err = p.onMembershipVote(ctx, *e.MembershipVote)
	case e.Type == "governance_proposal" && e.Proposal != nil:
		_, err = p.fetchProposalSet(ctx, e.Proposal.Payload)
	case e.Type == "governance_vote" && e.ProposalVote != nil:
		err = p.onProposalVote(ctx, *e.ProposalVote)
	default:
		err = errors.New("the type is unknown, or lacks its body")
	}
	return e.Type, err
}

func (p *Peer) onVote(ctx context.Context, v vote) error {
	txHash, err := parseTxHash(v.SourceTxHash)
	if err != nil {
		return err
	}
	r, err := p.fetchPayloadRoute(ctx, v.Payload)
	if err != nil {
		return err
	}
	t, err := r.verifyPayload(ctx, v.Payload, txHash)
	if err != nil || v.Route != t.name() {
		return errors.Join(err, errors.New("vote's route does not match its payload"))
	}
	validatorIndex, signature, err := t.set.verifyVote(v.signedPayload)
	if err != nil {
		return err
	}
	return p.addVote(ctx, t, validatorIndex, signature)
}

// onQuorum checks a completed quorum of author, unless author has exceeded its rate limit. An XGR node does not read
// the source chain for this check, so onQuorum ignores IsLookupOnly.
func (p *Peer) onQuorum(ctx context.Context, author peer.ID, q Quorum) error {
	if p.quorumLimiters[author] == nil {
		p.quorumLimiters[author] = rate.NewLimiter(rate.Every(time.Minute/maxQuorumsPerMinute), maxQuorumsPerMinute)
	}
	if !p.quorumLimiters[author].Allow() {
		return nil
	}
	r, err := p.fetchPayloadRoute(ctx, q.Payload)
	if err != nil {
		return err
	}
	r.source.IsLookupOnly = false
	t, err := r.verifyPayload(ctx, q.Payload, common.Hash{})
	if err != nil {
		return err
	}
	signers := new(big.Int).SetBytes(q.SignerBitmap)
	var keys []*blst.P1Affine
	for validatorIndex, key := range t.set.keys {
		if signers.Bit(validatorIndex) == 1 {
			keys = append(keys, key)
		}
	}
	if signers.BitLen() > len(t.set.keys) || len(keys) < t.set.threshold() {
		return errors.New("the bitmap is not a quorum of the set")
	}
	aggregate, err := verifySignature(q.Payload, q.AggregateSignatureCompressed, keys...)
	if err == nil && !reflect.DeepEqual(q, t.buildQuorum(signers, aggregate)) {
		return errors.New("a field differs from the payload, or the signature's forms from each other")
	}
	return err
}

func (p *Peer) onNotice(ctx context.Context, n routeNotice) error {
	r, err := p.fetchRoute(ctx, n.SourceDomain, n.DestinationDomain, n.RouteID)
	if err == nil && (n.SourceNetwork != r.source.Name || n.Gateway != address(r.gateway)) {
		return errors.New("the network or the gateway is not the route's")
	}
	return err
}
