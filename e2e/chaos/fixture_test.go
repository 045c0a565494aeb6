//go:build chaos

package chaos

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"math/big"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/testbed"
)

// fixture is a devnet with its validators as processes. Call its methods only from the test's goroutine.
type fixture struct {
	*testbed.Environment
	t          *testing.T
	binaryPath string
	processes  map[*testbed.Node]*testbed.Process
}

func newFixture(t *testing.T, validators int) *fixture {
	net, err := devnet.Start(devnet.Options{Validators: validators})
	requireNoError(t, err)
	t.Cleanup(func() { net.Close() })
	// The path of the admin socket must fit a socket address.
	dir, err := os.MkdirTemp("", "chaos")
	requireNoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the logs and stores are kept in", dir)
		} else {
			os.RemoveAll(dir)
		}
	})
	env, err := testbed.New(dir, net, testbed.Options{})
	requireNoError(t, err)
	fx := &fixture{Environment: env, t: t, binaryPath: *binary, processes: map[*testbed.Node]*testbed.Process{}}
	t.Cleanup(func() {
		for node, process := range fx.processes {
			process.Kill()
			fx.checkLog(node)
		}
	})
	return fx
}

// authorizeRelayer enables relayer admission, so that POST /message is served, and returns the only relayer.
func (fx *fixture) authorizeRelayer() devnet.Account {
	relayer, locker := fx.Net.Accounts[0], fx.Net.Locker(fx.Net.Hub)
	requireNoError(fx.t, locker.Add(fx.t.Context(), relayer.Address))
	chain, err := casper.Start(casper.Options{Relayers: []common.Address{relayer.Address}, Threshold: 1})
	requireNoError(fx.t, err)
	fx.t.Cleanup(chain.Close)
	for _, node := range fx.Validators {
		node.File.Relayers = &config.RelayersSection{Registries: []config.RegistrySection{
			{
				Locker:       locker.Address.Hex(),
				CasperURL:    chain.URL,
				CasperBudget: 100,
				ChainName:    casper.ChainName,
				Package:      chain.Package(),
			},
		}}
	}
	return relayer
}

// startPeer starts a peer with a new identity. Its validator key defaults to that of a non-member.
func (fx *fixture) startPeer(c p2p.Config) (*p2p.Node, error) {
	identity, err := keys.Generate()
	if err != nil {
		return nil, err
	}
	c.Key, c.Validator = identity.Network, cmp.Or(c.Validator, fx.Net.NonMembers[0].Key)
	c.ChainID, c.Committee = fx.Net.Hub.ChainID, fx.Net.Policy().CommitteeID()
	return p2p.Start(c)
}

func (fx *fixture) startProcess(node *testbed.Node) {
	requireNoError(fx.t, node.Save())
	fx.startProcessWithoutSaving(node)
}

// startProcessWithoutSaving starts a worker without rewriting its configuration file.
func (fx *fixture) startProcessWithoutSaving(node *testbed.Node) {
	process, err := node.StartProcess(fx.binaryPath)
	requireNoError(fx.t, err)
	fx.processes[node] = process
}

// tryStart starts a worker, and returns its log up to the point where it has started or exited.
func (fx *fixture) tryStart(node *testbed.Node) (log string, hasStarted bool) {
	logOffset := len(fx.readLog(node))
	fx.startProcessWithoutSaving(node)
	fx.waitUntil("the worker to start or exit", func() error {
		hasExited := fx.hasExited(node)
		log = fx.readLog(node)[logOffset:]
		hasStarted = strings.Contains(log, `"msg":"started"`)
		if !hasStarted && !hasExited {
			return errors.New("the worker is starting")
		}
		return nil
	})
	return log, hasStarted
}

func (fx *fixture) runCommand(args ...string) {
	fx.t.Helper()
	if out, err := exec.Command(fx.binaryPath, args...).CombinedOutput(); err != nil {
		fx.t.Fatalf("%s: %v: %s", args, err, out)
	}
}

// completeTransfer sends a transfer from a spoke to the hub, and delivers it with the attestation of node.
func (fx *fixture) completeTransfer(node *testbed.Node) {
	fx.t.Helper()
	sent, err := fx.Net.ERC20.ToHub.Send(fx.t.Context(), common.Address{1}, big.NewInt(1))
	requireNoError(fx.t, errors.Join(err, fx.Net.Finalize()))
	fx.waitUntil("a delivery", func() error {
		fx.assertRunning(node)
		attestation, err := node.FetchAttestation(fx.t.Context(), sent, 0)
		if err == nil {
			_, err = fx.Net.Deliver(fx.t.Context(), attestation, sent.Message)
		}
		return err
	})
}

func (fx *fixture) startAll() {
	for _, node := range fx.Validators {
		fx.startProcess(node)
	}
	fx.waitUntilReady()
}

func (fx *fixture) waitUntilReady() {
	fx.t.Helper()
	ctx, cancel := context.WithTimeout(fx.t.Context(), waitTimeout)
	defer cancel()
	requireNoError(fx.t, testbed.WaitUntilReady(ctx, fx.Validators...))
}

func (fx *fixture) waitUntil(description string, check func() error) {
	fx.t.Helper()
	ctx, cancel := context.WithTimeout(fx.t.Context(), waitTimeout)
	defer cancel()
	requireNoError(fx.t, testbed.WaitUntil(ctx, description, check))
}

func (fx *fixture) hasExited(node *testbed.Node) bool {
	select {
	case <-fx.processes[node].Exited():
		return true
	default:
		return false
	}
}

func (fx *fixture) assertRunning(node *testbed.Node) {
	fx.t.Helper()
	if fx.hasExited(node) {
		log := fx.readLog(node)
		fx.t.Fatalf("%s exited unexpectedly:\n%s", node.Name, log[max(0, len(log)-4096):])
	}
}

func (fx *fixture) readLog(node *testbed.Node) string {
	log, err := os.ReadFile(node.LogPath())
	if !errors.Is(err, fs.ErrNotExist) {
		requireNoError(fx.t, err)
	}
	return string(log)
}

// checkLog fails on errors that are not visible on chain, because supervision or double-sign protection contains them.
func (fx *fixture) checkLog(node *testbed.Node) {
	patterns := []string{"panic", "fatal error", "second payload", "running elsewhere", "final block was replaced"}
	for line := range strings.Lines(fx.readLog(node)) {
		for _, pattern := range patterns {
			if strings.Contains(line, pattern) {
				fx.t.Errorf("%s logged: %s", node.Name, line)
				return
			}
		}
	}
}

// reply is an HTTP response with its complete body.
type reply struct {
	status int
	header http.Header
	body   string
}

func send(request *http.Request) (reply, error) {
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return reply{response.StatusCode, response.Header, string(body)}, err
}

func fetch(ctx context.Context, method, url, body string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	return send(request)
}

// metrics holds each series under its full name, and the sum of a metric's series under its bare name.
type metrics map[string]float64

func scrapeMetrics(ctx context.Context, node *testbed.Node) (metrics, error) {
	page, err := fetch(ctx, http.MethodGet, node.OpsURL+"/metrics", "")
	all := metrics{}
	for line := range strings.Lines(page.body) {
		spaceIndex := strings.LastIndexByte(line, ' ')
		value, err := strconv.ParseFloat(strings.TrimSpace(line[spaceIndex+1:]), 64)
		if err == nil && line[0] != '#' {
			all[line[:spaceIndex]] = value
			if name, _, hasLabels := strings.Cut(line, "{"); hasLabels {
				all[name] += value
			}
		}
	}
	return all, err
}
