package explain_test

import (
	"cmp"
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm/program"
	"github.com/ethereum/go-ethereum/params"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// fixture is a committee on chains that mine only on request. Explain runs against its first validator.
type fixture struct {
	*testing.T
	*devnet.Net
	env  *testbed.Environment
	node *testbed.Node
}

var recipient = common.HexToAddress("0xbeef")

func startFixture(t *testing.T, validatorCount int, configureIntervals func(*messages.Intervals)) fixture {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: validatorCount, Manual: true})
	f := fixture{T: t, Net: net}
	f.must(err)
	t.Cleanup(func() { f.must(net.Close()) })
	intervals := testbed.ShortIntervals()
	intervals.HubScan, intervals.SpokeScan = 200*time.Millisecond, 200*time.Millisecond
	intervals.Retry = 300 * time.Millisecond
	if configureIntervals != nil {
		configureIntervals(&intervals)
	}
	f.env, err = testbed.New(t.TempDir(), net, testbed.Options{Intervals: intervals})
	f.must(err)
	t.Cleanup(func() { f.must(f.env.Close()) })
	f.must(f.env.StartAll(t.Context()))
	f.node = f.env.Validators[0]
	return f
}

func (f fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

// send makes a transfer of one coin or token on route, and finalizes its block.
func (f fixture) send(route devnet.Route) devnet.SentTransfer {
	f.Helper()
	sent, err := route.Send(f.Context(), recipient, devnet.EtherToWei(1))
	f.must(err)
	f.must(f.Finalize())
	return sent
}

func (f fixture) deliver(route devnet.Route, sent devnet.SentTransfer) *types.Receipt {
	f.Helper()
	attestation, err := f.Attest(f.Context(), route, sent)
	f.must(err)
	receipt, err := f.Deliver(f.Context(), attestation, sent.Message)
	f.must(err)
	return receipt
}

// waitForStage polls Explain for id until it returns stage and a text that contains all phrases.
func (f fixture) waitForStage(id common.Hash, stage explain.Stage, phrases ...string) (e explain.Explanation) {
	f.Helper()
	ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
	defer cancel()
	f.must(testbed.WaitUntil(ctx, "stage "+string(stage), func() (err error) {
		e, err = explain.Explain(f.Context(), f.node.Daemon.Worker, id)
		if err != nil {
			return err
		}
		text := strings.Join(append([]string{e.Summary, e.Advice}, e.Details...), "\n")
		isMissing := func(phrase string) bool { return !strings.Contains(text, phrase) }
		if e.Stage != stage || e.Summary == "" || e.Advice == "" || slices.ContainsFunc(phrases, isMissing) {
			time.Sleep(100 * time.Millisecond) // Each Explain makes several RPC calls.
			return fmt.Errorf("expected %q, got %s: %s", phrases, e.Stage, text)
		}
		return f.checkListedStage(e)
	}))
	return e
}

// checkListedStage returns an error if the history lists the transfer of e with a stage other than e.Stage.
func (f fixture) checkListedStage(e explain.Explanation) error {
	// These stages require a chain read, which the history does not make, so it lists the preceding stage.
	listedStages := map[explain.Stage]explain.Stage{
		explain.DeliveryReverts: explain.Attested, explain.PayoutDeferred: explain.Delivered,
	}
	listed, err := history.NewReader(f.node.Daemon.Worker).FindTransfers(e.MessageID)
	// The history shows a journal record's last attempt, and explain makes a new one.
	isVerified := len(listed) > 0 && !listed[0].Times.Verified.IsZero()
	if isVerified && listed[0].Stage != cmp.Or(listedStages[e.Stage], e.Stage) {
		time.Sleep(100 * time.Millisecond)
		return fmt.Errorf("the list shows %s, and explain %s", listed[0].Stage, e.Stage)
	}
	return err
}

// waitForTransferStage runs waitForStage with the message ID and with the transaction hash of sent.
func (f fixture) waitForTransferStage(sent devnet.SentTransfer, stage explain.Stage, phrases ...string) {
	f.Helper()
	for _, id := range []common.Hash{sent.MessageID, sent.TxHash} {
		if e := f.waitForStage(id, stage, phrases...); e.MessageID != sent.MessageID || e.Route != sent.Route ||
			e.Block != sent.Block {
			f.Errorf("the explanation of %s describes another transfer: %+v", id, e)
		}
	}
}

// sendTwice makes two transfers in one transaction, by deploying a contract whose constructor repeats the call of
// original twice.
func (f fixture) sendTwice(route devnet.Route, original devnet.SentTransfer) common.Hash {
	f.Helper()
	client := route.Source.Client
	template, _, err := client.TransactionByHash(f.Context(), original.TxHash)
	f.must(err)
	code := program.New().Mstore(template.Data(), 0)
	for range 2 {
		code.Call(nil, *template.To(), template.Value(), 0, len(template.Data()), 0, 0)
	}
	tx, err := types.SignNewTx(f.Accounts[0].Key, types.LatestSignerForChainID(template.ChainId()), &types.LegacyTx{
		Gas: 3_000_000, GasPrice: big.NewInt(100 * params.GWei), Value: new(big.Int).Lsh(template.Value(), 1),
		Data: code.Bytes(),
	})
	f.must(err)
	f.must(client.SendTransaction(f.Context(), tx))
	f.must(testbed.WaitUntil(f.Context(), "the transaction's block", func() error {
		f.must(f.Mine(route.Source, 1))
		_, err := client.TransactionReceipt(f.Context(), tx.Hash())
		return err
	}))
	f.must(f.Finalize())
	return tx.Hash()
}
