package locker

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

func TestFetchRelayersOnDevnet(t *testing.T) {
	net, err := devnet.Start(devnet.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer net.Close()
	contract, relayers := net.Locker(net.Hub), []common.Address{{1}, {2}, {3}}
	if err := errors.Join(contract.Add(t.Context(), relayers...), contract.SetThreshold(t.Context(), 2)); err != nil {
		t.Fatal(err)
	}
	// fetchRelayers goes through a proxy that lets intercept answer a request instead of the chain.
	fetchRelayers := func(
		adjust func(*Config), intercept func(request string) (reply string),
	) (messages.RelayerList, error) {
		target, _ := url.Parse(net.Hub.URL)
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body)
			if reply := intercept(string(body)); reply != "" {
				_, _ = io.WriteString(w, `{"jsonrpc":"2.0","id":1,`+reply+`}`)
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
			forward := httputil.NewSingleHostReverseProxy(target)
			forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) {}
			forward.ServeHTTP(w, r)
		}))
		defer proxy.Close()
		config := Config{
			Client: rpc.New(rpc.Config{Label: "hub", URL: proxy.URL}), ChainID: net.Hub.ChainID,
			Address: contract.Address, Limits: chains.ListLimits{MaxRelayers: 3, MaxBlockAge: time.Minute},
		}
		adjust(&config)
		return New(config).FetchRelayers(t.Context())
	}
	keepConfig := func(*Config) {}

	t.Run("failures", func(t *testing.T) {
		formatWordResult := func(hex string) string {
			return `"result":"0x` + strings.Repeat("0", 64-len(hex)) + hex + `"`
		}
		for name, c := range map[string]struct {
			adjust                 func(*Config)
			matching, reply, stage string
		}{
			"another chain":     {func(c *Config) { c.ChainID++ }, "", "", "block"},
			"too many relayers": {func(c *Config) { c.Limits.MaxRelayers = 2 }, "", "", "relayer-count"},
			"a stalled node":    {keepConfig, "getBlock", `"result":{"number":"0x1","timestamp":"0x1"}`, "block"},
			"no block":          {keepConfig, "getBlock", `"result":null`, "block"},
			"no contract":       {keepConfig, "0xcf1a7a21", `"result":"0x"`, "relayer-count"},
			"over 64 bits":      {keepConfig, "0x42cde4e8", formatWordResult("10000000000000001"), "threshold"},
			"over 160 bits": {keepConfig, "0x9a48e7f9", formatWordResult(strings.Repeat("1", 41)),
				"relayer-address"},
			"not a boolean": {keepConfig, "0x541d5548", formatWordResult("2"), "authorization-flag"},
			"a provider error": {keepConfig, "0x541d5548", `"error":{"code":-32000,"message":"hunter2"}`,
				"authorization-flag"},
		} {
			_, err := fetchRelayers(c.adjust, func(request string) string {
				if strings.Contains(request, c.matching) {
					return c.reply
				}
				return ""
			})
			f, isListFailure := errors.AsType[*messages.ListFailure](err)
			if !isListFailure || f.Stage != c.stage || f.Chain != "evm" || strings.Contains(f.Error(), "hunter2") {
				t.Errorf("%s: %v", name, err)
			}
		}
	})

	t.Run("a revocation during a read appears in the next read", func(t *testing.T) {
		revoke := sync.OnceValue(func() error { return contract.Revoke(t.Context(), relayers[0]) })
		list, err := fetchRelayers(keepConfig, func(request string) string {
			if strings.Contains(request, "eth_call") && revoke() != nil {
				t.Error(revoke())
			}
			return ""
		})
		if err != nil || !slices.Equal(list.Relayers, relayers) || list.Threshold != 2 {
			t.Errorf("got %+v, %v", list, err)
		}
		list, err = fetchRelayers(keepConfig, func(string) string { return "" })
		if err != nil || !slices.Equal(list.Relayers, relayers[1:]) {
			t.Errorf("got %+v, %v", list, err)
		}
	})
}
