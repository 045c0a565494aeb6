package main

import (
	"context"
	"crypto/ecdsa"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/daemon"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestRelayerAuthorizationAndRevocation(t *testing.T) {
	r := newRelayerFixture(t)
	first, second := r.relayers[0], r.relayers[1]
	r.runCLI("relayers list", 0, "from the chains", "Threshold 1 (EVM 1, Casper 2)", "not a majority",
		first.Address.Hex()+" listed listed yes")
	r.casper.TakeCalls()

	d := r.startDaemon()
	r.expectPostStatus(d.RPCURL(), first.Key, 202)
	r.expectPostStatus(d.RPCURL(), r.net.Validators[0].Key, 403)
	r.runCLI("relayers list --json", 0, `"source": "worker"`, `"stateRoot"`)
	if calls := r.casper.TakeCalls(); len(calls) != 4+2*2 {
		t.Errorf("both directions, two callers and a listing cost %d requests", len(calls))
	}

	sent, err := r.net.ERC20.FromHub.Send(t.Context(), common.Address{7}, devnet.EtherToWei(1))
	r.requireNoError(err)
	r.waitUntil("the attestation", func() bool { return len(r.receivedFrames) > 0 })
	_, err = r.net.Deliver(t.Context(), (<-r.receivedFrames).(xita.CompletedQuorum).Attestation, sent.Message)
	r.requireNoError(err)

	r.casper.SetRelayer(first.Address, false)
	r.runCLI("relayers list --force", 0, first.Address.Hex()+" listed - no")
	r.expectPostStatus(d.RPCURL(), first.Key, 403)
	r.expectPostStatus(d.RPCURL(), second.Key, 202)

	r.casper.SetFaults(casper.Faults{Fail: casper.MissingStateRoot, Matching: "threshold"})
	r.runCLI("relayers list --force", 1, "stage=threshold", "rpcCode=-32012")
	r.expectPostStatus(d.RPCURL(), second.Key, 202)
	r.expectPhrases(r.fetchText(d.OpsURL()+"/actors"), `worker/relayers/registry/trestle-devnet-`,
		`worker/relayers/discovery/hub-to-spoke`)
	r.expectPhrases(regexp.MustCompile(`,?registry="[^"]*"`).ReplaceAllString(r.fetchText(d.OpsURL()+"/metrics"), ""),
		"trestle_relayer_members{} 1", "trestle_relayer_threshold{} 1", "trestle_relayer_snapshot_age_seconds{}",
		`trestle_relayer_refresh_failures_total{chain="casper",stage="threshold"}`,
		`trestle_relayer_messages_total{status="403"} 2`)
	r.runCLI("relayers invalidate", 0)
	r.expectPostStatus(d.RPCURL(), second.Key, 500)
}

func TestReloadResetsRelayerRegistries(t *testing.T) {
	r := newRelayerFixture(t)
	d := r.startDaemon()
	r.expectPostStatus(d.RPCURL(), r.relayers[0].Key, 202)
	r.file.Relayers.Registries[0].CasperURL += "/elsewhere"
	r.saveConfig()
	r.requireNoError(d.Reload(t.Context()))
	r.expectPostStatus(d.RPCURL(), r.relayers[0].Key, 500)
	r.file.Relayers = nil
	r.saveConfig()
	r.requireNoError(d.Reload(t.Context()))
	r.expectPostStatus(d.RPCURL(), r.relayers[0].Key, 404)
	r.runCLI("relayers list", 1, "add a [relayers] section")
}

func TestProcessedErrorIsFatalAndBalanceErrorIsNot(t *testing.T) {
	r := newRelayerFixture(t)
	processedID, unprocessedID := common.Hash{0xab}, common.Hash{2}
	r.casper.Edit(func(c *casper.Contract) { c.Processed[processedID] = true })
	r.runCLI("relayers processed --json "+strings.ToUpper(processedID.Hex()[2:]), 0, `"processed": true`)
	r.runCLI("relayers processed "+unprocessedID.Hex(), 0, "not processed")
	r.runCLI("relayers processed 0x12", 2)
	r.casper.SetFaults(casper.Faults{Fail: casper.GatewayError, Matching: `"path":[]`})
	r.runCLI("relayers processed "+unprocessedID.Hex(), 1, "stage=package-resolution", "httpStatus=502")
	r.casper.SetFaults(casper.Faults{})

	noBalanceProxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		if strings.Contains(string(body), "eth_getBalance") {
			return
		}
		if reply, err := http.Post(r.net.Hub.URL, "application/json", strings.NewReader(string(body))); err == nil {
			defer reply.Body.Close()
			_, _ = io.Copy(w, reply.Body)
		}
	}))
	defer noBalanceProxy.Close()
	r.file.Endpoints[0].URL = noBalanceProxy.URL
	r.saveConfig()
	if out := r.runCLI("relayers list", 0, "listed listed yes unknown"); strings.Contains(out, "stage") {
		t.Errorf("the failure is logged above debug level:\n%s", out)
	}
	r.file.Log.Level = "debug"
	r.saveConfig()
	r.runCLI("relayers list", 0, `"level":"DEBUG"`, `"stage":"balance"`)
}

