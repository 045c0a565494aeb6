package devnet

import (
	"math/big"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/messages/xita"
)

func TestEveryRouteDeliversOnce(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	for _, r := range n.Routes() {
		t.Run(r.Source.Name+" to "+r.Destination.Name, func(t *testing.T) {
			to, locked := newRandomAddress(), must(r.Source.Client.Balance(ctx, r.Token, r.Router))
			sent := must(r.Send(ctx, to, big.NewInt(77)))
			requireEqual(t, "route", sent.Route, r.Key)
			requireEqualWei(t, "fee", sent.Fee.Big(), InitialFee)
			requireEqualWei(t, "locked", locked.Sub(must(r.Source.Client.Balance(ctx, r.Token, r.Router)), locked), 77)
			requireEqual(t, "delivered before Deliver", must(n.Delivered(ctx, sent)), false)

			attestation := must(n.Attest(ctx, r, sent))
			must(n.Deliver(ctx, attestation, sent.Message))
			requireEqual(t, "delivered", must(n.Delivered(ctx, sent)), true)
			requireError(t, "already delivered", extractError(n.Deliver(ctx, attestation, sent.Message)))
			requireEqualWei(t, "recipient balance", must(r.FetchDestinationBalance(ctx, to)), 77)
		})
	}
}

func TestISMRejectsInvalidAttestations(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	for _, r := range []Route{n.ERC20.ToHub, n.ERC20.FromHub} {
		t.Run(r.Destination.Name, func(t *testing.T) {
			sent := must(r.Send(ctx, newRandomAddress(), big.NewInt(1)))
			other := must(r.Send(ctx, newRandomAddress(), big.NewInt(2)))
			valid, set := must(n.Attest(ctx, r, sent)), must(r.Destination.ValidatorSet(ctx))
			newAttestation := func(m xita.DirectMessage, signerCount int) xita.Attestation {
				bitmap, signature, err := signAggregate(m.Encode(), set, n.Validators, signerCount)
				requireNoError(t, err)
				return xita.Attestation{Message: m, Signers: bitmap, Signature: signature}
			}
			assertRejected := func(name string, a xita.Attestation, message []byte) {
				t.Run(name, func(t *testing.T) {
					process := contracts.Mailbox.Call(r.Destination.Mailbox, "process",
						a.Metadata(r.Destination.Format), message)
					requireError(t, "ISM verification failed", r.Destination.sendCalls(ctx, process))
				})
			}

			assertRejected("too few signers", newAttestation(valid.Message, 2), sent.Message)
			assertRejected("another message", valid, other.Message)
			for name, bitmap := range map[string]xita.Bitmap{
				"other signers": {0b1110}, "more signers": {0b1111}, "an index beyond the set": {0b10111},
				"padded bitmap": {0, 0b111}, "empty bitmap": {},
			} {
				assertRejected(name,
					xita.Attestation{Message: valid.Message, Signers: bitmap, Signature: valid.Signature},
					sent.Message)
			}
			for name, change := range map[string]func(*xita.DirectMessage){
				"block":    func(m *xita.DirectMessage) { m.SourceBlock++ },
				"registry": func(m *xita.DirectMessage) { m.SourceRegistry[0]++ },
				"gateway":  func(m *xita.DirectMessage) { m.Gateway[0]++ },
				"mailbox":  func(m *xita.DirectMessage) { m.SourceMailbox[0]++ },
				"fee":      func(m *xita.DirectMessage) { m.Fee[31]++ },
			} {
				changed := valid
				change(&changed.Message)
				assertRejected(name+" changed after signing", changed, sent.Message)
			}
			// These are rejected even with a valid quorum.
			for name, change := range map[string]func(*xita.DirectMessage){
				"chain":              func(m *xita.DirectMessage) { m.SourceChainID++ },
				"source domain":      func(m *xita.DirectMessage) { m.Route.Source += 9 },
				"destination domain": func(m *xita.DirectMessage) { m.Route.Destination += 9 },
				"route":              func(m *xita.DirectMessage) { m.Route.ID[0]++ },
				"set":                func(m *xita.DirectMessage) { m.SetID++ },
				"source router":      func(m *xita.DirectMessage) { m.SourceRouter[0]++ },
				"destination router": func(m *xita.DirectMessage) { m.DestinationRouter[0]++ },
				"message ID":         func(m *xita.DirectMessage) { m.MessageID = other.MessageID },
				"ISM":                func(m *xita.DirectMessage) { m.DestinationISM[0]++ },
				"validator registry": func(m *xita.DirectMessage) { m.DestinationRegistry[0]++ },
				"zero fee":           func(m *xita.DirectMessage) { m.Fee = xita.Wei{} },
			} {
				m := valid.Message
				change(&m)
				assertRejected("signed with a wrong "+name, newAttestation(m, 4), sent.Message)
			}

			requireNoError(t, n.RotateSet(ctx, r.Destination))
			assertRejected("previous validator set", valid, sent.Message)
			must(n.Deliver(ctx, must(n.Attest(ctx, r, sent)), sent.Message))
		})
	}
}

