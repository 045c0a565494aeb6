//go:build chaos

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains/devnet/casper"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

const (
	replyHeaderLimit             = 64 * kibibyte
	defaultRelayers, maxRelayers = 64, 1024
	relayerEndpoints             = 64
)

// replyWriter writes a correct reply with altered padding or headers.
type replyWriter func(w http.ResponseWriter, status int, body string)

func withPaddedBody(size int) replyWriter {
	spaces := []byte(padText("", size))
	return func(w http.ResponseWriter, status int, body string) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // The worker may close the connection first.
		_, _ = w.Write(spaces[min(len(body), size):])
	}
}

// withDenseHeaders sends as many headers as fit size bytes. Parsed, they are many times larger.
func withDenseHeaders(size int) replyWriter {
	lines := sync.OnceValue(func() []byte {
		var lines []byte
		for i := 0; len(lines) < size-256; i++ {
			lines = fmt.Appendf(lines, "%x:\r\n", i)
		}
		return lines
	})
	return func(w http.ResponseWriter, status int, body string) {
		connection, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer connection.Close()
		_, _ = fmt.Fprintf(connection, "HTTP/1.1 %d OK\r\nConnection: close\r\n", status)
		_, _ = connection.Write(lines())
		_, _ = fmt.Fprintf(connection, "Content-Length: %d\r\n\r\n%s", len(body), body)
	}
}

func testCasperLimits(t *testing.T) {
	const replyLimit = 4 * mebibyte
	fx := newMemoryCappedFixture(t, 1)
	node, relayer := fx.Validators[0], fx.authorizeRelayer()
	registry := &node.File.Relayers.Registries[0]

	for _, input := range []struct {
		name     string
		relayers int
		// maximum and budget set MaxRelayers and CasperBudget. Zero selects the default.
		maximum       uint16
		budget        float64
		reply         replyWriter
		expectedError string
	}{
		{"replies at the limit", defaultRelayers, 0, 1000, withPaddedBody(replyLimit), ""},
		{"replies at ten times the limit", 1, 0, 0, withPaddedBody(10 * replyLimit), "kind=too-large"},
		{"a dense reply", 1, 0, 0, func(w http.ResponseWriter, _ int, _ string) {
			_, _ = io.WriteString(w, `{"id":1,"result":`+newDenseArray(replyLimit-kibibyte)+"}")
		}, "kind=too-large"},
		{"headers at the limit", 1, 0, 0, withDenseHeaders(replyHeaderLimit), ""},
		{"headers at ten times the limit", 1, 0, 0, withDenseHeaders(10 * replyHeaderLimit), "HeadersTooLarge"},
		{"as many relayers as the defaults allow", defaultRelayers, 0, 0, withPaddedBody(0), ""},
		{"ten times as many", 10 * defaultRelayers, 0, 0, withPaddedBody(0), "ceiling of 64"},
		{"as many relayers as may be configured", maxRelayers, maxRelayers, 1000, withPaddedBody(0), ""},
		{"ten times as many", 10 * maxRelayers, maxRelayers, 1000, withPaddedBody(0), "ceiling of 1024"},
	} {
		listed := newAddressList(relayer.Address, input.relayers)
		chain, err := casper.Start(casper.Options{Relayers: listed, Threshold: 1})
		requireNoError(t, err)
		t.Cleanup(chain.Close)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			// The URL is valid.
			forward, _ := http.NewRequestWithContext(request.Context(), http.MethodPost, chain.URL, request.Body)
			forward.Header, forward.ContentLength = request.Header, request.ContentLength
			if reply, err := send(forward); err == nil {
				input.reply(w, reply.status, reply.body)
			}
		}))
		t.Cleanup(proxy.Close)
		registry.CasperURL, registry.Package, registry.CasperBudget = proxy.URL, chain.Package(), input.budget
		node.File.Relayers.MaxRelayers = input.maximum
		fx.assertRelayerList(node, input.name, listed, input.expectedError)
	}
}

func newAddressList(first common.Address, count int) []common.Address {
	listed := []common.Address{first}
	for len(listed) < count {
		listed = append(listed, common.BigToAddress(big.NewInt(int64(len(listed)))))
	}
	return listed
}

