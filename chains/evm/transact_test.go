package evm_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
)

// An error would start the endpoint's cool-down, which also delays signing reads.
func TestTransactionErrorIsNotEndpointError(t *testing.T) {
	var isForbidden atomic.Bool
	node := startServer(t, func(x *exchange) {
		switch x.Method {
		case "eth_chainId":
			x.Result = hexutil.Uint64(net.Alpha.ChainID)
		case "eth_estimateGas":
			x.setError(-32000, "gas required exceeds allowance (50000000)")
		default:
			x.setError(-32000, "insufficient balance")
		}
	})
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(node)))
	gateway := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isForbidden.Load() {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer gateway.Close()
	reader := newReader(t, net.Alpha.Network, gateway.URL)

	if simulation, err := reader.Simulate(t.Context(), common.Address{}, messages.Call{}); err != nil ||
		simulation.Revert == "" {
		t.Errorf("a call that exceeds the gas cap returned %+v, %v", simulation, err)
	}
	for _, expected := range []messages.Rejection{messages.RejectionFunds, messages.RejectionForbidden} {
		answers := must(reader.Broadcast(t.Context(), [][]byte{{1}, {2}}))
		if len(answers) != 2 || answers[0].Rejection != expected || answers[1].Rejection != expected {
			t.Errorf("answers %+v, expected %s twice", answers, expected)
		}
		isForbidden.Store(true)
	}
}

func TestAccountNeedsNoOptionalRead(t *testing.T) {
	address := net.Validators[0].Address
	reader := newMutatingReader(t, net.Alpha, "", func(x *exchange) {
		if x.Method == "eth_gasPrice" || slices.Contains(x.Params, "pending") {
			x.setError(-32000, "access denied")
		}
	})
	account := must(reader.FetchAccount(t.Context(), address))
	if account.PendingNonce != account.Nonce || account.Tip == 0 || account.HeadHeight <= account.FinalHeight {
		t.Errorf("account %+v, expected the mined nonce, a tip and a head above the final block", account)
	}
}

func TestSimulateReadsL1Fee(t *testing.T) {
	tests := map[string]struct {
		mutate   func(*exchange)
		expected uint64
	}{
		"oracle":        {func(x *exchange) { x.Result = evm.UintWord(12345).Hex() }, 12345},
		"no oracle":     {func(*exchange) {}, 0},
		"access denied": {func(x *exchange) { x.setError(-32000, "access denied") }, 0},
	}
	for name, test := range tests {
		reader := newMutatingReader(t, net.Alpha, "eth_call", test.mutate)
		simulation := must(reader.Simulate(t.Context(), common.Address{1}, messages.Call{To: common.Address{2}}))
		if simulation.L1Fee != test.expected || simulation.Gas == 0 {
			t.Errorf("%s: %+v, expected the L1 fee %d", name, simulation, test.expected)
		}
	}
}

func TestSimulateReportsInsufficientFundsAsAResult(t *testing.T) {
	reader := newMutatingReader(t, net.Alpha, "eth_estimateGas", func(x *exchange) {
		x.setError(-32000, "insufficient balance for transfer")
	})
	simulation, err := reader.Simulate(t.Context(), common.Address{1}, messages.Call{To: common.Address{2}})
	if err != nil || !strings.Contains(simulation.Revert, "insufficient funds") {
		t.Errorf("got %+v, %v", simulation, err)
	}
}
