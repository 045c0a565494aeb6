//go:build chaos

package chaos

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/config"
)

func testProviderLimits(t *testing.T) {
	const replyLimit, elementLimit = 32 * mebibyte, 524_288
	fx := newMemoryCappedFixture(t, 1)
	node, honest := fx.Validators[0], fx.Net.Alpha.Providers[0]
	endpoints := node.File.Endpoints
	alphaIndex := slices.IndexFunc(endpoints, func(e config.EndpointSection) bool {
		return e.Network == fx.Net.Alpha.Name
	})

	spaces := []byte(padText("", replyLimit))
	writePadded := func(w http.ResponseWriter, reply string) {
		_, _ = io.WriteString(w, reply)
		_, _ = w.Write(spaces[len(reply):])
	}
	// padArray fills the first array that opens after marker.
	padArray := func(marker string, size int) func(http.ResponseWriter, string) {
		padding := strings.Trim(newDenseArray(size), "[]")
		return func(w http.ResponseWriter, reply string) {
			head, tail, found := strings.Cut(reply, marker+"[")
			if !strings.HasPrefix(tail, "]") {
				tail = "," + tail
			}
			if found {
				reply = head + marker + "[" + padding + tail
			}
			writePadded(w, reply)
		}
	}
	var compressed bytes.Buffer
	zip := gzip.NewWriter(&compressed)
	_, _ = zip.Write(spaces[:mebibyte])
	requireNoError(t, zip.Close())
	writeRepeated := func(w http.ResponseWriter, chunk []byte, times int) {
		for range times {
			if _, err := w.Write(chunk); err != nil {
				return
			}
		}
	}

	for _, input := range []struct {
		name, method string
		reply        func(w http.ResponseWriter, honest string)
		// isRequired leaves the worker with only one other provider, so it must accept the replies.
		isRequired bool
	}{
		{"logs at the limit", "eth_getLogs", writePadded, true},
		{"a backlog of logs at the limit", "eth_getLogs", writePadded, false},
		{
			"logs at ten times the limit", "eth_getLogs",
			func(w http.ResponseWriter, _ string) { writeRepeated(w, spaces, 10) }, false,
		},
		{"compressed logs at ten times the limit", "eth_getLogs", func(w http.ResponseWriter, _ string) {
			w.Header().Set("Content-Encoding", "gzip")
			writeRepeated(w, compressed.Bytes(), 10*replyLimit/mebibyte)
		}, false},
		{"an oversized error response", "eth_getLogs", func(w http.ResponseWriter, _ string) {
			w.WriteHeader(http.StatusInternalServerError)
			writeRepeated(w, spaces, 10)
		}, false},
		{"dense logs", "eth_getLogs", padArray(`"result":`, replyLimit-mebibyte), false},
		{"logs at the element limit", "eth_getLogs", padArray(`"result":`, elementLimit*3/2-kibibyte), false},
		{"a dense batch", `[{"jsonrpc"`, padArray("", replyLimit-mebibyte), false},
	} {
		var alteredCount atomic.Int64
		proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
			body, _ := io.ReadAll(request.Body)
			reply, _ := fetch(
				request.Context(),
				http.MethodPost,
				honest.URL(),
				string(body),
			) // The worker may have been stopped.
			if !strings.Contains(string(body), input.method) {
				_, _ = io.WriteString(w, reply.body)
				return
			}
			input.reply(w, reply.body)
			alteredCount.Add(1)
		}))
		t.Cleanup(proxy.Close)
		node.File.Endpoints = slices.Clone(endpoints)
		node.File.Endpoints[alphaIndex].URL = proxy.URL
		if input.isRequired {
			node.File.Endpoints = slices.Delete(node.File.Endpoints, alphaIndex+2, alphaIndex+3)
		}
		if !input.isRequired { // With a backlog of many ranges the worker fetches several at once.
			honest.Set(provider.Faults{ResponseFaults: provider.ResponseFaults{MaxRange: 4}})
			requireNoError(t, fx.Net.Mine(fx.Net.Alpha, 64))
		}
		fx.startProcess(node)
		fx.waitUntil(input.name, func() error {
			fx.completeTransfer(node)
			return checkAtLeast(int(alteredCount.Load()), 1)
		})
		fx.logPeakMemory(node, input.name)
		fx.processes[node].Kill()
	}
}

// testJournalLimits makes real transfers fail verification, because no provider serves valid receipts. None may be
// lost.
func testJournalLimits(t *testing.T) {
	const journalLimit, batchSize = 4096, 1024
	fx := newMemoryCappedFixture(t, 1)
	node := fx.Validators[0]
	fx.startAll()
	setAlphaFaults := func(faults provider.Faults) {
		for _, p := range fx.Net.Alpha.Providers {
			p.Set(faults)
		}
	}
	setAlphaFaults(provider.Faults{ResponseFaults: provider.ResponseFaults{Alter: provider.AlterStatus}})
	sentCount := 0
	for _, total := range []int{journalLimit, 10 * journalLimit} {
		for ; sentCount < total; sentCount += batchSize {
			_, err := fx.Net.ERC20.ToHub.SendMany(t.Context(), common.Address{1}, big.NewInt(1), batchSize)
			requireNoError(t, errors.Join(err, fx.Net.Finalize()))
		}
		fx.waitForMetricValue(node, "trestle_journal_records", journalLimit)
		fx.logPeakMemory(node, fmt.Sprint(total, " failing transfers"))
	}
	setAlphaFaults(provider.Faults{})
	for attested := batchSize; attested <= sentCount; attested += batchSize {
		fx.waitForMetricAtLeast(node, `trestle_transfers_total{stage="attested"}`, attested)
	}
	fx.logPeakMemory(node, "all of them attested")
}
