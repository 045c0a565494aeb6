package history

import (
	"errors"
	"fmt"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages/xita"
)

// Signature is the JSON view of one use of the validator's BLS key.
type Signature struct {
	// Time is null, or estimated, for a signature made before the history was recorded.
	Time            *time.Time `json:"time"`
	IsTimeEstimated bool       `json:"timeEstimated,omitempty"`
	// Kind is transfer, membership, fee or possession-proof.
	Kind string `json:"kind"`
	// PayloadID is the Keccak-256 hash of the signed bytes.
	PayloadID common.Hash `json:"payloadId"`
	SetID     uint64      `json:"setId,omitempty"`
	// Description is a human-readable summary of what was signed.
	Description string `json:"description"`

	// The remaining fields are set only for a transfer. Providers lists the providers that supplied its evidence.
	MessageID common.Hash     `json:"messageId,omitzero"`
	TxHash    common.Hash     `json:"txHash,omitzero"`
	Route     xita.RouteKey   `json:"route,omitzero"`
	Token     *common.Address `json:"token,omitempty"`
	Amount    *xita.Wei       `json:"amount,omitempty"`
	Recipient *xita.Recipient `json:"recipient,omitempty"`
	Providers []string        `json:"providers"`
}

// SignaturePage is one page of signatures.
type SignaturePage struct {
	Signatures []Signature `json:"signatures"`
	// NextCursor is empty on the last page.
	NextCursor string `json:"nextCursor,omitempty"`
}

// ListSignatures returns one page of the signatures made from since up to until, oldest first. A zero time is no
// limit.
func (r Reader) ListSignatures(since, until time.Time, request PageRequest) (SignaturePage, error) {
	var bounds selection
	if err := bounds.setTimes(Filter{Since: since, Until: until}); err != nil {
		return SignaturePage{}, err
	}
	limit, err := resolveLimit(request.Limit)
	if err != nil {
		return SignaturePage{}, err
	}
	var last store.Position
	if request.Cursor != "" {
		if err := decodeCursor(request.Cursor, cursorSignatures, last[:]); err != nil {
			return SignaturePage{}, err
		}
		bounds.skipThrough(last)
	}
	q, page := r.newQuery(), SignaturePage{Signatures: []Signature{}}
	err = r.Store.VisitSignatures(bounds.From, func(signature store.Signature) bool {
		if !bounds.Contains(signature.Position()) {
			return false
		}
		if len(page.Signatures) == limit {
			page.NextCursor = encodeCursor(cursorSignatures, last[:])
			return false
		}
		page.Signatures, last = append(page.Signatures, q.describeSignature(signature)), signature.Position()
		return true
	})
	return page, errors.Join(err, q.err)
}

func (q *query) describeSignature(stored store.Signature) Signature {
	s := Signature{
		IsTimeEstimated: stored.IsTimeEstimated, Kind: stored.Kind.String(), PayloadID: stored.PayloadID,
		SetID: stored.SetID, MessageID: stored.MessageID, Route: stored.Route,
		Providers: view.EmptyIfNil(stored.Providers),
	}
	if stored.UnixMilli != 0 {
		s.Time = new(view.NewTime(stored.UnixMilli))
	}
	switch change, fee := stored.Membership, stored.Fee; {
	case stored.Kind == store.SignedTransfer:
		q.addTransferDetails(&s)
	case change != nil && change.Action == xita.ActionAdd:
		s.Description = fmt.Sprintf("add %s on %s", change.Validator, q.getNetworkName(change.DestinationDomain))
	case change != nil:
		s.Description = fmt.Sprintf("remove %s on %s", change.Validator, q.getNetworkName(change.DestinationDomain))
	case fee != nil:
		s.Description = fmt.Sprintf("a fee of %s wei on %s", fee.Fee, q.getNetworkName(fee.SourceDomain))
	default:
		s.Description = "the proof of possession of this key"
	}
	return s
}

func (q *query) addTransferDetails(s *Signature) {
	entry, _, err := q.Store.LoadHistoryEntry(s.Route, s.MessageID) // A missing entry is zero.
	q.recordError(err)
	name := q.loadRouteName(s.Route)
	record := view.NewRecord(&entry, name.Token)
	s.TxHash, s.Token, s.Amount, s.Recipient = entry.TxHash, name.Address, record.Amount, record.Recipient
	s.Description = name.Label
	if record.Amount != nil {
		s.Description = fmt.Sprintf("%s → %s %s", name.Source, name.Destination, record.FormatAmount())
	}
}
