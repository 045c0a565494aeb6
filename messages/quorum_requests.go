package messages

import (
	"errors"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// The errors of a quorum request, in the wording that XITA clients expect.
var (
	ErrHintQueueFull    = errors.New("ILN discovery hint queue full")
	ErrRequestQueueFull = errors.New("ILN request queue full; retry later")
	ErrRequestConflict  = errors.New("ILN request exists with a different source block or invalid content")
)

// RequestQuorum is a client's hint that a transfer exists. The reply is sent as soon as the request has a
// lease: a time-limited entry in the requests actor's table.
//
// SECURITY: both fields are untrusted.
type RequestQuorum struct {
	Returns[Done]
	Candidate Candidate
	// TxHashHint has the meaning of Observation.TxHashHint.
	TxHashHint common.Hash
}

// GetRequestStatus requests the state of the quorum request for one message.
type GetRequestStatus struct {
	Returns[RequestStatus]
	Route     xita.RouteKey
	MessageID common.Hash
}

// RequestStatus is the reply to GetRequestStatus.
type RequestStatus struct {
	Found     bool
	IsExpired bool
	Block     uint64
	// Reason is why the last attempt failed, at the time Updated.
	Reason  Reason
	Updated time.Time
}

// RequestsSummary is the requests actor's state.
type RequestsSummary struct {
	Leases int `json:"leases"`
	Routes int `json:"routes"`
}

func (s RequestsSummary) String() string {
	return formatSummary("", "%d leases on %d routes", s.Leases, s.Routes)
}
