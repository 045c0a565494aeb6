package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm/program"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// committeeFixture is a devnet with running workers.
type committeeFixture struct {
	*testing.T
	*testbed.Environment
}

// newCommitteeFixture enables automatic delivery on the first validator if hasDelivery is set.
func newCommitteeFixture(t *testing.T, validatorCount int, hasDelivery bool) committeeFixture {
	t.Parallel()
	net, err := devnet.Start(devnet.Options{Validators: validatorCount})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, net.Close()) })
	env, err := testbed.New(t.TempDir(), net, testbed.Options{NonMembers: 1, Observers: 1})
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, env.Close()) })
	if first := env.Validators[0]; hasDelivery {
		first.File.Delivery = &config.DeliverySection{KeyFile: filepath.Join(first.Dir, "delivery.key"),
			Rank: new(uint8)}
		requireNoError(t, errors.Join(keys.WriteAccount(first.File.Delivery.KeyFile, "", net.Accounts[0].Key),
			first.Save()))
	}
	requireNoError(t, env.StartAll(t.Context()))
	return committeeFixture{t, env}
}

func (f committeeFixture) runCLI(node *testbed.Node, exitCode int, commandLine string, phrases ...string) []byte {
	f.Helper()
	return runCommand(f.T, exitCode, append(strings.Fields(commandLine), "--data-dir", node.Dir), phrases...)
}

func (f committeeFixture) waitUntil(description string, condition func(context.Context) (bool, error)) {
	f.Helper()
	requireNoError(f.T, testbed.WaitUntil(f.Context(), description, func() error {
		if isMet, err := condition(f.Context()); !isMet {
			return errors.Join(errors.New("not yet"), err)
		}
		return nil
	}))
}

func (f committeeFixture) isMember(c *devnet.Chain, node *testbed.Node) bool {
	set, err := c.ValidatorSet(f.Context())
	requireNoError(f.T, err)
	return set.Index(node.Address) >= 0
}

func (f committeeFixture) fetchNonce(c *devnet.Chain, account common.Address) uint64 {
	nonce, err := c.Client.NonceAt(f.Context(), account, nil)
	requireNoError(f.T, err)
	return nonce
}

// waitForAttestation also waits for each node's own evidence, which may arrive after a peer's quorum.
func (f committeeFixture) waitForAttestation(sent devnet.SentTransfer, nodes ...*testbed.Node) {
	f.Helper()
	for _, node := range nodes {
		f.waitUntil("the attestation", func(ctx context.Context) (bool, error) {
			e, err := explain.Explain(ctx, node.Daemon.Worker, sent.MessageID)
			transfer, _, storeErr := node.Daemon.Worker.Store().LoadTransfer(e.Route, sent.MessageID)
			return transfer.Evidence != nil &&
				(e.Stage == explain.Attested || e.Stage == explain.DeliveryReverts), errors.Join(err, storeErr)
		})
	}
}

func decodeJSON[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	requireNoError(t, json.Unmarshal(text, &value))
	return value
}

type proposalResult struct {
	ProposalID       common.Hash
	Approved, Quorum bool
}

