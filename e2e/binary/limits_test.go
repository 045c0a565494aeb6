package binary

import (
	"bufio"
	"cmp"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/internal/testbed"
)

// The limits as docs/rpc.md states them.
const (
	bodyLimit    = 256 << 10
	batchLimit   = 100
	requestBurst = 2000
)

func testListenerLimits(t *testing.T, env *testbed.Environment) {
	node := env.Validators[0]
	post := func(body io.Reader) (code int, reply []byte) {
		response, err := http.Post(node.URL, "application/json", body)
		must(t, err)
		reply, err = io.ReadAll(response.Body)
		must(t, cmp.Or(err, response.Body.Close()))
		return response.StatusCode, reply
	}
	const chainIDRequest = `{"jsonrpc":"2.0","id":1,"method":"eth_chainId"}`
	expectedResult := hexutil.EncodeUint64(env.Net.Hub.ChainID)
	newPaddedBody := func(size int) io.Reader {
		return strings.NewReader(strings.Repeat(" ", size-len(chainIDRequest)) + chainIDRequest)
	}
	if _, reply := post(newPaddedBody(bodyLimit)); !strings.Contains(string(reply), expectedResult) {
		t.Errorf("a body at the limit gets %s", reply)
	}
	if code, _ := post(newPaddedBody(bodyLimit + 1)); code != http.StatusRequestEntityTooLarge {
		t.Errorf("a body over the limit gets %d", code)
	}
	if _, reply := post(io.MultiReader(newPaddedBody(bodyLimit + 1))); strings.Contains(string(reply), expectedResult) {
		t.Errorf("a body over the limit that does not state its length gets %s", reply)
	}

	for callCount, expected := range map[int]int{batchLimit: batchLimit, batchLimit + 1: 0} {
		batch := "[" + strings.Repeat(chainIDRequest+",", callCount-1) + chainIDRequest + "]"
		_, reply := post(strings.NewReader(batch))
		if !json.Valid(reply) || strings.Count(string(reply), expectedResult) != expected ||
			strings.Contains(string(reply), "-32600") != (expected == 0) {
			t.Errorf("a batch of %d gets %s", callCount, reply)
		}
	}

	acceptedCount, rejectionHeader := sendUntilRateLimited(t, node.File.Listen.RPC)
	if acceptedCount < requestBurst/2 || rejectionHeader.Get("Retry-After") == "" {
		t.Errorf("rate limited after %d requests, with headers %v", acceptedCount, rejectionHeader)
	}
	must(t, testbed.WaitUntil(t.Context(), "the rate limit to reset", func() error {
		return node.Call(t.Context(), nil, "eth_chainId")
	}))
}

// sendUntilRateLimited pipelines minimal requests to address until one gets HTTP 429. Pipelining exceeds the limit even
// on a loaded machine.
func sendUntilRateLimited(t *testing.T, address string) (acceptedCount int, rejectionHeader http.Header) {
	const maxRequests = 100 * requestBurst
	connection, err := net.Dial("tcp", address)
	must(t, err)
	defer connection.Close()
	go func() {
		_, _ = io.WriteString(connection, strings.Repeat("GET / HTTP/1.1\r\nHost: x\r\n\r\n", maxRequests))
	}()
	replies := bufio.NewReader(connection)
	for acceptedCount = range maxRequests {
		response, err := http.ReadResponse(replies, nil)
		must(t, err)
		must(t, response.Body.Close())
		if response.StatusCode == http.StatusTooManyRequests {
			return acceptedCount, response.Header
		}
	}
	t.Fatalf("none of %d requests was rate limited", maxRequests)
	return 0, nil
}