// assertRelayerList starts a worker, which must list all relayers or fail with expectedError, and sign in both cases.
func (fx *fixture) assertRelayerList(node *testbed.Node, name string, listed []common.Address, expectedError string) {
	fx.startAll()
	out, err := fx.runTimed(name, exec.Command(fx.binaryPath, "relayers", "list", "--force", "--data-dir", node.Dir))
	switch {
	case (err == nil) != (expectedError == ""):
		fx.t.Errorf("%s: expected error %q, got %v", name, expectedError, err)
	case err == nil && !strings.Contains(out, listed[len(listed)-1].Hex()):
		fx.t.Errorf("%s: the last relayer is missing", name)
	case err != nil && !strings.Contains(err.Error(), expectedError):
		fx.t.Errorf("%s lacks the expected error: %v", name, err)
	}
	fx.completeTransfer(node)
	fx.logPeakMemory(node, name)
	fx.processes[node].Kill()
}

// testLockerLimits grows the list of a real contract.
func testLockerLimits(t *testing.T) {
	fx := newMemoryCappedFixture(t, 1)
	node, listed := fx.Validators[0], newAddressList(fx.authorizeRelayer().Address, 1)
	for _, input := range []struct {
		relayers      int
		maximum       uint16
		expectedError string
	}{
		{defaultRelayers, 0, ""},
		{10 * defaultRelayers, 0, "ceiling of 64"},
		{maxRelayers, maxRelayers, ""},
		{10 * maxRelayers, maxRelayers, "ceiling of 1024"},
	} {
		previousCount := len(listed)
		listed, node.File.Relayers.MaxRelayers = newAddressList(listed[0], input.relayers), input.maximum
		for added := range slices.Chunk(listed[previousCount:], 512) {
			requireNoError(t, fx.Net.Locker(fx.Net.Hub).Add(t.Context(), added...))
		}
		fx.assertRelayerList(node, fmt.Sprint(input.relayers, " relayers"), listed, input.expectedError)
	}
}

// testOutboxLimits attests real transfers while every endpoint is down. One endpoint recovers after each round.
func testOutboxLimits(t *testing.T) {
	const outboxLimit = 1024
	fx := newMemoryCappedFixture(t, 1)
	node, relayer := fx.Validators[0], fx.authorizeRelayer()
	var onlineIndex, acceptedCount atomic.Int64
	onlineIndex.Store(-1)
	relayerHandler := relay.NewRelayerHandler(relayer.Key, func(common.Address, xita.Frame) { acceptedCount.Add(1) })
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if request.URL.RawQuery == fmt.Sprint(onlineIndex.Load()) {
			relayerHandler.ServeHTTP(w, request)
		}
	}))
	defer server.Close()
	node.File.Relayers.Peers, node.File.Relayers.Refresh = newEndpoints(server.URL), "5s"
	node.File.Intervals.Retry = veryLongInterval.String()
	fx.startAll()
	attested := 0
	for round, total := range []int{outboxLimit, 10 * outboxLimit} {
		fx.waitForMetricValue(node, "trestle_relayer_endpoints_proven", 0)
		for ; attested < total; attested += outboxLimit {
			_, err := fx.Net.ERC20.ToHub.SendMany(t.Context(), common.Address{1}, big.NewInt(1), outboxLimit)
			requireNoError(t, errors.Join(err, fx.Net.Finalize()))
		}
		fx.waitForMetricValue(node, `trestle_transfers_total{stage="attested"}`, total)
		onlineIndex.Store(int64(round))
		fx.waitUntil(
			"a full outbox to be sent",
			func() error { return checkAtLeast(int(acceptedCount.Load()), (round+1)*outboxLimit) },
		)
		fx.waitForMetricValue(node, "trestle_relayer_attestations_sent_total", (round+1)*outboxLimit)
		// The first endpoint has capacity for one more round, because it received the first.
		fx.waitForMetricValue(
			node,
			"trestle_relayer_attestations_dropped_total",
			relayerEndpoints*(total-outboxLimit)-round*outboxLimit,
		)
		fx.logPeakMemory(node, fmt.Sprint(total, " attestations for each endpoint"))
		onlineIndex.Store(-1)
	}
}