func TestGovernanceDuringTransfers(t *testing.T) {
	f := newCommitteeFixture(t, 4, true)
	net, v, candidate, recipient := f.Net, f.Validators, f.NonMembers[0], common.Address{0xaa}
	var sent []devnet.SentTransfer
	sendTransfers := func() {
		for _, route := range []devnet.Route{net.ERC20.ToHub, net.ERC20.FromHub} {
			transfer, err := route.Send(t.Context(), recipient, devnet.EtherToWei(1))
			requireNoError(t, err)
			sent = append(sent, transfer)
		}
	}
	requireNoError(t, candidate.Start(t.Context()))

	for _, c := range []*devnet.Chain{net.Alpha, net.Hub} {
		sendTransfers()
		joined := decodeJSON[setActiveResult](t,
			f.runCLI(candidate, 0, "set-active --json --active TRUE --chain "+c.Name))
		if !joined.HasChanged || !joined.IsActive || joined.SetID != 2 || joined.TxHash == (common.Hash{}) ||
			!f.isMember(c, candidate) {
			t.Fatalf("joining %s returned %+v", c.Name, joined)
		}
	}
	f.runCLI(candidate, 0, "set-active --active true --chain alpha", "is already in")
	if n := f.fetchNonce(net.Alpha, candidate.Address); n != 2 {
		t.Errorf("a proof and a change took %d transactions", n)
	}

	sendTransfers()
	f.runCLI(v[1], 0, "set-active --active false --chain alpha", "has left")
	sendTransfers()
	requireNoError(t, net.SetStaked(t.Context(), v[2].Address, false))
	f.waitUntil("the forced removal", func(context.Context) (bool, error) {
		return !slices.ContainsFunc(net.Chains, func(c *devnet.Chain) bool { return f.isMember(c, v[2]) }), nil
	})
	f.runCLI(v[2], 1, "set-active --active true --chain alpha", "not active in the hub's staking contract")

	sendTransfers()
	f.runCLI(v[0], 0, "fee create --source beta --fee-wei 1 --nonce 010", "nonce 10 valid")
	const fee int64 = 3 * devnet.InitialFee
	proposal := decodeJSON[proposalResult](t, f.runCLI(v[0], 0,
		fmt.Sprint("fee create --json --source alpha --fee-wei ", fee)))
	id := " --proposal-id " + proposal.ProposalID.Hex()
	var quorum xita.FeeQuorumDocument
	if err := v[0].Call(t.Context(), &quorum, "xgr_getILNGovernanceQuorum", proposal.ProposalID); proposal.Approved ||
		!strings.Contains(fmt.Sprint(err), "incomplete") {
		t.Fatalf("a new proposal is %+v, with the quorum %v", proposal, err)
	}
	f.runCLI(v[1], 1, "fee approve"+id, "not an eligible member")
	f.runCLI(v[0], 1, "fee execute"+id, "0 of the 2 approvals")
	f.runCLI(v[3], 0, "fee approve"+id)
	f.runCLI(candidate, 0, "fee approve"+id)
	f.waitUntil("the quorum", func(ctx context.Context) (bool, error) {
		err := v[0].Call(ctx, &quorum, "xgr_getILNGovernanceQuorum", proposal.ProposalID)
		return err == nil, err
	})
	if first := f.runCLI(v[0], 0, "fee execute --json"+id,
		`"nonce": 1`); string(first) != string(f.runCLI(v[0], 0, "fee execute --json"+id)) {
		t.Error("executing again returned another transaction")
	}
	sendTransfers()
	if paidFee := sent[len(sent)-2].Fee; paidFee != quorum.ValidatorFeeWei || paidFee.Big().Int64() != fee {
		t.Errorf("a transfer paid %s, and the quorum is for %s", paidFee, quorum.ValidatorFeeWei)
	}

	for _, transfer := range sent {
		f.waitUntil("a delivery", func(ctx context.Context) (bool, error) { return net.Delivered(ctx, transfer) })
	}
	for _, route := range []devnet.Route{net.ERC20.ToHub, net.ERC20.FromHub} {
		if actual, err := route.FetchDestinationBalance(t.Context(), recipient); err != nil ||
			actual.Cmp(devnet.EtherToWei(int64(len(sent)/2))) != 0 {
			t.Errorf("the recipient has %v on %s: %v", actual, route.Destination.Name, err)
		}
	}
}

func TestJoinSurvivesTimeoutAndRestart(t *testing.T) {
	f := newCommitteeFixture(t, 1, false)
	member, candidate, alpha := f.Validators[0], f.NonMembers[0], f.Net.Alpha
	// A running worker stays reachable while its configuration is invalid.
	requireNoError(t, os.WriteFile(member.ConfigPath, []byte("broken"), 0o600))
	f.runCLI(member, 1, "set-active --active false --chain alpha", "only member")
	requireNoError(t, member.Save())
	f.runCLI(member, 1, "set-active --active false --chain nowhere", "none of the networks")
	f.runCLI(member, 2, "set-active --active maybe --chain alpha", "--active true")
	f.runCLI(member, 2, "fee create --source alpha --fee-wei 1.5", "decimal")
	f.runCLI(member, 2, "fee create --source alpha --fee-wei 1 --ttl 11m", "--ttl")
	f.runCLI(member, 1, "fee approve --proposal-id "+common.Hash{1}.Hex(), "has not received")

	requireNoError(t, errors.Join(member.Stop(), candidate.Start(t.Context())))
	f.runCLI(candidate, 1, "set-active --active true --chain alpha --timeout 2s", "a transaction may have been sent")
	f.waitUntil("the possession proof", func(context.Context) (bool, error) {
		return f.fetchNonce(alpha, candidate.Address) == 1, nil
	})
	requireNoError(t, errors.Join(candidate.Stop(), member.Start(t.Context()), candidate.Start(t.Context())))
	f.waitUntil("membership", func(context.Context) (bool, error) { return f.isMember(alpha, candidate), nil })
	if n := f.fetchNonce(alpha, candidate.Address); n != 2 {
		t.Errorf("a proof and a change took %d transactions", n)
	}
}

