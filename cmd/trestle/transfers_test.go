package main

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/history"
	"github.com/trestle/trestle/internal/testbed"
)

func TestHistoryCommands(t *testing.T) {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: 1})
	requireNoError(t, err)
	defer net.Close()
	env, err := testbed.New(t.TempDir(), net, testbed.Options{})
	requireNoError(t, err)
	defer env.Close()
	requireNoError(t, env.StartAll(t.Context()))
	node, route, recipient := env.Validators[0], net.ERC20.ToHub, common.HexToAddress("0xbeef")
	dataDir := node.Dir
	runCLI := func(exitCode int, commandLine string, phrases ...string) []byte {
		t.Helper()
		return runCommand(t, exitCode, append(strings.Fields(commandLine), "--data-dir", dataDir), phrases...)
	}
	listTransfers := func(flags string) []history.Transfer {
		var page history.Page
		requireNoError(t, json.Unmarshal(runCLI(0, "transfers --json "+flags), &page))
		return page.Transfers
	}

	var sent [2]devnet.SentTransfer
	for i := range sent {
		sent[i], err = route.Send(t.Context(), recipient, devnet.EtherToWei(int64(i+1)))
		requireNoError(t, err)
		_, err = node.WaitForAttestation(t.Context(), sent[i], 0)
		requireNoError(t, err)
	}
	attestation, err := net.Attest(t.Context(), route, sent[0])
	requireNoError(t, err)
	receipt, err := net.Deliver(t.Context(), attestation, sent[0].Message)
	requireNoError(t, err)
	var delivered history.Transfer
	requireNoError(t, testbed.WaitUntil(t.Context(), "the delivery in the history", func() error {
		listed := listTransfers("--stage delivered")
		if len(listed) != 1 || listed[0].DeliveryTxHash == nil || listed[0].Address == nil {
			return fmt.Errorf("got %+v", listed)
		}
		delivered = listed[0]
		return nil
	}))
	if *delivered.DeliveryTxHash != receipt.TxHash || *delivered.TxHash != sent[0].TxHash || delivered.Sender == nil ||
		delivered.Amount.Big().Cmp(devnet.EtherToWei(1)) != 0 || *delivered.Fee != sent[0].Fee ||
		delivered.Times.Sent.IsZero() || delivered.Times.Delivered.Before(delivered.Times.Attested) {
		t.Errorf("got %+v for %+v", delivered, sent[0])
	}

	token := delivered.Address.Hex()
	runCLI(0, "pause "+route.Key.ID.Hex()[:8]+" --reason =audit", route.Key.String())
	runCLI(1, "pause iln_", "ambiguous")
	runCLI(2, "pause hub --all", "either")
	runCLI(0, "pause --all", "hub was running now paused", "beta was running now paused")
	runCLI(0, "resume --all", "beta was paused")

	checkQueries := func() {
		t.Helper()
		runCLI(0, "transfers", "delivered "+delivered.RouteLabel+" 1 TEST 0x000000000000000000000000000000000000beef",
			"attested "+delivered.RouteLabel+" 2 TEST")
		runCLI(0, "transfers --summary --token "+token, "2 3 TEST 2 TEST", "1 attested, 1 delivered")
		runCLI(0, "transfers --older-than 1h", "No transfer matches.")
		undelivered := listTransfers("--stage undelivered --since 1h --network HUB --recipient " + recipient.Hex())
		if len(undelivered) != 1 || undelivered[0].Stage != explain.Attested || len(listTransfers("--limit 1")) != 1 ||
			len(listTransfers("--until 2020-01-01")) != 0 {
			t.Errorf("the filters selected %+v", undelivered)
		}
		rows, err := csv.NewReader(bytes.NewReader(runCLI(0, "transfers --csv"))).ReadAll()
		if err != nil || len(rows) != 3 || rows[2][0] != sent[1].MessageID.Hex() {
			t.Errorf("got CSV %q: %v", rows, err)
		}
		runCLI(0, "signatures --since 1h", "transfer 1 ", "2 TEST "+strings.Join(undelivered[0].Providers, ", "))
		runCLI(0, "routes", delivered.RouteLabel, "paused: =audit", " native ")
		runCLI(0, "routes --csv", ",paused,'=audit")
		runCLI(0, "explain "+sent[0].TxHash.Hex(), "delivered: ", "amount 1 TEST", "delivery "+receipt.TxHash.Hex(),
			"signers "+delivered.ListSigners()[0])
		runCLI(0, "explain --csv "+sent[1].MessageID.Hex(), ",attested,", ",2000000000000000000,")
		runCLI(2, "transfers --stage done", `invalid --stage "done"`)
		runCLI(2, "signatures --since tuesday", `invalid --since "tuesday"`)
		runCLI(2, "routes --json --csv", "mutually exclusive")
	}
	checkQueries()
	backup := filepath.Join(t.TempDir(), "backup")
	runCLI(0, "backup "+backup)
	requireNoError(t, node.Stop())
	checkQueries()
	runCLI(1, "explain "+receipt.BlockHash.Hex(), "no worker is running", "no such transfer")
	dataDir = t.TempDir()
	runCLI(0, "restore "+backup)
	checkQueries()
}

func TestEscapeFormula(t *testing.T) {
	for cell, expected := range map[string]string{
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "-1": "'-1", "a;+1": "a;'+1", "cannot-sign": "cannot-sign",
	} {
		if actual := escapeFormula(cell); actual != expected {
			t.Errorf("got %q, expected %q", actual, expected)
		}
	}
}
