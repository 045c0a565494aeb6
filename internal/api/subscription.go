package api

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"golang.org/x/time/rate"

	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// oldestCursor starts a subscription at the oldest archived attestation.
	oldestCursor = "oldest"
	// eventsPerPage is how many attestations a subscription loads at once, which bounds the memory of a slow
	// subscriber.
	eventsPerPage = 32
	// replayEventsPerSecond bounds all subscriptions together until each has caught up.
	replayEventsPerSecond = 5000
)

// subscribeOptions is the second parameter of trestle_subscribe.
type subscribeOptions struct {
	// Cursor is that of the last event received, or oldestCursor. Without it only new attestations are sent.
	Cursor string `json:"cursor,omitempty"`
}

// AttestationEvent is one notification of the subscription.
type AttestationEvent struct {
	Cursor      string                   `json:"cursor"`
	Attestation xita.AttestationDocument `json:"attestation"`
	// Transfer is the state at the time of the notification, so its stage shows whether the attestation is still
	// usable.
	Transfer Transfer `json:"transfer"`
}

// attestationFeed reads the sequence of attestations for subscribers. It buffers nothing: each subscriber has a cursor.
type attestationFeed struct {
	newReader     func() history.Reader
	replayLimiter *rate.Limiter
}

func newAttestationFeed(newReader func() history.Reader) attestationFeed {
	return attestationFeed{newReader, rate.NewLimiter(replayEventsPerSecond, eventsPerPage)}
}

// resolveCursor validates the parameters of trestle_subscribe, and returns the cursor to start after.
func (f attestationFeed) resolveCursor(params []json.RawMessage) (string, error) {
	var topic string
	if len(params) == 0 || len(params) > 2 || json.Unmarshal(params[0], &topic) != nil || topic != "attestations" {
		return "", invalidParamsError{errors.New(`expected the parameters ["attestations", {"cursor": ...}]`)}
	}
	var options subscribeOptions
	if len(params) == 2 {
		if err := decodeOptions(params[1], &options); err != nil {
			return "", invalidParamsError{fmt.Errorf("invalid argument 1: %w", err)}
		}
	}
	reader := f.newReader()
	switch options.Cursor {
	case oldestCursor:
		return "", nil
	case "":
		cursor, err := reader.GetAttestationCursor()
		return cursor, convertQueryError(err)
	}
	_, err := reader.ListAttestations(history.PageRequest{Cursor: options.Cursor, Limit: 1})
	return options.Cursor, convertQueryError(err)
}

// streamEvents calls send with each attestation after cursor, in order, until ctx ends or an error occurs.
func (f attestationFeed) streamEvents(ctx context.Context, cursor string, send func(AttestationEvent) error) error {
	endCursor, err := f.newReader().GetAttestationCursor()
	if err != nil {
		return err
	}
	for isReplaying := cursor != endCursor; ; {
		if isReplaying {
			if err := f.replayLimiter.WaitN(ctx, eventsPerPage); err != nil {
				return err
			}
		}
		events, err := f.newReader().WaitAttestations(ctx, history.PageRequest{Cursor: cursor, Limit: eventsPerPage})
		isReplaying = isReplaying && len(events) == eventsPerPage
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, event := range events {
			document := event.Attestation.Document(event.Transfer.Destination)
			if err := send(AttestationEvent{event.Cursor, document, newTransfer(event.Transfer)}); err != nil {
				return err
			}
			cursor = event.Cursor
		}
	}
}