func TestDeliverOnRequest(t *testing.T) {
	f := newCommitteeFixture(t, 1, false)
	node, observer := f.Validators[0], f.Observers[0]
	requireNoError(t, observer.Start(t.Context()))
	f.runCLI(node, 1, "deliver "+common.Hash{1}.Hex(), "cannot be delivered now")
	sent, err := f.Net.Native.FromHub.Send(t.Context(), common.Address{0xbb}, devnet.EtherToWei(1))
	requireNoError(t, err)
	f.waitForAttestation(sent, node, observer)
	f.runCLI(observer, 1, "deliver "+sent.MessageID.Hex(), "an observer has no key", "[delivery]")
	f.runCLI(observer, 1, "set-active --active true --chain beta", "an observer has no key")
	f.runCLI(node, 0, "deliver "+sent.TxHash.Hex(), "is delivered on beta")
	f.runCLI(node, 0, "deliver "+sent.MessageID.Hex(), "already delivered")
	if delivered, err := f.Net.Delivered(t.Context(), sent); !delivered || f.fetchNonce(f.Net.Beta, node.Address) != 1 {
		t.Errorf("not delivered by one transaction: %v", err)
	}

	routerBalance, err := f.Net.Hub.Client.BalanceAt(t.Context(), f.Net.Native.ToHub.DestinationRouter, nil)
	requireNoError(t, err)
	oversized, err := f.Net.Native.ToHub.Send(t.Context(), common.Address{0xbb},
		new(big.Int).Add(routerBalance, common.Big1))
	requireNoError(t, err)
	f.waitForAttestation(oversized, node)
	f.runCLI(node, 1, "deliver "+oversized.MessageID.Hex(), "would revert", "the router is short of coin",
		"has "+routerBalance.String())
	if n := f.fetchNonce(f.Net.Hub, node.Address); n != 0 {
		t.Errorf("%d transactions were sent, expected none", n)
	}
}

func TestObserverDeliveryGasCapAndLowBalance(t *testing.T) {
	f := newCommitteeFixture(t, 1, false)
	validator, observer, payer := f.Validators[0], f.Observers[0], f.Net.Accounts[1]
	section := &config.DeliverySection{KeyFile: filepath.Join(observer.Dir, "delivery.key"), GasCap: 50_000,
		LowBalance: 1e12, Rank: new(uint8(255))}
	observer.File.Delivery = section
	requireNoError(t, errors.Join(keys.WriteAccount(section.KeyFile, "", payer.Key), observer.Save(),
		observer.Start(t.Context())))
	route := f.Net.Native.FromHub
	sent, err := route.Send(t.Context(), common.Address{0xdd}, devnet.EtherToWei(1))
	requireNoError(t, err)
	f.waitForAttestation(sent, observer)
	f.runCLI(observer, 1, "deliver "+sent.MessageID.Hex(), "the cap is 50000")
	f.waitUntil("the warning", func(ctx context.Context) (bool, error) {
		status, err := observer.FetchStatus(ctx)
		return strings.Contains(fmt.Sprint(status), "balance is low"), err
	})

	section.GasCap = 0
	requireNoError(t, errors.Join(observer.Stop(), observer.Save(), observer.Start(t.Context())))
	f.waitForAttestation(sent, observer)
	f.runCLI(observer, 0, "deliver "+sent.MessageID.Hex(), "is delivered on beta")
	if payerNonce, validatorNonce := f.fetchNonce(f.Net.Beta, payer.Address),
		f.fetchNonce(f.Net.Beta, validator.Address); payerNonce != 1 || validatorNonce != 0 {
		t.Errorf("the delivery key sent %d transactions, and the validator's %d", payerNonce, validatorNonce)
	}

	// Two senders on one account would race for its nonces.
	requireNoError(t, validator.Stop())
	copiedKeyPath := filepath.Join(validator.Dir, "copy.key")
	requireNoError(t, keys.WriteAccount(copiedKeyPath, "", validator.Key))
	for _, path := range []string{copiedKeyPath, keys.DefaultPaths(validator.Dir).Validator} {
		validator.File.Delivery = &config.DeliverySection{KeyFile: path}
		requireNoError(t, validator.Save())
		if err := validator.Start(t.Context()); !strings.Contains(fmt.Sprint(err), "a separate key") {
			t.Errorf("a start with %s returned %v", path, err)
		}
	}
}

