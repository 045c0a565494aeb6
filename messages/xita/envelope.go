package xita

import (
	"encoding/json"
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	// MaxEnvelope is the size of the largest JSON envelope.
	MaxEnvelope = 128 << 10
	// MaxFrame is the size of that envelope in its wrapper.
	MaxFrame = MaxEnvelope + 4
)

var (
	// ErrSkipped marks input that is valid but not for Trestle: a frame of an unknown or retired type, and anything of
	// the ECDSA scheme.
	ErrSkipped = errors.New("not part of the Direct-BLS protocol")
	// ErrTooLarge marks a frame beyond its size limit.
	ErrTooLarge = errors.New("the frame is too large")
)

// envelope holds a type and the one body that goes with it.
type envelope struct {
	Type              string                 `json:"type"`
	Vote              *voteBody              `json:"ilnCheckpointVote,omitempty"`
	CompletedQuorum   *AttestationDocument   `json:"ilnCompletedQuorum,omitempty"`
	QuorumRequest     *quorumRequestBody     `json:"ilnQuorumRequest,omitempty"`
	RouteNotice       *routeNoticeBody       `json:"ilnRouteNotice,omitempty"`
	MembershipRequest *membershipRequestBody `json:"request,omitempty"`
	MembershipVote    *membershipVoteBody    `json:"vote,omitempty"`
	FeeProposal       *feeProposalBody       `json:"governanceProposal,omitempty"`
	FeeVote           *feeVoteBody           `json:"governanceVote,omitempty"`
}

// EncodeFrame returns a frame as pubsub carries it: its envelope in a protobuf BytesValue.
func EncodeFrame(f Frame) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, 1, protowire.BytesType), MarshalEnvelope(f))
}

// DecodeFrame reads what EncodeFrame writes.
func DecodeFrame(data []byte) (Frame, error) {
	if len(data) > MaxFrame {
		return nil, ErrTooLarge
	}
	var wrapper wrapperspb.BytesValue
	if err := proto.Unmarshal(data, &wrapper); err != nil {
		return nil, fmt.Errorf("the frame is not a BytesValue: %w", err)
	}
	return UnmarshalEnvelope(wrapper.GetValue())
}

// MarshalEnvelope returns the JSON of one of this package's frames. Single signatures may be in either form, and are
// written compressed.
func MarshalEnvelope(frame Frame) []byte {
	e := envelope{Type: frame.FrameType()}
	switch f := frame.(type) {
	case Vote:
		e.Vote = &voteBody{
			f.Message.Route.String(), newSignedPayload(f.Message.Encode(), f.Signer, f.Signature),
			txHashHint(f.SourceTx),
		}
	case CompletedQuorum:
		e.CompletedQuorum = new(f.Document(f.Destination))
	case QuorumRequest:
		e.QuorumRequest = &quorumRequestBody{
			f.Route.String(), f.MessageID, f.SourceBlock, f.Route.ID, f.Route.Source, f.Route.Destination,
			txHashHint(f.SourceTx),
		}
	case RouteNotice:
		e.RouteNotice = &routeNoticeBody{
			f.Network, f.Route.Source, f.Route.Destination, f.Route.ID, ChecksumAddress(f.Gateway),
		}
	case MembershipRequest:
		e.MembershipRequest = &membershipRequestBody{
			f.Chain, f.Change.Encode(), f.CandidateSignature.Compressed(), f.Forced,
		}
	case MembershipVote:
		e.MembershipVote = &membershipVoteBody{f.Chain, newSignedPayload(f.Change.Encode(), f.Signer, f.Signature)}
	case FeeProposal:
		e.FeeProposal = &feeProposalBody{f.Fee.Encode()}
	case FeeVote:
		e.FeeVote = &feeVoteBody{newSignedPayload(f.Fee.Encode(), f.Signer, f.Signature)}
	default:
		panic(fmt.Sprintf("xita: %T is not a frame of the protocol", frame))
	}
	data, _ := json.Marshal(e) // no field's encoder can fail
	return data
}

// UnmarshalEnvelope reads and validates a frame. Unknown members are ignored.
func UnmarshalEnvelope(data []byte) (Frame, error) {
	if len(data) > MaxEnvelope {
		return nil, ErrTooLarge
	}
	// The type is read first, since an unknown one may use the known member names with other value types.
	var header struct {
		Type string `json:"type"`
	}
	if err := json.Unmarshal(data, &header); err != nil {
		return nil, fmt.Errorf("the frame is not a JSON envelope: %w", err)
	}
	var e envelope
	switch header.Type {
	case TypeVote:
		return decodeBody(data, &e, &e.Vote)
	case TypeCompletedQuorum:
		return decodeBody(data, &e, &e.CompletedQuorum)
	case TypeQuorumRequest:
		return decodeBody(data, &e, &e.QuorumRequest)
	case TypeRouteNotice:
		return decodeBody(data, &e, &e.RouteNotice)
	case TypeMembershipRequest:
		return decodeBody(data, &e, &e.MembershipRequest)
	case TypeMembershipVote:
		return decodeBody(data, &e, &e.MembershipVote)
	case TypeFeeProposal:
		return decodeBody(data, &e, &e.FeeProposal)
	case TypeFeeVote:
		return decodeBody(data, &e, &e.FeeVote)
	}
	return nil, ErrSkipped
}

// decodeBody fills e from data and returns the frame in body, which is one of e's fields.
func decodeBody[B interface{ toFrame() (Frame, error) }](data []byte, e *envelope, body **B) (Frame, error) {
	if err := json.Unmarshal(data, e); err != nil {
		return nil, fmt.Errorf("a member of the frame is malformed: %w", err)
	}
	if *body == nil {
		return nil, fmt.Errorf("the %s frame has no body", e.Type)
	}
	frame, err := (**body).toFrame()
	if err != nil {
		return nil, fmt.Errorf("%s frame: %w", e.Type, err)
	}
	return frame, nil
}
