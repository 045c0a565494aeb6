package main

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/daemon"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/messages/xita"
)

// relayerFixture is a committee of one on devnet chains, with two relayers that both contracts list.
type relayerFixture struct {
	*testing.T
	net      *devnet.Net
	casper   *casper.Node
	relayers []devnet.Account
	dir      string
	file     config.File
	// receivedFrames holds the frames that the first relayer has received.
	receivedFrames chan xita.Frame
}

func newRelayerFixture(t *testing.T) *relayerFixture {
	t.Parallel()
	r := &relayerFixture{T: t, dir: t.TempDir(), receivedFrames: make(chan xita.Frame, 16)}
	var err error
	r.net, err = devnet.Start(devnet.Options{Validators: 1})
	r.requireNoError(err)
	t.Cleanup(func() { r.requireNoError(r.net.Close()) })
	r.relayers = r.net.Accounts[:2]
	addresses, locker := []common.Address{r.relayers[0].Address, r.relayers[1].Address}, r.net.Locker(r.net.Hub)
	r.casper, err = casper.Start(casper.Options{Relayers: addresses, Threshold: 2})
	r.requireNoError(err)
	t.Cleanup(r.casper.Close)
	endpoint := httptest.NewServer(relay.NewRelayerHandler(r.relayers[0].Key,
		func(_ common.Address, frame xita.Frame) { r.receivedFrames <- frame }))
	t.Cleanup(endpoint.Close)

	set, err := keys.Generate()
	set.Validator, set.BLS = r.net.Validators[0].Key, r.net.Validators[0].BLS
	r.requireNoError(errors.Join(err, set.Write(keys.DefaultPaths(r.dir)), locker.Add(t.Context(), addresses...),
		config.NewPolicyFile(r.net.Policy()).Write(filepath.Join(r.dir, "policy.toml"))))
	r.file = config.File{
		Policy: "policy.toml", Endpoints: config.NewEndpointSections(r.net.Policy()),
		Listen:    config.Listen{RPC: "127.0.0.1:0", Ops: "127.0.0.1:0"},
		P2P:       config.P2PSection{Listen: &[]string{"/ip4/127.0.0.1/tcp/0"}},
		Intervals: config.IntervalsSection{HubScan: "100ms"},
		Relayers: &config.RelayersSection{
			Registries: []config.RegistrySection{{
				Locker: locker.Address.Hex(), CasperURL: strings.TrimSuffix(r.casper.URL, "/rpc"), CasperBudget: 1000,
				ChainName: casper.ChainName, Package: r.casper.Package(),
			}},
			Peers: []config.RelayerPeerSection{{URL: endpoint.URL}},
		},
	}
	r.saveConfig()
	return r
}

func (r *relayerFixture) requireNoError(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *relayerFixture) saveConfig() string {
	path := filepath.Join(r.dir, config.FileName)
	r.requireNoError(errors.Join(os.RemoveAll(path), r.file.Write(path)))
	return path
}

func (r *relayerFixture) startDaemon() *daemon.Daemon {
	cfg, err := config.Load(r.saveConfig())
	r.requireNoError(err)
	d, err := daemon.Start(r.Context(), cfg, daemon.Options{})
	r.requireNoError(err)
	r.Cleanup(func() { r.requireNoError(d.Close()) })
	return d
}

// syncBuffer is a buffer that is safe for concurrent use. It collects both output streams of a command.
type syncBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func (r *relayerFixture) executeCommand(ctx context.Context, console io.Writer, command string) int {
	return executeCommand(ctx, console, console, append(strings.Fields(command), "--data-dir", r.dir)...)
}

// runCLI runs command, checks exitCode and that the output contains phrases, and returns the output.
func (r *relayerFixture) runCLI(command string, exitCode int, phrases ...string) string {
	r.Helper()
	var console syncBuffer
	if actual := r.executeCommand(r.Context(), &console, command); actual != exitCode {
		r.Errorf("trestle %s exits %d, expected %d:\n%s", command, actual, exitCode, &console)
	}
	return r.expectPhrases(console.String(), phrases...)
}

func (r *relayerFixture) expectPhrases(text string, phrases ...string) string {
	r.Helper()
	if isMissingPhrase(text, phrases...) {
		r.Errorf("expected %q in:\n%s", phrases, text)
	}
	return text
}

func (r *relayerFixture) fetchText(url string) string {
	response, err := http.Get(url)
	r.requireNoError(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	r.requireNoError(err)
	return string(body)
}

// expectPostStatus sends a quorum request signed by key to url, and checks the HTTP status.
func (r *relayerFixture) expectPostStatus(url string, key *ecdsa.PrivateKey, expected int) {
	r.Helper()
	request := xita.QuorumRequest{Route: r.net.ERC20.ToHub.Key, MessageID: common.Hash{1}, SourceBlock: 1}
	client := relay.NewClient("validator", chains.Secret(url), key)
	defer client.Close()
	err := client.Send(r.Context(), r.net.Validators[0].Address, request)
	if actual, _ := errors.AsType[relay.StatusError](err); int(actual) != expected &&
		(err != nil || expected != http.StatusAccepted) {
		r.Errorf("POST /message: got %v, expected %d", err, expected)
	}
}

func (r *relayerFixture) waitUntil(description string, condition func() bool) {
	r.Helper()
	for deadline := time.Now().Add(time.Minute); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.Fatalf("timed out waiting for %s", description)
		}
	}
}
