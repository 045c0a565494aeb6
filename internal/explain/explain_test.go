package explain_test

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestParseID(t *testing.T) {
	digits := strings.Repeat("aB", 32)
	for _, text := range []string{
		digits, "0x" + digits, "0X" + strings.ToUpper(digits), " 0x" + digits + "\r\n", `"0x` + digits + `",`,
		"https://explorer.example/tx/0x" + digits + "#eventlog",
	} {
		if id, err := explain.ParseID(text); err != nil || id != common.HexToHash(digits) {
			t.Errorf("%q returned %s, %v", text, id, err)
		}
	}
	for _, text := range []string{
		"", "0x", digits[2:], digits + "00", "zz" + digits[2:], strings.Repeat("0", 64), digits + " " + digits,
		"iln_1_2_" + digits,
	} {
		if _, err := explain.ParseID(text); err == nil {
			t.Errorf("%q was accepted", text)
		}
	}
}

func TestStagesFromNotFinalToDelivered(t *testing.T) {
	f := startFixture(t, 1, nil)
	route := f.ERC20.ToHub
	sent, err := route.Send(t.Context(), recipient, devnet.EtherToWei(1))
	f.must(err)
	f.waitForTransferStage(sent, explain.NotFinal, fmt.Sprintf("block %d of alpha", sent.Block))
	f.must(f.Finalize())
	f.waitForTransferStage(sent, explain.Attested, "would succeed")
	f.deliver(route, sent)
	f.waitForTransferStage(sent, explain.Delivered, "delivered on hub.")
}

func TestUnknownIDListsSearchScopes(t *testing.T) {
	f := startFixture(t, 1, nil)
	unknownID := common.HexToHash("0x1234")
	e := f.waitForStage(unknownID, explain.Unknown, "alpha: searched the transactions",
		"beta: searched the logs of blocks", "hub: searched the deliveries")
	if strings.Contains(e.Summary, "failed") {
		t.Errorf("every endpoint responded, but the summary is %q", e.Summary)
	}

	delivery := f.deliver(f.ERC20.FromHub, f.send(f.ERC20.FromHub))
	f.waitForStage(delivery.TxHash, explain.Unknown, fmt.Sprintf("block %d of alpha", delivery.BlockNumber),
		"holds no transfer")

	for _, p := range f.Beta.Providers {
		p.Set(provider.Faults{Dead: true})
	}
	f.waitForStage(unknownID, explain.Unknown, "some searches failed", "beta: could not search the logs",
		"alpha: searched the logs")
}

func TestDeliveryIsFoundWithoutStoredRecord(t *testing.T) {
	f := startFixture(t, 1, nil)
	f.must(f.node.Stop())
	sent := f.send(f.ERC20.ToHub)
	f.deliver(f.ERC20.ToHub, sent)
	f.must(f.node.Start(t.Context()))
	f.must(testbed.WaitUntilReady(t.Context(), f.node))
	f.waitForTransferStage(sent, explain.Delivered)

	f.must(testbed.WaitUntil(t.Context(), "an empty history", func() error {
		db := f.node.Daemon.Worker.Store()
		_, pruneErr := db.PruneHistory(store.Position{}, math.MaxInt64, 10)
		entries, err := db.FindHistoryEntries(sent.MessageID, 1)
		if len(entries) > 0 {
			return errors.New("the delivery is not final")
		}
		return errors.Join(pruneErr, err)
	}))
	// The transfer becomes older than evm.LookbackWindows log queries of the providers' maximum range.
	for _, p := range f.Alpha.Providers {
		p.Set(provider.Faults{MaxRange: 2})
	}
	f.must(f.Mine(f.Alpha, 3*evm.LookbackWindows))
	f.waitForStage(sent.MessageID, explain.Delivered, "delivered on hub", "older than this worker's records")
}

func TestProviderFailureStages(t *testing.T) {
	f := startFixture(t, 1, func(i *messages.Intervals) { i.Retry = time.Hour })
	honest, faulty, offline := f.Alpha.Providers[0], f.Alpha.Providers[1], f.Alpha.Providers[2]
	faulty.Set(provider.Faults{Alter: provider.AlterFee})
	offline.Set(provider.Faults{Dead: true})
	sent := f.send(f.ERC20.ToHub)
	f.waitForTransferStage(sent, explain.ProvidersDisagree,
		fmt.Sprintf("At %s it has a fee of %d wei", honest.Name, int64(devnet.InitialFee)),
		fmt.Sprintf("At %s it has a fee of %d wei", faulty.Name, int64(devnet.InitialFee+1)),
		offline.Name+" did not respond", "retry journal")

	faulty.ResetFaults()
	f.waitForTransferStage(sent, explain.Journal, messages.ReasonDisagreement.String(), "The next is in")

	faulty.Set(provider.Faults{Dead: true})
	f.waitForTransferStage(sent, explain.TooFewProviders, "RPC providers of alpha (2 of 3)", honest.Name+" shows",
		faulty.Name+" did not respond")
}

