package devnet

import (
	"math/big"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
)

// startManualNet starts a network that mines only on request.
func startManualNet(t testing.TB) *Net {
	t.Helper()
	return startNet(t, Options{Manual: true})
}

func startNet(t testing.TB, options Options) *Net {
	t.Helper()
	n, err := Start(options)
	requireNoError(t, err)
	t.Cleanup(func() { requireNoError(t, n.Close()) })
	return n
}

// must fails by panicking, so that it can wrap a call.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func extractError[T any](_ T, err error) error { return err }

func requireNoError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func requireError(t *testing.T, expectedText string, err error) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), expectedText) {
		t.Fatalf("got %v, expected an error containing %q", err, expectedText)
	}
}

func requireEqual[T comparable](t *testing.T, description string, actual, expected T) {
	t.Helper()
	if actual != expected {
		t.Fatalf("%s: got %v, expected %v", description, actual, expected)
	}
}

func requireEqualWei(t *testing.T, description string, actual *big.Int, expected int64) {
	t.Helper()
	requireEqual(t, description, actual.String(), big.NewInt(expected).String())
}

func newRandomAddress() common.Address { return newAccount().Address }
