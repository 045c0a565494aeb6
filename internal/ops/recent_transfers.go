package ops

import (
	"maps"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// maxRecentTransfers bounds the transfers in a Status.
const maxRecentTransfers = 20

// Transfer is the timeline of one transfer.
type Transfer struct {
	MessageID   common.Hash   `json:"messageId"`
	Route       xita.RouteKey `json:"route"`
	Source      string        `json:"source"`
	Destination string        `json:"destination"`
	Stage       explain.Stage `json:"stage"`
	// Stages holds the time of each step that was reached. A stale attestation does not count.
	Stages    map[messages.Stage]time.Time `json:"stages"`
	Providers []string                     `json:"operators,omitempty"`
	Signers   []common.Address             `json:"signers,omitempty"`
}

// listRecentTransfers returns the newest transfers of the history, newest first. The list is never nil.
func listRecentTransfers(reader history.Reader) ([]Transfer, error) {
	filter, request := history.Filter{IsNewestFirst: true}, history.PageRequest{Limit: maxRecentTransfers}
	page, err := reader.ListTransfers(filter, request)
	transfers := make([]Transfer, len(page.Transfers))
	for i, record := range page.Transfers {
		transfers[i] = newTransfer(record)
	}
	return transfers, err
}

func newTransfer(record history.Transfer) Transfer {
	t := Transfer{
		MessageID: record.MessageID, Route: record.Route, Source: record.Source, Destination: record.Destination,
		Stage: record.Stage, Providers: record.Providers,
		Stages: map[messages.Stage]time.Time{
			messages.StageFinal: record.Times.Seen, messages.StageVerified: record.Times.Verified,
			messages.StageSigned: record.Times.Signed, messages.StageDelivered: record.Times.Delivered,
		},
	}
	if count := len(record.Attestations); count > 0 && record.Stage != explain.Stale {
		newest := record.Attestations[count-1]
		t.Stages[messages.StageAttested], t.Signers = newest.Time, newest.Signers
	}
	maps.DeleteFunc(t.Stages, func(_ messages.Stage, at time.Time) bool { return at.IsZero() })
	return t
}