func TestFailedDeliveryDoesNotBlockOtherTransfers(t *testing.T) {
	f := newCommitteeFixture(t, 1, false)
	node, route := f.Validators[0], f.Net.Native.ToHub
	routerBalance, err := f.Net.Hub.Client.BalanceAt(t.Context(), route.DestinationRouter, nil)
	requireNoError(t, err)
	sendTemplate := func(amount *big.Int) *types.Transaction {
		sent, err := route.Send(t.Context(), common.Address{0xee}, amount)
		requireNoError(t, err)
		tx, _, err := route.Source.Client.TransactionByHash(t.Context(), sent.TxHash)
		requireNoError(t, err)
		return tx
	}
	// sendBatch repeats the templates' calls in one transaction, from a contract's constructor.
	sendBatch := func(nonce uint64, templates ...*types.Transaction) common.Hash {
		code, value := program.New(), new(big.Int)
		for _, m := range templates {
			code.Mstore(m.Data(), 0).Call(nil, *m.To(), m.Value(), 0, len(m.Data()), 0, 0)
			value.Add(value, m.Value())
		}
		tx := types.MustSignNewTx(f.Net.Accounts[0].Key, types.LatestSignerForChainID(templates[0].ChainId()),
			&types.LegacyTx{Nonce: nonce, Gas: 10_000_000, GasPrice: big.NewInt(1e11), Value: value,
				Data: code.Bytes()})
		requireNoError(t, route.Source.Client.SendTransaction(t.Context(), tx))
		return tx.Hash()
	}
	small, oversized := sendTemplate(common.Big1), sendTemplate(new(big.Int).Add(routerBalance, common.Big1))
	overLimitTx, twoTransferTx := sendBatch(0, slices.Repeat([]*types.Transaction{small}, explain.MaxTransfers+1)...),
		sendBatch(1, oversized, small)
	f.waitUntil("both attestations", func(ctx context.Context) (bool, error) {
		e, err := explain.Explain(ctx, node.Daemon.Worker, twoTransferTx)
		var stages []explain.Stage
		for _, explanation := range append(e.Others, e) {
			stages = append(stages, explanation.Stage)
		}
		return slices.Contains(stages, explain.Attested) && slices.Contains(stages, explain.DeliveryReverts), err
	})
	f.runCLI(node, 1, "deliver "+twoTransferTx.Hex(), "is not delivered: ", "short of coin", "is delivered on hub",
		"not every transfer")
	f.runCLI(node, 1, "deliver "+overLimitTx.Hex(), "by its message ID")
}

func TestDeliveryReplacesStuckTransaction(t *testing.T) {
	f := newCommitteeFixture(t, 1, true)
	payer, alpha := f.Net.Accounts[0], f.Net.Alpha
	signer := types.LatestSignerForChainID(new(big.Int).SetUint64(alpha.ChainID))
	// No block includes a transaction that offers less than the base fee.
	stuck := types.MustSignNewTx(payer.Key, signer,
		&types.LegacyTx{To: &payer.Address, Gas: 21_000, GasPrice: big.NewInt(2)})
	requireNoError(t, alpha.Client.SendTransaction(t.Context(), stuck))
	sent, err := f.Net.ERC20.FromHub.Send(t.Context(), common.Address{0xcc}, devnet.EtherToWei(1))
	requireNoError(t, err)
	f.waitUntil("the delivery", func(ctx context.Context) (bool, error) { return f.Net.Delivered(ctx, sent) })
	if n := f.fetchNonce(alpha, payer.Address); n != 1 {
		t.Errorf("the account has nonce %d, expected 1", n)
	}
}

func TestBootstrapProofNeedsOnlyKeys(t *testing.T) {
	dir := t.TempDir()
	result := decodeJSON[initResult](t, runCommand(t, 0, []string{"init", "--data-dir", dir, "--json"}))
	args := []string{"bootstrap-proof", "--data-dir", dir, "--json", "--origin-chain-id", "01643",
		"--destination-domain", "08453"}
	runCommand(t, 2, args[:6], "neither of them zero")
	printed := runCommand(t, 0, args)
	requireNoError(t, os.Remove(result.Config))
	runCommand(t, 0, args, string(printed))

	proof, scheme := decodeJSON[bootstrapProof](t, printed), bls.New()
	payload, err := xita.DecodeBootstrap(proof.Payload)
	requireNoError(t, err)
	signature, err := xita.SignatureFromEIP2537(proof.Proof)
	requireNoError(t, err)
	input := bls.VerifyInput{Digest: scheme.Hash(proof.Payload), Keys: []xita.PublicKey{proof.Key},
		Signatures: []xita.Signature{signature}}
	if payload.Validator != result.Address || payload.OriginChainID != 1643 || payload.DestinationDomain != 8453 ||
		scheme.Verify([]bls.VerifyInput{input})[0] == nil {
		t.Errorf("no proof of %s: %s", result.Address, printed)
	}
	input.Signatures = []xita.Signature{xita.Signature(proof.CompressedProof)}
	if len(proof.CompressedProof) != 96 || scheme.Verify([]bls.VerifyInput{input})[0] == nil ||
		proof.SignatureScheme != "bls" {
		t.Errorf("no compressed proof or signature scheme: %s", printed)
	}
}
