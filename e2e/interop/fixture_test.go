//go:build interop

// Package interop tests the worker against third-party software. The script `run` installs it and starts the tests.
package interop

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/ethereum/go-ethereum/ethclient"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

const (
	hubID, spokeID = 873_785_401, 873_785_402
	committeeSize  = 4
	// protocolFee is what Hyperlane's required hook charges for a dispatch, in wei.
	protocolFee = 12_345
)

// npmDirectory is where the script `run` installed the packages.
var npmDirectory = os.Getenv("TRESTLE_INTEROP_NPM")

// fixture is a committee of `trestle run` processes on two anvil chains.
type fixture struct {
	*testbed.Environment
	binary        string
	token, native devnet.RoutePair
	feeHooks      map[string]common.Address
	processes     map[*testbed.Node]*testbed.Process
	payer         devnet.Account
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newFixture(t *testing.T) *fixture {
	if npmDirectory == "" {
		t.Fatal("run this with e2e/interop/run, which installs the packages")
	}
	dir := t.TempDir()
	f := &fixture{
		feeHooks: map[string]common.Address{}, processes: map[*testbed.Node]*testbed.Process{},
		payer: newAccount(t),
	}
	var err error
	f.binary, err = testbed.BuildBinary(dir)
	requireNoError(t, err)
	f.Environment, err = testbed.New(dir, f.deploy(t), testbed.Options{})
	requireNoError(t, err)
	t.Cleanup(func() {
		for node, process := range f.processes {
			if err := process.Stop(); err != nil || t.Failed() {
				log, _ := os.ReadFile(node.LogPath())
				t.Errorf("%s (exit: %v) logged:\n%s", node.Name, err, log)
			}
		}
	})
	for _, node := range f.Validators {
		f.startProcess(t, node)
	}
	requireNoError(t, testbed.WaitUntilReady(t.Context(), f.Validators...))
	return f
}

func (f *fixture) startProcess(t *testing.T, node *testbed.Node) {
	process, err := node.StartProcess(f.binary)
	requireNoError(t, err)
	f.processes[node] = process
}

// deploy gives the hub a verifier of compressed points, and the spoke one of EIP-2537 points.
func (f *fixture) deploy(t *testing.T) *devnet.Net {
	ctx, owner := t.Context(), newAccount(t)
	targets := []devnet.DeploymentTarget{
		{Name: "hub", Domain: hubID, Format: xita.FormatCompressed},
		{Name: "spoke", Domain: spokeID},
	}
	net := &devnet.Net{}
	var genesisValidators []devnet.GenesisValidator
	for range committeeSize {
		v := devnet.Validator{Account: newAccount(t), BLS: bls.GenerateKey([]byte(rand.Text() + rand.Text()))}
		net.Validators, genesisValidators = append(net.Validators, v),
			append(genesisValidators, newGenesisValidator(t, v, targets))
	}
	for i := range targets {
		target := &targets[i]
		target.URL, target.Key = startAnvil(
			t,
			target.Domain,
			owner.Address,
			f.payer.Address,
			net.Validators[0].Address,
		), owner.Key
		hyperlane := runScript[struct{ Mailbox, FeeHook common.Address }](t, "mailbox.mjs",
			target.URL, hexutil.Encode(crypto.FromECDSA(owner.Key)), fmt.Sprint(protocolFee))
		target.Mailbox, f.feeHooks[target.Name] = hyperlane.Mailbox, hyperlane.FeeHook
	}

	var err error
	net.Deployment, err = devnet.Deploy(ctx, targets, genesisValidators)
	requireNoError(t, err)
	t.Cleanup(net.Deployment.Close)
	f.token, err = net.AddRoute(ctx, devnet.RoutePairSpec{Spoke: "spoke"})
	requireNoError(t, err)
	f.native, err = net.AddRoute(ctx, devnet.RoutePairSpec{Spoke: "spoke", Native: true})
	requireNoError(t, err)

	// A spoke needs two providers. With no fault set, a provider proxies anvil unchanged.
	for i, providerNames := range [][]string{{"local"}, {"amber", "birch"}} {
		for _, providerName := range providerNames {
			p, err := provider.Start(providerName, targets[i].URL)
			requireNoError(t, err)
			t.Cleanup(p.Close)
			net.Chains[i].Providers = append(net.Chains[i].Providers, p)
		}
	}
	return net
}

func newGenesisValidator(t *testing.T, v devnet.Validator, targets []devnet.DeploymentTarget) devnet.GenesisValidator {
	genesisValidator := devnet.GenesisValidator{
		Address: v.Address, Key: v.BLS.PublicKey(), Proofs: map[string]xita.Signature{},
	}
	keyEIP2537, err := bls.EncodeKeyEIP2537(genesisValidator.Key)
	requireNoError(t, err)
	for _, target := range targets {
		genesisValidator.Proofs[target.Name] = v.Sign(xita.Bootstrap{
			OriginChainID:     hubID,
			DestinationDomain: target.Domain,
			Validator:         v.Address,
			Key:               genesisValidator.Key,
			KeyEIP2537:        keyEIP2537,
		}.Encode())
	}
	return genesisValidator
}

func newAccount(t *testing.T) devnet.Account {
	key, err := crypto.GenerateKey()
	requireNoError(t, err)
	return devnet.Account{Address: crypto.PubkeyToAddress(key.PublicKey), Key: key}
}

// startAnvil runs a chain whose safe block trails its head by two, and returns its URL.
func startAnvil(t *testing.T, chainID uint32, funded ...common.Address) string {
	binaries, _ := filepath.Glob(filepath.Join(npmDirectory, "node_modules/@foundry-rs/anvil-*/bin/anvil"))
	if len(binaries) != 1 {
		t.Fatalf("found %d builds of anvil, expected one for this platform", len(binaries))
	}
	port, err := testbed.AllocatePort()
	requireNoError(t, err)
	anvil := exec.Command(binaries[0], "--quiet", "--host", "127.0.0.1", "--port", fmt.Sprint(port),
		"--chain-id", fmt.Sprint(chainID), "--hardfork", "prague", "--cache-path", t.TempDir(),
		"--block-time", "0.5", "--mixed-mining", "--slots-in-an-epoch", "2")
	anvil.Stderr = os.Stderr
	requireNoError(t, anvil.Start())
	t.Cleanup(func() {
		_ = anvil.Process.Kill()
		_ = anvil.Wait()
	})

	url := fmt.Sprintf("http://127.0.0.1:%d", port)
	client, err := ethclient.Dial(url)
	requireNoError(t, err)
	defer client.Close()
	for _, account := range funded {
		requireNoError(t, testbed.WaitUntil(t.Context(), "anvil", func() error {
			return client.Client().CallContext(
				t.Context(),
				nil,
				"anvil_setBalance",
				account,
				(*hexutil.Big)(devnet.EtherToWei(1_000_000)),
			)
		}))
	}
	return url
}

// runScript runs the JavaScript file called name in npmDirectory, and decodes its JSON output.
func runScript[T any](t *testing.T, name string, args ...string) T {
	t.Helper()
	source, err := os.Open(name)
	requireNoError(t, err)
	defer source.Close()
	node := exec.CommandContext(t.Context(), "node", append([]string{"--input-type=module", "-"}, args...)...)
	node.Dir, node.Stdin = npmDirectory, source
	return runJSONCommand[T](t, node)
}

// runJSONCommand runs command and decodes its JSON output.
func runJSONCommand[T any](t *testing.T, command *exec.Cmd) (result T) {
	t.Helper()
	var stderr strings.Builder
	command.Stderr = &stderr
	out, err := command.Output()
	if err == nil {
		err = json.Unmarshal(out, &result)
	}
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", filepath.Base(command.Path), err, out, &stderr)
	}
	return result
}

// fetchProcessor returns the account that delivered message, from Hyperlane's Mailbox. The reference Mailbox has no
// such method.
func fetchProcessor(ctx context.Context, c *devnet.Chain, message common.Hash) (common.Address, error) {
	selector := crypto.Keccak256([]byte("processor(bytes32)"))[:4]
	word, err := c.Client.CallContract(ctx, contracts.Call{To: &c.Mailbox, Data: append(selector, message[:]...)}, nil)
	return common.BytesToAddress(word), err
}

func (f *fixture) fetchCollectedFees(t *testing.T, c *devnet.Chain) uint64 {
	collected, err := c.Client.BalanceAt(t.Context(), f.feeHooks[c.Name], nil)
	requireNoError(t, err)
	return collected.Uint64()
}
