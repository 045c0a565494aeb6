package store

import (
	"errors"

	"github.com/trestle/trestle/messages"
)

// reasonsByTextV1 lists the reason texts that format 1 stored in retry records. They are data: never reword one.
var reasonsByTextV1 = map[string]messages.Reason{
	"the XGR node had not verified it":                                     messages.ReasonImported,
	"the block is not final yet":                                           messages.ReasonNotFinal,
	"the endpoint did not answer":                                          messages.ReasonUnavailable,
	"the endpoint no longer has the block":                                 messages.ReasonPruned,
	"no such operation was found in the block":                             messages.ReasonNoOperation,
	"the receipt is missing or belongs to another block":                   messages.ReasonNoReceipt,
	"the transaction is not in the block":                                  messages.ReasonNotInBlock,
	"the receipt failed or does not hold exactly this operation":           messages.ReasonBadReceipt,
	"the receipt holds no matching dispatch":                               messages.ReasonBadDispatch,
	"the source registry does not list the route":                          messages.ReasonNoRoute,
	"the route's contracts are not bound to each other":                    messages.ReasonBadBinding,
	"the validator fee is not allocated":                                   messages.ReasonFeeMissing,
	"too few operators answered":                                           messages.ReasonTooFewProviders,
	"the operators disagree":                                               messages.ReasonDisagreement,
	"the source is halted: a final block was replaced":                     messages.ReasonHalted,
	"an operator paused the source or the route":                           messages.ReasonPaused,
	"the route has not been checked against the source registry":           messages.ReasonRouteUnverified,
	"the store refused a write":                                            messages.ReasonStorage,
	"the destination's validator set and delivery state could not be read": messages.ReasonDestination,
	"the destination's ISM is not bound to the policy's registry":          messages.ReasonNoISM,
	"the hub's node is out of sync":                                        messages.ReasonOutOfSync,
	"this validator is not an eligible member of the destination's set":    messages.ReasonIneligible,
	"too few operators confirm that the transfer's block is still final":   messages.ReasonUnconfirmed,
	"another payload was already signed for this message and set":          messages.ReasonConflict,
}

// sourceRecordV1 is a network's scan state in format 1.
type sourceRecordV1 struct {
	Cursor      blockIDRecord
	EarlierTips []blockIDRecord
	// Gap is zero if there is none.
	Gap         blockRangeRecord
	Halt        *haltRecord `rlp:"nil"`
	PauseReason string
	Epoch       uint64
	IsRewinding bool
}

// convertSourceV1 marks as unread the gap, and the blocks that a route with a cursor of its own had yet to scan. The
// nonce ledgers start empty, so the worker then accounts for every dispatch since the activation height.
func (s *Store) convertSourceV1(domain uint32, legacy sourceRecordV1) (Source, error) {
	source := sourceRecord{
		Cursor: legacy.Cursor, Tip: legacy.Cursor, EarlierTips: legacy.EarlierTips,
		Halt: legacy.Halt, PauseReason: legacy.PauseReason, Epoch: legacy.Epoch, IsRewinding: legacy.IsRewinding,
	}.toValue()
	lowestCursor := legacy.Cursor.Number
	err := s.VisitRoutes(domain, func(route Route) bool {
		if route.LaggingCursor != nil {
			lowestCursor = min(lowestCursor, route.LaggingCursor.Number)
		}
		return true
	})
	source.PendingRanges = source.PendingRanges.WithUnread(messages.BlockRange{
		From: lowestCursor + 1, To: legacy.Cursor.Number,
	})
	if legacy.Gap.To != 0 {
		source.PendingRanges = source.PendingRanges.WithUnread(legacy.Gap.toValue())
	}
	return source, err
}

// migrateFromV1 adds to b the writes that turn a store of format 1 into one of format 2.
func (s *Store) migrateFromV1(b *Batch) error {
	resumeKeyTable.put(b, historyBuildKey, nil)
	networks, err := s.LoadNetworkIdentities()
	for _, network := range networks {
		err = errors.Join(err, s.migrateSourceV1(b, network.Domain))
	}
	// Rewriting a retry record replaces its reason's text with the code.
	return errors.Join(err, retryTable.rewrite(s, b), quarantineTable.rewrite(s, b))
}

// migrateSourceV1 adds to b the scan state of domain in format 2, and the checkpoints that format 1 did not keep.
func (s *Store) migrateSourceV1(b *Batch, domain uint32) error {
	legacy, found, err := sourceV1Table.get(s, encodeDomainKey(domain))
	if err != nil {
		return err
	}
	if found {
		source, err := s.convertSourceV1(domain, legacy)
		if err != nil {
			return err
		}
		b.PutSource(domain, source)
		sourceV1Table.delete(b, encodeDomainKey(domain))
	}
	// Format 1 advanced the cursor past a gap without confirming the tip just below the gap.
	for _, tip := range legacy.EarlierTips {
		if legacy.Gap.toValue().Contains(tip.Number + 1) {
			b.PutCheckpoint(domain, tip.toValue())
		}
	}
	return transferTable.visit(s, encodeDomainKey(domain), func(transfer Transfer) bool {
		evidence := transfer.Evidence
		if evidence != nil && transfer.Epoch == legacy.Epoch && evidence.Block > legacy.Cursor.Number {
			b.PutCheckpoint(domain, evidence.BlockID())
		}
		return true
	})
}
