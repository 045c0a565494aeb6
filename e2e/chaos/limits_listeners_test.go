//go:build chaos

package chaos

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/messages/xita"
)

const (
	bodyLimit       = 256 * kibibyte
	connectionLimit = 1024
)

func testListenerLimits(t *testing.T) {
	fx := newMemoryCappedFixture(t, 1)
	node, relayer := fx.Validators[0], fx.authorizeRelayer()
	fx.startAll()
	fx.waitForMetricAtLeast(node, "trestle_relayer_snapshot_serving", 1)
	rpc, ops := listener{"tcp", node.File.Listen.RPC}, listener{"tcp", node.File.Listen.Ops}
	admin := listener{"unix", filepath.Join(node.Dir, ".admin", "admin.sock")}
	rpcCall, chainID := formatRPCCall("eth_chainId"), hexutil.EncodeUint64(fx.Net.Hub.ChainID)
	newHeaderPadder := func(request string) func(int) string {
		return func(n int) string {
			return strings.Replace(
				request,
				"\r\n",
				"\r\nX-Pad: "+strings.Repeat("x", n-len(request)-len("X-Pad: \r\n"))+"\r\n",
				1,
			)
		}
	}

	var maxDuration time.Duration
	for _, input := range []struct {
		name                               string
		to                                 listener
		limit                              int
		request                            func(n int) string
		expectedAtLimit, expectedOverLimit string
	}{
		{
			"body", rpc, bodyLimit,
			func(n int) string { return formatPost("/", nil, padText(rpcCall, n)) }, chainID, "413",
		},
		{"chunked body", rpc, bodyLimit, func(n int) string {
			const header = "POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
			return fmt.Sprintf(header+"%x\r\n%s\r\n0\r\n\r\n", n, padText(rpcCall, n))
		}, chainID, "413"},
		{
			"batch", rpc, 100,
			func(n int) string { return formatPost("/", nil, formatBatch(rpcCall, n)) }, chainID, "batch too large",
		},
		{"array elements", rpc, 4096, func(n int) string {
			return formatPost("/", nil, strings.Replace(rpcCall, "{", `{"pad":[`+strings.Repeat("0,", n-2)+"0],", 1))
		}, chainID, "array elements"},
		{"headers", rpc, 16 * kibibyte, newHeaderPadder(formatPost("/", nil, rpcCall)), chainID, "431"},
		{
			"headers of a probe", ops, 16 * kibibyte,
			newHeaderPadder("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"), "200 OK", "431",
		},
		{"relayer's message", rpc, 128 * kibibyte, func(n int) string {
			request := xita.QuorumRequest{
				Route: fx.Net.ERC20.ToHub.Key, MessageID: common.Hash{1}, SourceBlock: fx.Net.Alpha.Activation + 1,
			}
			body, header := padText(string(xita.MarshalEnvelope(request)), n), http.Header{}
			relay.SignMessage(relayer.Key, node.Address, []byte(body)).WriteHeaders(header)
			return formatPost("/message", header, body)
		}, "202", "413"},
		{"admin command", admin, mebibyte, func(n int) string {
			return formatPost("/status", nil, strings.Repeat(" ", n-2)+"{}")
		}, "200 OK", "too large"},
	} {
		expectedBySize := map[int]string{input.limit: input.expectedAtLimit, 10 * input.limit: input.expectedOverLimit}
		for size, expected := range expectedBySize {
			request, start := input.request(size), time.Now()
			if actual, err := input.to.roundTrip(request); !strings.Contains(actual, expected) {
				t.Errorf("%s of %d: expected %s, got %.200s (%v)", input.name, size, expected, actual, err)
			}
			maxDuration = max(maxDuration, time.Since(start))
		}
	}
	fx.logPeakMemory(node, "single requests, each answered within "+maxDuration.Round(time.Millisecond).String())

	// Every connection sends the largest body, and they all end in the same instant.
	bodies := map[string]string{chainID: padText(rpcCall, bodyLimit), "array elements": newDenseArray(bodyLimit)}
	for expected, body := range bodies {
		request, connections := formatPost("/", nil, body), rpc.dialMany(t, connectionLimit)
		for _, part := range []string{request[:len(request)-1], request[len(request)-1:]} {
			for _, connection := range connections {
				_, _ = io.WriteString(connection, part) // On a slow machine the listener may time out.
			}
		}
		replyCount := 0
		for _, connection := range connections {
			if actual, _ := readReply(connection); strings.Contains(actual, expected) {
				replyCount++
			}
			connection.Close()
		}
		fx.logPeakMemory(node, fmt.Sprintf("%d of %d bodies at once got %q", replyCount, len(connections), expected))
		requireNoError(t, checkAtLeast(replyCount, 1))
	}

	// Connections beyond the limit wait in the kernel, and cost the worker nothing.
	for _, to := range []listener{rpc, {"tcp", "127.0.0.1:" + strings.Split(node.Multiaddr, "/")[4]}} {
		connections := to.dialMany(t, 10*connectionLimit)
		sample, err := scrapeMetrics(t.Context(), node)
		if files := sample["process_open_fds"]; err != nil || files > connectionLimit+256 {
			t.Errorf("%d connections to %s take %.0f files (%v)", len(connections), to.address, files, err)
		}
		for _, connection := range connections {
			connection.Close()
		}
		fx.logPeakMemory(
			node,
			fmt.Sprintf("%d connections took %.0f files", len(connections), sample["process_open_fds"]),
		)
	}
	fx.completeTransfer(node)
}