func TestForgedTransferIsRefuted(t *testing.T) {
	f := startFixture(t, 1, nil)
	forged, err := f.Alpha.Providers[0].Forge(t.Context(),
		provider.ForgeRequest{Gateway: f.ERC20.ToHub.Gateway, Recipient: recipient, Amount: devnet.EtherToWei(1)})
	f.must(err)
	f.must(f.Mine(f.Alpha, 1+devnet.SafeDepth))
	f.waitForStage(forged.TxHash, explain.Refuted, f.Alpha.Providers[1].Name+" denies",
		f.Alpha.Providers[2].Name+" denies")

	// An attestation whose transfer no longer exists, as after a reorg, is not recommended for delivery.
	reorged := devnet.SentTransfer{
		Route: f.ERC20.ToHub.Key, MessageID: common.HexToHash("0x90"), Block: forged.Block}
	reorged.Fee = xita.WeiFromBig(big.NewInt(devnet.InitialFee))
	attestation, err := f.Attest(t.Context(), f.ERC20.ToHub, reorged)
	f.must(err)
	var batch store.Batch
	db := f.node.Daemon.Worker.Store()
	f.must(db.ArchiveAttestation(&batch, attestation, uint64(time.Now().UnixMilli())))
	f.must(db.Commit(batch))
	f.waitForStage(reorged.MessageID, explain.Attested, "Do not deliver")
}

func TestStalledGapIsReportedWithRemedy(t *testing.T) {
	f := startFixture(t, 1, nil)
	f.Hub.Providers[0].Set(provider.Faults{OmitLogs: true})
	sent := f.send(f.ERC20.FromHub)
	const gap, remedy = "The scan of hub has a stalled gap", "add an endpoint of hub"
	e := f.waitForStage(sent.TxHash, explain.Pending, gap, "1 dispatches in blocks", remedy, "trestle reobserve")
	if strings.Contains(e.Advice, "Wait") {
		t.Errorf("advice for a stalled gap is %q", e.Advice)
	}
	// Without the logs, the message ID cannot be resolved to a transaction.
	f.waitForStage(sent.MessageID, explain.Unknown, gap, remedy)

	_, err := admin.ReobserveTransaction.Call(t.Context(), f.node.Dir, sent.TxHash)
	f.must(err)
	f.waitForTransferStage(sent, explain.Attested)
}

func TestPartialQuorumAndStaleListMissingVoters(t *testing.T) {
	f := startFixture(t, 2, nil)
	firstTransfer := f.send(f.ERC20.ToHub)
	f.waitForTransferStage(firstTransfer, explain.Attested)

	other := f.env.Validators[1]
	f.must(other.Stop())
	missingVoterText := "not eligible: " + other.Address.Hex() + "."
	f.waitForTransferStage(f.send(f.ERC20.ToHub), explain.PartialQuorum, "1 of the 2 votes",
		": "+f.node.Address.Hex()+".", missingVoterText)

	f.must(f.RotateSet(t.Context(), f.Hub))
	f.waitForTransferStage(firstTransfer, explain.Stale, "set 1", "set 3", missingVoterText)
	f.must(other.Start(t.Context()))
	f.waitForTransferStage(firstTransfer, explain.Attested, "set 3")
}

func TestCannotSignGivesReason(t *testing.T) {
	f := startFixture(t, 1, nil)
	f.must(f.SetStaked(t.Context(), f.node.Address, false))
	f.waitForTransferStage(f.send(f.ERC20.ToHub), explain.CannotSign, messages.ReasonIneligible.String())
}

