package governance

import (
	"context"

	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// recordSignature logs that this validator signs the payload encoded, and adds it to the history. It does not wait
// for the commit: a full disk must not keep a validator from voting to remove a failed member.
func (s *Service) recordSignature(encoded []byte) {
	signature := store.Signature{
		UnixMilli: role.UnixMilli(s.ctx), Kind: store.SignedPossessionProof, PayloadID: crypto.Keccak256Hash(encoded),
	}
	if change, err := xita.DecodeMembership(encoded); err == nil {
		signature.Kind, signature.SetID, signature.Membership = store.SignedMembership, change.SetID, &change
	} else if fee, err := xita.DecodeSourceFee(encoded); err == nil {
		signature.Kind, signature.SetID, signature.Fee = store.SignedFee, fee.SetID, &fee
	}
	s.ctx.Log().Info("signed a governance payload", "kind", signature.Kind.String(), "payload", signature.PayloadID)
	db := s.env.Store
	work := func(context.Context) error {
		var batch store.Batch
		batch.PutSignature(signature)
		return db.Commit(batch)
	}
	s.ctx.Run(supervisor.Effect{Name: "history", QueueKey: s.ctx.Path() + "/history"}, work, func(err error) {
		if err != nil {
			s.ctx.Log().Error("cannot add a signature to the history", "payload", signature.PayloadID, "error", err)
		}
	})
}