// testConnectionLimits connects all clients at once. Each sends a request and stays connected until the listener is
// full. The kernel queues some of the excess, and the rest retransmit their SYN.
func testConnectionLimits(t *testing.T) {
	const clients = 10 * connectionLimit
	fx := newFloodFixture(t, 1, 0, veryLongInterval)
	rpc, request := listener{"tcp", fx.node.File.Listen.RPC}, formatPost("/", nil, formatRPCCall("eth_chainId"))
	var (
		running                                    sync.WaitGroup
		dialCount, acceptedCount, rateLimitedCount atomic.Int64
	)
	holdCtx, release := context.WithCancel(t.Context())
	defer running.Wait()
	defer release()
	start := time.Now()
	for range clients {
		running.Go(func() {
			dialCount.Add(1)
			connection, err := net.DialTimeout(rpc.network, rpc.address, waitTimeout)
			if err != nil {
				return
			}
			defer connection.Close()
			_, _ = io.WriteString(connection, request) // A failure shows in the reply.
			if actual, _ := readReply(connection); strings.HasPrefix(actual, "200") {
				acceptedCount.Add(1)
			} else if strings.HasPrefix(actual, "429") {
				rateLimitedCount.Add(1)
			}
			<-holdCtx.Done()
		})
	}
	fx.waitUntil("a full listener", func() error {
		return errors.Join(
			checkAtLeast(int(dialCount.Load()), clients),
			checkAtLeast(int(acceptedCount.Load()), connectionLimit),
		)
	})
	requireNoError(t, checkAtLeast(connectionLimit+256, fx.fetchMetric("process_open_fds")))
	release()
	running.Wait()
	fx.assertEqual("clients that got a response", int(acceptedCount.Load()+rateLimitedCount.Load()), clients)
	fx.logPeakMemory(
		fx.node,
		fmt.Sprintf(
			"%d clients served and %d rate limited in %s",
			acceptedCount.Load(),
			rateLimitedCount.Load(),
			time.Since(start).Round(time.Second),
		),
	)

	// A client that stalls in its headers or body is disconnected.
	for _, part := range []string{request[:10], request[:len(request)-1]} {
		start := time.Now()
		if actual, err := rpc.roundTrip(
			part,
		); strings.HasPrefix(actual, "200") ||
			errors.Is(err, os.ErrDeadlineExceeded) {
			t.Errorf("%q is not disconnected: %s (%v)", part, actual, err)
		}
		t.Logf(
			"a request of %d bytes that never ends: disconnected after %s",
			len(part),
			time.Since(start).Round(time.Second),
		)
	}
	fx.completeTransfer(fx.node)
}