// testNonceLimits has a relayer send as fast as the listener allows. A nonce counts toward the limit until its
// timestamp expires.
func testNonceLimits(t *testing.T) {
	const nonceLimit, senders = 8192, 16
	fx := newMemoryCappedFixture(t, 1)
	node, relayer := fx.Validators[0], fx.authorizeRelayer()
	fx.startAll()
	fx.waitForMetricAtLeast(node, "trestle_relayer_snapshot_serving", 1)
	route := fx.Net.ERC20.ToHub
	body := xita.MarshalEnvelope(xita.RouteNotice{Network: route.Source.Name, Route: route.Key, Gateway: route.Gateway})
	client := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	defer client.CloseIdleConnections()
	var acceptedCount, rejectedCount atomic.Int64
	var running errgroup.Group
	running.SetLimit(senders)
	for range 10 * nonceLimit {
		running.Go(func() error {
			for {
				// The URL is valid.
				request, _ := http.NewRequestWithContext(
					t.Context(),
					http.MethodPost,
					node.URL+"/message",
					bytes.NewReader(body),
				)
				relay.SignMessage(relayer.Key, node.Address, body).WriteHeaders(request.Header)
				response, err := client.Do(request)
				if err != nil {
					return err
				}
				text, _ := io.ReadAll(response.Body) // A truncated reply matches no case.
				response.Body.Close()
				switch {
				case response.Header.Get("Retry-After") != "":
					time.Sleep(50 * time.Millisecond)
					continue
				case response.StatusCode == http.StatusAccepted:
					acceptedCount.Add(1)
				case bytes.Contains(text, []byte("too many messages")) && acceptedCount.Load() > nonceLimit-senders:
					rejectedCount.Add(1)
				default:
					return fmt.Errorf("after %d messages: %s: %s", acceptedCount.Load(), response.Status, text)
				}
				return nil
			}
		})
	}
	requireNoError(t, errors.Join(running.Wait(), checkAtLeast(int(rejectedCount.Load()), 1)))
	fx.completeTransfer(node)
	fx.logPeakMemory(node,
		fmt.Sprintf("%d messages accepted and %d rejected", acceptedCount.Load(), rejectedCount.Load()))
}

func newEndpoints(url string) (peers []config.RelayerPeerSection) {
	for i := range relayerEndpoints {
		peers = append(peers, config.RelayerPeerSection{URL: fmt.Sprint(url, "?", i)})
	}
	return peers
}

// testRelayerLimits has as many endpoints as may be configured, and they all send the same reply.
func testRelayerLimits(t *testing.T) {
	const replyLimit = 4 * kibibyte
	fx := newMemoryCappedFixture(t, 1)
	node, relayer := fx.Validators[0], fx.authorizeRelayer()
	relayerHandler := relay.NewRelayerHandler(relayer.Key, func(common.Address, xita.Frame) {})

	for _, input := range []struct {
		name                     string
		proofReply, messageReply replyWriter
		expectedError            string
	}{
		{"replies at the limit", withPaddedBody(replyLimit), withPaddedBody(replyLimit), ""},
		{"headers at the limit", withDenseHeaders(replyHeaderLimit), withDenseHeaders(replyHeaderLimit), ""},
		{
			"headers at ten times the limit",
			withDenseHeaders(10 * replyHeaderLimit), withPaddedBody(0), "HeadersTooLarge",
		},
		{"headers within Go's own limit", withDenseHeaders(9 * mebibyte), withPaddedBody(0), "HeadersTooLarge"},
		{"proofs at ten times the limit", withPaddedBody(10 * replyLimit), withPaddedBody(0), "limit of 4 KiB"},
		// The worker checks only the status of a reply to /message.
		{"message replies of 32 MiB", withPaddedBody(0), withPaddedBody(32 * mebibyte), ""},
	} {
		var postCount atomic.Int64
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			honest, reply := httptest.NewRecorder(), input.proofReply
			if relayerHandler.ServeHTTP(honest, request); request.URL.Path == "/message" {
				postCount.Add(1)
				reply = input.messageReply
			}
			reply(w, honest.Code, honest.Body.String())
		}))
		t.Cleanup(server.Close)
		node.File.Relayers.Peers = newEndpoints(server.URL)
		logOffset := len(fx.readLog(node))
		fx.startProcess(node)
		fx.completeTransfer(node)
		if input.expectedError == "" {
			fx.waitForMetricAtLeast(node, "trestle_relayer_attestations_sent_total", relayerEndpoints)
		} else {
			fx.waitUntil(input.name+" to be rejected", func() error {
				fx.assertRunning(node)
				if postCount.Load() > 0 {
					t.Fatalf("%s were accepted", input.name)
				}
				return checkAtLeast(strings.Count(fx.readLog(node)[logOffset:], input.expectedError), relayerEndpoints)
			})
		}
		fx.logPeakMemory(node, input.name)
		fx.processes[node].Kill()
	}
}