func TestPausedAndHalted(t *testing.T) {
	f := startFixture(t, 1, nil)
	outbound, inbound := f.send(f.ERC20.ToHub), f.send(f.ERC20.FromHub)
	f.waitForStage(outbound.MessageID, explain.Attested)
	f.waitForStage(inbound.MessageID, explain.Attested)
	route := f.Native.ToHub.Key.String()
	for target, reason := range map[string]string{"alpha": "an incident", route: "a drained router"} {
		_, err := admin.Pause.Call(t.Context(), f.node.Dir, admin.PauseRequest{Target: target, Reason: reason})
		f.must(err)
	}
	sent := f.send(f.ERC20.ToHub)
	f.waitForTransferStage(sent, explain.Paused, "an incident", "trestle resume alpha")
	f.waitForTransferStage(f.send(f.Native.ToHub), explain.Paused, "given: a drained router", "trestle resume "+route)

	// Simulate a reorg of a final block: store a tip hash that differs from the chain's.
	db, reorgedHash := f.node.Daemon.Worker.Store(), common.HexToHash("0xf0")
	source, _, err := db.LoadSource(f.Alpha.Domain)
	f.must(err)
	source.Tip.Hash, source.PauseReason = reorgedHash, ""
	var batch store.Batch
	batch.PutSource(f.Alpha.Domain, source)
	f.must(db.Commit(batch))
	f.must(f.node.Daemon.Reload(t.Context()))
	f.waitForTransferStage(sent, explain.Halted, reorgedHash.Hex(), f.Alpha.Providers[0].Name+" now says")
	const remedy = "trestle resume alpha"
	f.waitForStage(sent.TxHash, explain.Halted, remedy)
	f.waitForStage(outbound.MessageID, explain.Attested, reorgedHash.Hex(), "Do not deliver", remedy)
	f.waitForStage(inbound.MessageID, explain.Attested, reorgedHash.Hex(), remedy)
	f.waitForStage(common.HexToHash("0x1234"), explain.Unknown, reorgedHash.Hex(), remedy)

	result, err := admin.Resume.Call(t.Context(), f.node.Dir, admin.ResumeRequest{Target: "alpha"})
	if err != nil || result.Before.Status != admin.StatusHalted || result.After.Status != admin.StatusRunning {
		t.Fatalf("resume returned %+v, %v", result, err)
	}
	f.waitForTransferStage(sent, explain.Attested)
}

func TestRevertIsDecoded(t *testing.T) {
	f := startFixture(t, 1, nil)
	balance, err := f.Hub.Client.BalanceAt(t.Context(), f.Native.ToHub.DestinationRouter, nil)
	f.must(err)
	amount := new(big.Int).Add(balance, big.NewInt(1))
	sent, err := f.Native.ToHub.Send(t.Context(), recipient, amount)
	f.must(err)
	f.must(f.Finalize())
	f.waitForTransferStage(sent, explain.DeliveryReverts, amount.String(), balance.String())
}

func TestUnconfirmedDeliveryIsNotReportedAsRevert(t *testing.T) {
	f := startFixture(t, 1, nil)
	route := f.ERC20.FromHub
	f.must(f.Mine(f.Alpha, 3))
	sent := f.send(route)
	f.waitForTransferStage(sent, explain.Attested, "would succeed")
	f.Alpha.Providers[1].Set(provider.Faults{Lag: 2})
	f.Alpha.Providers[2].Set(provider.Faults{Dead: true})
	f.deliver(route, sent)
	f.waitForTransferStage(sent, explain.Attested, "one provider of alpha shows it as delivered")
}

func TestDeferredPayoutGivesWithdrawalCall(t *testing.T) {
	f := startFixture(t, 1, nil)
	route, rejecter := f.Native.ToHub, f.PayoutRejecter(f.Hub)
	sent, err := route.Send(t.Context(), rejecter, devnet.EtherToWei(2))
	f.must(err)
	f.must(f.Finalize())
	f.waitForTransferStage(sent, explain.Attested)
	f.deliver(route, sent)
	f.waitForTransferStage(sent, explain.PayoutDeferred, rejecter.Hex(), route.DestinationRouter.Hex(),
		devnet.EtherToWei(2).String(), "withdrawPendingNativeXGR")

	paid := f.send(route)
	f.deliver(route, paid)
	f.waitForTransferStage(paid, explain.Delivered)
}

func TestTransactionListsAllTransfers(t *testing.T) {
	f := startFixture(t, 1, nil)
	hash := f.sendTwice(f.Native.ToHub, f.send(f.Native.ToHub))
	e := f.waitForStage(hash, explain.Attested, "The same transaction holds message", ": attested.")
	if len(e.Others) != 1 || e.Others[0].MessageID == e.MessageID || e.Others[0].TxHash != hash {
		t.Errorf("the others are %+v", e.Others)
	}
}

func TestExplainEndpointIsRateLimited(t *testing.T) {
	f := startFixture(t, 1, nil)
	sent := f.send(f.ERC20.ToHub)
	f.waitForStage(sent.MessageID, explain.Attested)
	fetchExplanation := func(id string) (int, string) {
		response, err := http.Get(f.node.OpsURL + "/explain?id=" + id)
		f.must(err)
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		f.must(err)
		return response.StatusCode, string(body)
	}
	if status, body := fetchExplanation(sent.TxHash.Hex()); status != http.StatusOK ||
		!strings.HasPrefix(body, `{"stage":"attested"`) {
		t.Errorf("%d %s", status, body)
	}
	if status, body := fetchExplanation("nonsense"); status != http.StatusBadRequest ||
		!strings.Contains(body, "64 hex digits") {
		t.Errorf("%d %s", status, body)
	}
	for range 100 {
		if status, _ := fetchExplanation(sent.MessageID.Hex()); status == http.StatusTooManyRequests {
			return
		}
	}
	t.Error("no request was rate-limited")
}
