package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/big"
	"net/http"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/params"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// demoTransfer is one transfer of the demo. Its recipient starts with a zero balance.
type demoTransfer struct {
	devnet.SentTransfer
	route     devnet.Route
	recipient common.Address
	amount    int64
}

func (d *demo) sendToken(ctx context.Context) error {
	d.startStep("An ERC-20 transfer, alpha → hub")
	return d.runTransfer(ctx, d.Net.ERC20.ToHub, 25)
}

func (d *demo) sendNative(ctx context.Context) error {
	d.startStep("A native transfer, hub → beta")
	return d.runTransfer(ctx, d.Net.Native.FromHub, 3)
}

func (d *demo) stopValidator(ctx context.Context) error {
	d.startStep("One validator stops: three of four suffice")
	last := d.Validators[len(d.Validators)-1]
	if err := last.Stop(); err != nil {
		return err
	}
	d.printStage("stopped", "%s", last.Name)
	return d.runTransfer(ctx, d.Net.ERC20.ToHub, 10)
}

// newForgeRequest returns the transfer on route that a Byzantine provider forges.
func newForgeRequest(route devnet.Route) provider.ForgeRequest {
	return provider.ForgeRequest{
		Gateway: route.Gateway, Recipient: common.HexToAddress("0xbad"), Amount: devnet.EtherToWei(500),
	}
}

func (d *demo) forgeTransfer(ctx context.Context) error {
	d.startStep("A provider forges a transfer")
	route, forger := d.Net.ERC20.ToHub, d.Net.Alpha.Providers[0]
	defer forger.ResetFaults()
	forged, err := forger.Forge(ctx, newForgeRequest(route))
	if err != nil {
		return err
	}
	d.printStage("forged", "%s shows 500 tokens sent in block %d, with log, receipt and fee",
		forger.Name, forged.Block)
	contradictions, err := d.waitForEvents(ctx, "a contradicted provider", 1, func(e event) bool {
		_, isContradicted := e.Event.(messages.Contradicted)
		return isContradicted
	})
	if err != nil {
		return err
	}
	if endpoint := contradictions[0].Event.(messages.Contradicted).Endpoint; endpoint != forger.Name {
		return fmt.Errorf("the honest provider %s was reported as contradicted", endpoint)
	}
	d.printStageAt(contradictions[0].time, "refuted",
		"the two other providers refute it; %s names %s and demotes it", contradictions[0].node.Name,
		forger.Name)
	for _, node := range d.Validators[:3] {
		_, err := waitForSource(ctx, node, route.Source.Name, "scan the block",
			func(source messages.SourceSummary) bool { return source.Cursor >= forged.Block })
		if err != nil {
			return err
		}
	}
	if d.hasProgressEvent(forged.MessageID) {
		return errors.New("a validator processed the forged transfer")
	}
	d.printStage("no vote", "every validator has scanned past that block, and none signed")
	return nil
}

// hasProgressEvent reports whether any validator has reported a stage of the message id.
func (d *demo) hasProgressEvent(id common.Hash) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(d.events, func(e event) bool {
		progress, _ := e.Event.(messages.Progress)
		return progress.MessageID == id
	})
}

func (d *demo) rotateSet(ctx context.Context) error {
	d.startStep("The set rotates under an undelivered transfer")
	transfer, err := d.sendTransfer(ctx, d.Net.Native.ToHub, 7)
	if err != nil {
		return err
	}
	oldAttestation, err := d.Validators[0].WaitForAttestation(ctx, transfer.SentTransfer, 0)
	if err != nil {
		return err
	}
	d.printStage("attested", "under set %d", oldAttestation.Message.SetID)
	if err := d.Net.RotateSet(ctx, d.Net.Hub); err != nil {
		return err
	}
	set, err := d.Net.Hub.ValidatorSet(ctx)
	if err != nil {
		return err
	}
	if _, err := d.Net.Deliver(ctx, oldAttestation, transfer.Message); err == nil {
		return errors.New("the hub accepted an attestation of the old set")
	}
	d.printStage("rotated", "the hub now has set %d, and its ISM refuses that attestation", set.ID)
	newAttestation, err := d.Validators[0].WaitForAttestation(ctx, transfer.SentTransfer, set.ID)
	if err != nil {
		return err
	}
	d.printStage("attested", "again, automatically, under set %d", newAttestation.Message.SetID)
	return d.deliverTransfer(ctx, transfer, newAttestation)
}