// testBatchResultLimits uses enough routes and members for large batch replies. Every connection then sends a batch and
// reads nothing.
func testBatchResultLimits(t *testing.T) {
	const resultsLimit, batchLimit, pairs, members = 16 * mebibyte, 100, 400, 64
	fx := newFloodFixture(t, members, 0, veryLongInterval)
	_, err := fx.Net.AddRoutes(t.Context(), devnet.RoutePairSpec{Spoke: fx.Net.Alpha.Name, Collateral: big.NewInt(1)},
		pairs)
	requireNoError(t, errors.Join(err, fx.Net.Finalize()))
	rpc, statusCall := listener{"tcp", fx.node.File.Listen.RPC}, formatRPCCall("xgr_getILNIndexerStatus")
	var singleReply string
	fx.waitUntil("the routes", func() error {
		singleReply, _ = rpc.roundTrip(formatPost("/", nil, statusCall)) // After an error the route count is 0.
		return checkAtLeast(strings.Count(singleReply, "lastSuccessfulScanUnix"), 2*pairs)
	})
	for _, calls := range []int{resultsLimit / len(singleReply), batchLimit} {
		actual, err := rpc.roundTrip(formatPost("/", nil, formatBatch(statusCall, calls)))
		requireNoError(t, err)
		if strings.Contains(actual, "-32003") != (calls == batchLimit) || len(actual) < resultsLimit*9/10 {
			t.Errorf(
				"%d results of %d bytes: got %d bytes that end in %s",
				calls,
				len(singleReply),
				len(actual),
				actual[max(0, len(actual)-200):],
			)
		}
	}
	validatorsCall := `{"jsonrpc":"2.0","id":1,"method":"xgr_getInterchainValidators","params":["` +
		fx.Net.Hub.Name + `"]}`
	for _, rpcCall := range []string{validatorsCall, statusCall} {
		connections := rpc.dialMany(t, connectionLimit)
		for _, connection := range connections {
			// The listener may time out.
			_, _ = io.WriteString(connection, formatPost("/", nil, formatBatch(rpcCall, batchLimit)))
		}
		for _, connection := range connections {
			_ = connection.SetReadDeadline(time.Now().Add(waitTimeout))
			_, _ = connection.Read([]byte{0}) // The worker has built its reply, or timed out.
		}
		for _, connection := range connections {
			connection.Close()
		}
		fx.waitUntil("a response", func() error {
			fx.assertRunning(fx.node)
			return fx.node.Call(t.Context(), nil, "xgr_getILNIndexerStatus")
		})
		fx.logPeakMemory(fx.node, "unread batches of "+rpcCall)
	}
}

func formatBatch(rpcCall string, calls int) string {
	return "[" + strings.Repeat(rpcCall+",", calls-1) + rpcCall + "]"
}

type listener struct{ network, address string }

func formatPost(path string, header http.Header, body string) string {
	var lines strings.Builder
	_ = header.Write(&lines) // It cannot fail.
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: x\r\n%sContent-Length: %d\r\n\r\n%s", path, &lines, len(body), body)
}

// roundTrip reads while it writes, because a rejection arrives before the end of request.
func (target listener) roundTrip(request string) (string, error) {
	connection, err := net.Dial(target.network, target.address)
	if err != nil {
		return "", err
	}
	defer connection.Close()
	go func() { _, _ = io.WriteString(connection, request) }()
	return readReply(connection)
}

func readReply(connection net.Conn) (string, error) {
	_ = connection.SetReadDeadline(time.Now().Add(waitTimeout))
	response, err := http.ReadResponse(bufio.NewReader(connection), nil)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return response.Status + " " + string(body), err
}

// dialMany opens up to count connections. It stops when the accept queue is full, or at 3/4 of the file limit.
func (target listener) dialMany(t *testing.T, count int) (connections []net.Conn) {
	var files syscall.Rlimit
	requireNoError(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files))
	count = int(min(uint64(count), files.Cur*3/4))
	for deadline := time.Now().Add(waitTimeout); len(connections) < count; {
		connection, err := net.DialTimeout(target.network, target.address, 500*time.Millisecond)
		switch {
		case err == nil:
			connections = append(connections, connection)
		case len(connections) > connectionLimit:
			return connections
		case time.Now().After(deadline):
			t.Fatal(err)
		}
	}
	return connections
}
