package evm_test

import (
	"bytes"
	"encoding/json"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"os"
	"sync"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/contracts"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/chains/rpc"
)

// net is shared by the tests, which run one after another and only add to it.
var net *devnet.Net

func TestMain(m *testing.M) {
	net = must(devnet.Start(devnet.Options{Manual: true}))
	code := m.Run()
	net.Close()
	os.Exit(code)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// minimalProvider supports no batches, block receipts or multicall, and only short log ranges.
var minimalProvider = provider.Faults{
	NoBatches: true, MaxRange: 10, NoBlockReceipts: true, NoDeployless: true,
}

// countingReader is a reader that counts its calls.
type countingReader struct {
	*evm.Reader
	mu    sync.Mutex
	calls provider.Calls
}

func newReader(t testing.TB, network chains.Network, url string) *countingReader {
	reader := &countingReader{calls: provider.Calls{}}
	reader.Reader = clients.NewReader(net.Policy(), network, chains.Endpoint{Label: "test", URL: chains.Secret(url)},
		func(method string, _ rpc.Class) {
			reader.mu.Lock()
			defer reader.mu.Unlock()
			reader.calls[method]++
		})
	t.Cleanup(reader.Close)
	return reader
}

// takeCalls returns the call counts, and resets them.
func (reader *countingReader) takeCalls() provider.Calls {
	reader.mu.Lock()
	defer reader.mu.Unlock()
	calls := reader.calls
	reader.calls = provider.Calls{}
	return calls
}

func (reader *countingReader) assertCallCount(t testing.TB, expected int) {
	t.Helper()
	if calls := reader.takeCalls(); calls.Total() != expected {
		t.Errorf("made %d calls, expected %d: %v", calls.Total(), expected, calls)
	}
}

// startProvider starts a provider of chain with faults, and returns a reader of it whose chain ID is already checked.
func startProvider(t testing.TB, chain *devnet.Chain, faults provider.Faults) (*countingReader, *provider.Provider) {
	p := must(provider.Start("test", chain.URL))
	t.Cleanup(p.Close)
	reader := newReader(t, chain.Network, p.URL())
	requireNoError(t, reader.CheckChainID(t.Context()))
	reader.takeCalls()
	p.Set(faults)
	return reader, p
}

type object = map[string]any

// exchange is a call and its reply, which a test may change.
type exchange struct {
	ID     int    `json:"id"`
	Method string `json:"method,omitempty"`
	Params []any  `json:"params,omitempty"`
	Result any    `json:"result"`
	Error  any    `json:"error,omitempty"`
}

func (x *exchange) setError(code int, message string) {
	x.Error = object{"code": code, "message": message}
}

func (x *exchange) parseFilter() (from, to uint64, addresses []any) {
	filter := x.Params[0].(object)
	addresses, _ = filter["address"].([]any)
	from = hexutil.MustDecodeUint64(filter["fromBlock"].(string))
	return from, hexutil.MustDecodeUint64(filter["toBlock"].(string)), addresses
}

// startServer serves single calls and batches through respond, one call at a time, and returns its URL.
func startServer(t testing.TB, respond func(*exchange)) string {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		defer func() { // otherwise the reader sees a panic as an outage, which some tests expect
			if panicValue := recover(); panicValue != nil {
				t.Errorf("the test's server failed: %v", panicValue)
			}
		}()
		body, _ := io.ReadAll(r.Body)
		var batch []*exchange
		if singleCall := new(exchange); json.Unmarshal(body, singleCall) == nil {
			respond(singleCall)
			_ = json.NewEncoder(w).Encode(singleCall)
		} else if json.Unmarshal(body, &batch) == nil {
			for _, x := range batch {
				respond(x)
			}
			_ = json.NewEncoder(w).Encode(batch)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func forwardCall(url string, x *exchange) {
	request := must(json.Marshal(object{"jsonrpc": "2.0", "id": x.ID, "method": x.Method, "params": x.Params}))
	response, err := http.Post(url, "application/json", bytes.NewReader(request))
	if err != nil {
		panic(err)
	}
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(x)
}

// newMutatingReader returns a reader of chain whose replies to method pass through mutate. An empty method selects all
// but eth_chainId. The chain ID is already checked.
func newMutatingReader(t testing.TB, chain *devnet.Chain, method string, mutate func(*exchange)) *countingReader {
	reader := newReader(t, chain.Network, startServer(t, func(x *exchange) {
		if forwardCall(chain.URL, x); x.Method == method || method == "" && x.Method != "eth_chainId" {
			mutate(x)
		}
	}))
	requireNoError(t, reader.CheckChainID(t.Context()))
	reader.takeCalls()
	return reader
}

// sendFinalTransfers makes count final transfers in one block. It retries if the chain mines before its pool has them
// all.
func sendFinalTransfers(t testing.TB, route devnet.Route, count int) []devnet.SentTransfer {
	for range 50 {
		sent := must(route.SendMany(t.Context(), common.Address{1}, big.NewInt(5), count))
		if sent[0].Block == sent[count-1].Block {
			requireNoError(t, net.Mine(route.Source, devnet.SafeDepth+1))
			return sent
		}
	}
	t.Fatalf("%d transfers never share a block", count)
	return nil
}

// deployCode deploys the runtime bytecode code on chain.
func deployCode(t testing.TB, chain *devnet.Chain, code string) common.Address {
	runtime := common.FromHex(code)
	// PUSH1 size, DUP1, PUSH1 11, PUSH1 0, CODECOPY, PUSH1 0, RETURN
	creation := append([]byte{0x60, byte(len(runtime)), 0x80, 0x60, 11, 0x60, 0, 0x39, 0x60, 0, 0xf3}, runtime...)
	return must(chain.Transact(t.Context(), contracts.Call{Data: creation}))[0].ContractAddress
}

// Contracts that misbehave on every call.
const (
	consumesAllGas       = "fe"           // INVALID
	reverts              = "60006000fd"   // REVERT(0, 0)
	returnsOversizedData = "6180006000f3" // RETURN(0, 32768)
)