func TestRouterAccessControl(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	r, to, one := n.Native.FromHub, common.BytesToHash(newRandomAddress().Bytes()), big.NewInt(1)
	newBridgeCall := func(domain uint32, recipient common.Hash, amount, value int64) contracts.Call {
		return withValue(contracts.Gateway.Call(r.Gateway, "bridge", domain, recipient, big.NewInt(amount)),
			big.NewInt(value))
	}
	newRouterCall := func(method string, args ...any) contracts.Call {
		return contracts.NativeRouter.Call(r.Router, method, args...)
	}
	for _, c := range []struct {
		reason string
		call   contracts.Call
	}{
		{"IncorrectValue", newBridgeCall(n.Beta.Domain, to, 1, InitialFee)},
		{"IncorrectValue", newBridgeCall(n.Beta.Domain, to, 1, InitialFee+2)},
		{"InvalidTransfer", newBridgeCall(n.Beta.Domain, to, 0, InitialFee)},
		{"InvalidTransfer", newBridgeCall(n.Beta.Domain, common.Hash{}, 1, InitialFee+1)},
		{"UnknownRoute", newBridgeCall(n.Alpha.Domain, to, 1, InitialFee+1)},
		{"NotGateway", withValue(newRouterCall("transferRemote", n.Beta.Domain, to, one), one)},
		{"NotMailbox", newRouterCall("handle", n.Beta.Domain, common.BytesToHash(r.DestinationRouter[:]), []byte{})},
		{"NotOwner", newRouterCall("connect", newRandomAddress(), n.Beta.ChainID, n.Beta.Domain, newRandomAddress())},
		{"NotGateway", withValue(contracts.FeeVault.Call(r.FeeVault, "allocate", to), one)},
	} {
		requireError(t, c.reason, n.Hub.sendCalls(ctx, c.call))
	}
}

func TestRejectedPayoutIsDeferred(t *testing.T) {
	n, ctx := startManualNet(t), t.Context()
	r := must(n.AddRoute(ctx, RoutePairSpec{Spoke: "beta", Native: true, Collateral: big.NewInt(100)})).FromHub
	payoutRejecter, withdrawalRecipient := n.PayoutRejecter(n.Beta), newRandomAddress()
	sendTransfer := func(to common.Address, amount int64) error {
		sent := must(r.Send(ctx, to, big.NewInt(amount)))
		return extractError(n.Deliver(ctx, must(n.Attest(ctx, r, sent)), sent.Message))
	}
	fetchPendingPayout := func() *big.Int {
		return must(contracts.Read[*big.Int](
			ctx, n.Beta.Client, contracts.NativeRouter, r.DestinationRouter, "pendingNativeXGR", payoutRejecter))
	}

	requireNoError(t, sendTransfer(payoutRejecter, 30))
	requireNoError(t, sendTransfer(payoutRejecter, 40))
	requireEqualWei(t, "paid", must(r.FetchDestinationBalance(ctx, payoutRejecter)), 0)
	requireEqualWei(t, "pending", fetchPendingPayout(), 70)
	requireError(t, "InsufficientUnreservedNativeXGR[31 30]", sendTransfer(newRandomAddress(), 31))

	withdrawCall := contracts.PayoutRejecter.Call(payoutRejecter, "withdrawPayout",
		r.DestinationRouter, withdrawalRecipient)
	requireNoError(t, n.Beta.sendCalls(ctx, withdrawCall))
	requireEqualWei(t, "withdrawn", must(r.FetchDestinationBalance(ctx, withdrawalRecipient)), 70)
	requireEqualWei(t, "pending", fetchPendingPayout(), 0)
	requireError(t, "NothingToWithdraw", n.Beta.sendCalls(ctx, withdrawCall))
	requireNoError(t, sendTransfer(newRandomAddress(), 30))
}
