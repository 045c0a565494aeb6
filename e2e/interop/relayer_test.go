//go:build interop

package interop

import (
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/ethereum/go-ethereum/crypto"
)

// testDocumentedRelayer runs the program of docs/api.md. It must deliver one transfer that was attested before its
// start, and one that is attested afterwards.
func (f *fixture) testDocumentedRelayer(t *testing.T) {
	page, err := os.ReadFile("../../docs/api.md")
	requireNoError(t, err)
	source := regexp.MustCompile("(?s)```js\n(.*?)```").FindStringSubmatch(string(page))[1]
	route := f.token.ToHub
	earlier := f.sendAndAttest(t, route)[0]

	ctx, cancel := context.WithCancel(t.Context())
	relayer := exec.CommandContext(ctx, "node", "--input-type=module", "-",
		f.Validators[0].URL, route.Destination.Name, route.Destination.Providers[0].URL())
	relayer.Env = append(os.Environ(), "RELAYER_KEY="+hexutil.Encode(crypto.FromECDSA(f.payer.Key)))
	relayer.Dir, relayer.Stdin = npmDirectory, strings.NewReader(source)
	relayer.Stdout, relayer.Stderr = t.Output(), t.Output()
	requireNoError(t, relayer.Start())
	defer func() {
		cancel()
		_ = relayer.Wait() // It was killed.
	}()
	f.assertDelivered(t, earlier, f.payer.Address)
	f.assertDelivered(t, f.sendAndAttest(t, route)[0], f.payer.Address)
}
