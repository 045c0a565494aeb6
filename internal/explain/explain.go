// Package explain reports the stage of a transfer, its cause and the remedy. It reads the worker and the chains, and
// modifies neither.
package explain

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/view"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// MaxTransfers is the maximum number of transfers explained per transaction.
	MaxTransfers = 16
	// readTimeout bounds each chain read, so that an unresponsive chain leaves time to report on the others.
	readTimeout = 5 * time.Second
)

// Explanation describes one transfer. Fields that are not known are zero.
type Explanation struct {
	Stage   Stage    `json:"stage"`
	Summary string   `json:"summary"`
	Details []string `json:"details"`
	Advice  string   `json:"advice"`

	MessageID   common.Hash   `json:"messageId,omitzero"`
	TxHash      common.Hash   `json:"txHash,omitzero"`
	Route       xita.RouteKey `json:"route,omitzero"`
	Source      string        `json:"source,omitempty"`
	Destination string        `json:"destination,omitempty"`
	Block       uint64        `json:"block,omitempty"`
	// Record is nil if the transfer is not in the history.
	*view.Record
	// Others are the remaining transfers of the same transaction.
	Others []Explanation `json:"others,omitempty"`
	// UnlistedCount is the number of the transaction's transfers beyond MaxTransfers.
	UnlistedCount int `json:"-"`
}

func (e *Explanation) addDetail(format string, args ...any) {
	e.Details = append(e.Details, fmt.Sprintf(format, args...))
}

func (e *Explanation) setText(summary, advice string) { e.Summary, e.Advice = summary, advice }

// noActionAdvice is the advice when no action is needed.
const noActionAdvice = "Nothing."

func (e *Explanation) appendAdvice(advice string) {
	if e.Advice != noActionAdvice {
		advice = e.Advice + " " + advice
	}
	e.Advice = advice
}

var hashPattern = regexp.MustCompile(`(?i)\b(0x)?[0-9a-f]{64}\b`)

// ParseID extracts the single transaction hash or message ID from text, which may be quoted or an explorer's URL.
func ParseID(text string) (common.Hash, error) {
	found := hashPattern.FindAllString(text, 2)
	if len(found) != 1 {
		return common.Hash{},
			errors.New("specify one transaction hash or message ID: 64 hex digits, with or without 0x")
	}
	id := common.HexToHash(found[0])
	if id == (common.Hash{}) {
		return id, errors.New("no transaction hash or message ID is all zeros")
	}
	return id, nil
}

// Explain describes the transfers that id, a transaction hash or a message ID, refers to. The result is the first
// undelivered one, with the rest in Others. An unreadable chain is reported in the Explanation; only a failure of the
// worker itself is returned as an error.
func Explain(ctx context.Context, w *worker.Worker, id common.Hash) (Explanation, error) {
	s := &search{worker: w, id: id, searchedEndpoints: map[string][]string{}}
	if err := s.run(ctx); err != nil {
		return Explanation{}, err
	}
	if len(s.found) == 0 {
		return s.explainNotFound(ctx), nil
	}
	explanations := make([]Explanation, min(len(s.found), MaxTransfers))
	errs := make([]error, len(explanations))
	var group sync.WaitGroup
	for i := range explanations {
		group.Go(func() { explanations[i], errs[i] = explainTransfer(ctx, w, s.found[i]) })
	}
	group.Wait()
	if err := errors.Join(errs...); err != nil {
		return Explanation{}, fmt.Errorf("the worker did not answer; see `trestle status`: %w", err)
	}

	primary := SelectPrimary(explanations)
	primary.UnlistedCount = len(s.found) - len(explanations)
	if primary.UnlistedCount > 0 {
		primary.addDetail("It holds %d more, past the limit of %d: ask for those by message ID.", primary.UnlistedCount,
			MaxTransfers)
	}
	return primary, nil
}

// SelectPrimary returns the first undelivered one of explanations, or else the first, with the rest in Others.
// explanations must not be empty, and is modified.
func SelectPrimary(explanations []Explanation) Explanation {
	first := max(0, slices.IndexFunc(explanations, func(e Explanation) bool { return e.Stage != Delivered }))
	primary := explanations[first]
	primary.Others = slices.Delete(explanations, first, first+1)
	for _, other := range primary.Others {
		primary.addDetail("The same transaction holds message %s: %s.", other.MessageID, other.Stage)
	}
	return primary
}
