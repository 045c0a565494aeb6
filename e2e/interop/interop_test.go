//go:build interop

package interop

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

// transfer is a transfer that the committee has attested.
type transfer struct {
	devnet.SentTransfer
	route       devnet.Route
	recipient   common.Address
	attestation xita.Attestation
}

var amount = devnet.EtherToWei(3)

func TestHyperlaneOnAnvil(t *testing.T) {
	f := newFixture(t)
	transfers := f.sendAndAttest(t, f.token.ToHub, f.native.FromHub)

	t.Run("noble verifies both signature forms", func(t *testing.T) {
		for _, tr := range transfers {
			f.verifyWithNoble(t, tr)
		}
	})
	t.Run("the Mailbox rejects another message's signature", func(t *testing.T) {
		for i, tr := range transfers {
			forged := tr.attestation
			forged.Signature = transfers[1-i].attestation.Signature
			_, err := f.Net.Deliver(t.Context(), forged, tr.Message)
			if err == nil || !strings.Contains(err.Error(), "Mailbox: ISM verification failed") {
				t.Errorf("%s: got %v", tr.route.Destination.Name, err)
			}
		}
	})
	t.Run("trestle deliver", func(t *testing.T) {
		for _, tr := range transfers {
			runJSONCommand[json.RawMessage](t, f.newCommand(t, "deliver", tr.MessageID.Hex()))
			f.assertDelivered(t, tr, f.Validators[0].Address)
		}
	})
	t.Run("the documented relayer", f.testDocumentedRelayer)
	t.Run("automatic delivery", func(t *testing.T) {
		f.enableAutomaticDelivery(t, f.Validators[1])
		for _, tr := range f.sendAndAttest(t, f.token.FromHub, f.native.ToHub) {
			f.assertDelivered(t, tr, f.payer.Address)
		}
	})
}

// enableAutomaticDelivery restarts a validator with the payer's key as its delivery key.
func (f *fixture) enableAutomaticDelivery(t *testing.T, node *testbed.Node) {
	node.File.Delivery = &config.DeliverySection{KeyFile: filepath.Join(node.Dir, "delivery.key"), Rank: new(uint8(0))}
	requireNoError(
		t,
		cmp.Or(keys.WriteAccount(node.File.Delivery.KeyFile, "", f.payer.Key), node.Save(), f.processes[node].Stop()),
	)
	f.startProcess(t, node)
	requireNoError(t, testbed.WaitUntilReady(t.Context(), f.Validators...))
}

// newCommand returns a trestle command with JSON output, for the first validator.
func (f *fixture) newCommand(t *testing.T, args ...string) *exec.Cmd {
	return exec.CommandContext(t.Context(), f.binary, append(args, "--json", "--config", f.Validators[0].ConfigPath)...)
}

// sendAndAttest sends one transfer on each route, and waits until every validator serves its attestation.
func (f *fixture) sendAndAttest(t *testing.T, routes ...devnet.Route) []transfer {
	transfers := make([]transfer, len(routes))
	for i, route := range routes {
		before, recipient := f.fetchCollectedFees(t, route.Source), newAccount(t).Address
		sent, err := route.Send(t.Context(), recipient, amount)
		requireNoError(t, err)
		if collected := f.fetchCollectedFees(t, route.Source) - before; collected != protocolFee {
			t.Errorf("Hyperlane's hook on %s took %d wei, expected %d", route.Source.Name, collected, protocolFee)
		}
		transfers[i] = transfer{SentTransfer: sent, route: route, recipient: recipient}
	}
	for i := range transfers {
		for _, node := range f.Validators {
			var err error
			transfers[i].attestation, err = node.WaitForAttestation(t.Context(), transfers[i].SentTransfer, 0)
			requireNoError(t, err)
		}
	}
	return transfers
}

// verifyWithNoble verifies the attestation JSON as served, with the keys in the destination's registry.
func (f *fixture) verifyWithNoble(t *testing.T, tr transfer) {
	type verification struct {
		Signers             int
		Compressed, EIP2537 bool
	}
	var attestationJSON json.RawMessage
	requireNoError(
		t,
		f.Validators[0].Call(t.Context(), &attestationJSON, "xgr_getILNInterchainAttestation", tr.Route, tr.MessageID),
	)
	set, err := tr.route.Destination.ValidatorSet(t.Context())
	requireNoError(t, err)
	verify := func(attestation string) verification {
		args := []string{attestation}
		for _, member := range set.Members {
			args = append(args, hexutil.Encode(member.Key[:]))
		}
		return runScript[verification](t, "verify.mjs", args...)
	}

	if v := verify(string(attestationJSON)); !v.Compressed || !v.EIP2537 || v.Signers < xita.Threshold(committeeSize) {
		t.Errorf("%+v for %s", v, attestationJSON)
	}
	payload, other := tr.route.Payload(tr.SentTransfer, set.ID), tr.route.Payload(tr.SentTransfer, set.ID+1)
	altered := strings.Replace(string(attestationJSON),
		hexutil.Encode(payload.Encode()), hexutil.Encode(other.Encode()), 1)
	if v := verify(altered); v.Compressed || v.EIP2537 {
		t.Errorf("%+v for another payload", v)
	}
}

// assertDelivered waits until payer has delivered tr, and `trestle explain` reports it.
func (f *fixture) assertDelivered(t *testing.T, tr transfer, payer common.Address) {
	t.Helper()
	requireNoError(t, testbed.WaitUntil(t.Context(), "the delivery", func() error {
		deliverer, err := fetchProcessor(t.Context(), tr.route.Destination, tr.MessageID)
		if err == nil && deliverer != payer {
			return fmt.Errorf("the Mailbox names %s as the deliverer, not %s", deliverer, payer)
		}
		return err
	}))
	received, err := tr.route.FetchDestinationBalance(t.Context(), tr.recipient)
	requireNoError(t, err)
	if received.Cmp(amount) != 0 {
		t.Errorf("the recipient has %s, expected %s", received, amount)
	}
	requireNoError(t, testbed.WaitUntil(t.Context(), "explain", func() error {
		if e := runJSONCommand[explain.Explanation](
			t,
			f.newCommand(t, "explain", tr.TxHash.Hex()),
		); e.Stage != explain.Delivered {
			return fmt.Errorf("%s: %s", e.Stage, e.Summary)
		}
		return nil
	}))
}