func TestRelayerErrorsLeakNoSecret(t *testing.T) {
	r := newRelayerFixture(t)
	// This server responds to every call with a page that echoes the request.
	echoServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.WriteString(w, "<h1>hunter2 in the reply</h1>")
		_ = request.Write(w)
	}))
	defer echoServer.Close()
	addSecret := func(url string) string {
		return strings.Replace(url, "//", "//hunter2:hunter2@", 1) + "/hunter2?key=hunter2"
	}
	r.requireNoError(os.WriteFile(filepath.Join(r.dir, "token"), []byte("hunter2\n"), 0o600))
	r.file.Endpoints = append(r.file.Endpoints,
		config.EndpointSection{Network: "hub", Label: "paid", URL: addSecret(echoServer.URL)})
	registry := &r.file.Relayers.Registries[0]
	registry.Endpoint, registry.CasperHeaderFiles = "paid", map[string]string{"X-Key": "token"}

	for format, c := range map[string]struct{ url, kind string }{"text": {echoServer.URL, "malformed"},
		"json": {"http://127.0.0.1:1", "transport"}} {
		registry.CasperURL, r.file.Log = addSecret(c.url),
			config.LogSection{Level: "debug", Format: format, File: format + ".log"}
		r.saveConfig()
		output := r.runCLI("relayers list", 1, "stage=state-root",
			"endpointLabel=casper kind="+c.kind, "chain=evm stage=block") +
			r.runCLI("relayers list --json", 1, `"elapsedMs"`, `"timeout": 10000`) +
			r.runCLI("relayers processed "+common.Hash{1}.Hex(), 1, "stage=state-root")

		var console syncBuffer
		ctx, stop := context.WithCancel(t.Context())
		exitCodes := make(chan int)
		go func() { exitCodes <- r.executeCommand(ctx, &console, "run") }()
		listenerPattern := regexp.MustCompile(`rpc\W+(http://[\d.:]+)\W+ops\W+(http://[\d.:]+)`)
		r.waitUntil("the start", func() bool { return listenerPattern.MatchString(console.String()) })
		urls := listenerPattern.FindStringSubmatch(console.String())
		r.expectPostStatus(urls[1], r.relayers[0].Key, 500)
		output += r.runCLI("relayers list --force", 1, "from the worker") + r.fetchText(urls[2]+"/actors") +
			r.fetchText(urls[2]+"/metrics")
		stop()
		<-exitCodes
		file, err := os.ReadFile(filepath.Join(r.dir, format+".log"))
		r.requireNoError(err)
		output += r.expectPhrases(console.String(), "relayer refresh failed", "state-root") +
			r.expectPhrases(string(file), `"endpointLabel":"casper"`)
		for _, leak := range []string{"hunter2", "aHVudGVyMj", "<h1>", "jsonrpc", "invalid character",
			"connection refused"} {
			if i := strings.Index(output, leak); i >= 0 {
				t.Errorf("with %s logs, %q leaked: %s", format, leak, output[max(i-200, 0):i+len(leak)])
			}
		}
	}
}

func TestPrivateMeshAcceptsRelayersAndCandidates(t *testing.T) {
	r := newRelayerFixture(t)
	r.file.P2P.Private = true
	r.casper.SetRelayer(r.relayers[1].Address, false)
	var console syncBuffer
	cfg, err := config.Load(r.saveConfig())
	r.requireNoError(err)
	d, err := daemon.Start(t.Context(), cfg, daemon.Options{Log: slog.New(slog.NewTextHandler(&console, nil))})
	r.requireNoError(err)
	defer d.Close()
	r.runCLI("relayers list", 0)
	joinMesh := func(key *ecdsa.PrivateKey) {
		set, err := keys.Generate()
		r.requireNoError(err)
		node, err := p2p.Start(p2p.Config{
			Key: set.Network, Validator: key, ChainID: r.net.Hub.ChainID, Committee: cfg.Policy.CommitteeID(),
			Log:     slog.New(slog.DiscardHandler),
			Peers:   []string{regexp.MustCompile(`/ip4/[^\s\]]+`).FindString(console.String())},
			Deliver: func(messages.InboundFrames) bool { return true }, Shed: func(string) {},
		})
		r.requireNoError(err)
		t.Cleanup(func() { r.requireNoError(node.Close()) })
	}
	isInMesh := func(address common.Address) bool {
		return slices.ContainsFunc(d.Peers(), func(p p2p.PeerInfo) bool { return p.Address == address && p.Subscribed })
	}
	for _, account := range []devnet.Account{r.relayers[1], r.relayers[0], r.net.NonMembers[0].Account} {
		joinMesh(account.Key)
	}
	r.waitUntil("the relayer and the candidate", func() bool {
		return isInMesh(r.relayers[0].Address) && isInMesh(r.net.NonMembers[0].Address)
	})
	if isInMesh(r.relayers[1].Address) {
		t.Error("a relayer that only one chain lists is in the mesh")
	}
}