func (d *demo) revokeRelayer(ctx context.Context) error {
	d.startStep("A relayer is admitted, revoked on Casper alone, and refused")
	r, node := d.relayers, d.Validators[0]
	client := relay.NewClient(node.Name, chains.Secret(node.URL), r.keys[0])
	defer client.Close()
	route := d.Net.ERC20.ToHub
	notice := xita.RouteNotice{Network: route.Source.Name, Route: route.Key, Gateway: route.Gateway}

	if err := client.Send(ctx, node.Address, notice); err != nil {
		return fmt.Errorf("a listed relayer was refused: %w", err)
	}
	if r.receivedCount.Load() == 0 {
		return errors.New("the relayer was sent no attestation")
	}
	d.printStage("admitted",
		"both chains list it: %s takes its message, and the committee has pushed %d attestations to it",
		node.Name, r.receivedCount.Load())

	r.casper.SetRelayer(r.addresses[0], false)
	d.printStage("revoked", "its flag on Casper is now false; the hub's locker is untouched")
	cfg, err := config.Load(node.ConfigPath)
	if err != nil {
		return err
	}
	listing, err := admin.ListRelayers(ctx, cfg, true, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	registry := listing.Registries[0]
	if len(registry.Failures) > 0 {
		return registry.Failures[0]
	}
	s := registry.Snapshot
	d.printStage("refreshed", "at one state root: the locker lists %d, Casper %d, so %d are admitted",
		len(s.EVM.Relayers), len(s.Casper.Relayers), len(s.Members))

	if err := client.Send(ctx, node.Address, notice); !errors.Is(err, relay.StatusError(http.StatusForbidden)) {
		return errors.Join(errors.New("the revoked relayer did not get HTTP 403"), err)
	}
	d.printStage("refused", "the same message, signed again, gets HTTP 403")
	return nil
}

// runTransfer sends, attests and delivers a transfer of coins on route, and prints each stage.
func (d *demo) runTransfer(ctx context.Context, route devnet.Route, coins int64) error {
	transfer, err := d.sendTransfer(ctx, route, coins)
	if err != nil {
		return err
	}
	waitForStage := func(stage messages.Stage, n int) ([]event, error) {
		return d.waitForEvents(ctx, "the transfer to be "+string(stage), n, func(e event) bool {
			progress, _ := e.Event.(messages.Progress)
			return progress.MessageID == transfer.MessageID && progress.Stage == stage
		})
	}
	threshold := xita.Threshold(len(d.Validators))
	final, finalErr := waitForStage(messages.StageFinal, 1)
	verified, verifiedErr := waitForStage(messages.StageVerified, 1)
	signed, signedErr := waitForStage(messages.StageSigned, threshold)
	if err := cmp.Or(finalErr, verifiedErr, signedErr); err != nil {
		return err
	}
	d.printStageAt(final[0].time.Add(-final[0].Event.(messages.Progress).Age), "final", "%s sees it first",
		final[0].node.Name)
	if providers := verified[0].Event.(messages.Progress).Providers; route.Source == d.Net.Hub {
		d.printStageAt(verified[0].time, "verified", "by the validator's own hub node")
	} else {
		d.printStageAt(verified[0].time, "verified", "by %d providers: %s",
			len(providers), strings.Join(slices.Sorted(slices.Values(providers)), " and "))
	}
	var voters []string
	for _, vote := range signed {
		voters = append(voters, vote.node.Name)
	}
	d.printStageAt(signed[threshold-1].time, "votes", "%s", strings.Join(voters, ", "))
	attestation, err := d.Validators[0].WaitForAttestation(ctx, transfer.SentTransfer, 0)
	if err != nil {
		return err
	}
	d.printStage("attested", "%d of %d under set %d, served over JSON-RPC",
		threshold, len(d.Validators), attestation.Message.SetID)
	return d.deliverTransfer(ctx, transfer, attestation)
}

func (d *demo) sendTransfer(
	ctx context.Context, route devnet.Route, coins int64,
) (transfer demoTransfer, err error) {
	transfer = demoTransfer{route: route, recipient: common.Address{0xa1, byte(d.stepCount)}, amount: coins}
	transfer.SentTransfer, err = route.Send(ctx, transfer.recipient, devnet.EtherToWei(coins))
	if err == nil {
		d.printStage("sent", "%d %s in block %d of %s, message %.10s…",
			coins, transfer.getUnitName(), transfer.Block, route.Source.Name, transfer.MessageID.Hex())
	}
	return transfer, err
}

func (transfer demoTransfer) getUnitName() string {
	if transfer.route.Token == (common.Address{}) {
		return "coins"
	}
	return "tokens"
}

func (d *demo) deliverTransfer(ctx context.Context, transfer demoTransfer, attestation xita.Attestation) error {
	receipt, err := d.Net.Deliver(ctx, attestation, transfer.Message)
	if err != nil {
		return err
	}
	d.printStage("delivered", "the ISM on %s checked the BLS pairing; %d gas",
		transfer.route.Destination.Name, receipt.GasUsed)
	balance, err := transfer.route.FetchDestinationBalance(ctx, transfer.recipient)
	if err != nil {
		return err
	}
	if balance.Cmp(devnet.EtherToWei(transfer.amount)) != 0 {
		return fmt.Errorf("the recipient has %s wei, not %d %s", balance, transfer.amount, transfer.getUnitName())
	}
	d.printStage(
		"balance",
		"the recipient has %s %s",
		balance.Div(balance, big.NewInt(params.Ether)),
		transfer.getUnitName(),
	)
	return nil
}
