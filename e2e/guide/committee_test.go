package guide

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/embedded"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
)

const (
	hubID, spokeID = 873_785_501, 873_785_502
	blockTime      = 100 * time.Millisecond
)

var assignmentPattern = regexp.MustCompile(`(?m)^(\w+)=.*$`)

// guideFixture provides what docs/own-committee.md requires: two empty chains, a funded key and an empty directory.
type guideFixture struct {
	dir      string
	hub      *devnet.Client
	deployer common.Address
	// values replaces the variable assignments of the page's first block, and steps holds its other blocks.
	values string
	steps  []string
}

func TestCommitteeGuideDeliversTransfer(t *testing.T) {
	t.Parallel()
	f := newGuideFixture(t)
	f.mustRun(t, f.steps[0])

	t.Run("an invalid deployment sends no transaction", func(t *testing.T) {
		const deploy = `trestle-devnet deploy --key "$KEY" --chain "home,safe,$HUB_URL" `
		for arguments, expected := range map[string]string{
			`proofs/*`: "again for each spoke",
			`--chain "away,soon,$SPOKE_URL_1" proofs/*`:                          "FINALITY is instant",
			`--chain "far away,safe,$SPOKE_URL_1" proofs/*`:                      "letters, digits",
			`--chain "away,safe,$HUB_URL" proofs/*`:                              "same chain ID",
			`--chain "away,safe,$SPOKE_URL_1" proofs/1-* proofs/2-$HUB_ID.json`:  "supplied no proof for away",
			`--chain "away,safe,$SPOKE_URL_1" proofs/* identity-1.json`:          "identity-1.json is not what",
			`--chain "away,safe,$SPOKE_URL_1" proofs/* --policy identity-1.json`: "never overwritten",
			`--chain "away,safe,$SPOKE_URL_1" proofs/* --fund 1`: "needs 3300000000000000000 for " +
				"the genesis validators",
			`--chain "away,safe,http://127.0.0.1:1/v2/secret" proofs/*`: "away: read chain ID: ",
		} {
			if out, err := f.run(t, deploy+arguments); err == nil || !strings.Contains(out, expected) ||
				strings.Contains(out, "secret") {
				t.Errorf("%s: got %q (%v), expected %q", arguments, out, err, expected)
			}
		}
		if sentCount := must(f.hub.PendingNonceAt(t.Context(), f.deployer)); sentCount > 0 {
			t.Errorf("the key sent %d transactions", sentCount)
		}
	})

	f.mustRun(t, f.steps[1:]...)
	routes := decodeJSONFile[[]struct {
		Source string
		Token  common.Address
	}](f, "routes.json")
	recipient := decodeJSONFile[struct{ Address common.Address }](f, "identity-1.json").Address
	if len(routes) != 2 || routes[1].Source != "home" {
		t.Fatalf("the routes are %+v", routes)
	}
	if got := must(f.hub.Balance(t.Context(), routes[1].Token, recipient)); got.Cmp(devnet.EtherToWei(5)) != 0 {
		t.Errorf("the recipient has %s on the hub, expected five tokens", got)
	}
}

func newGuideFixture(t *testing.T) *guideFixture {
	key := must(crypto.GenerateKey())
	f := &guideFixture{dir: t.TempDir(), deployer: crypto.PubkeyToAddress(key.PublicKey)}
	keyFile := filepath.Join(t.TempDir(), "deployer.key")
	panicOnError(keys.WriteAccount(keyFile, "", key))
	hubURL, spokeURL := f.startChain(t, hubID), f.startChain(t, spokeID)
	f.hub = must(devnet.Dial(t.Context(), hubURL))
	t.Cleanup(f.hub.Close)
	secondProvider := must(provider.Start("two", spokeURL))
	t.Cleanup(secondProvider.Close)

	allocatePorts := func() string {
		return fmt.Sprintf("([1]=%d %d %d)", must(testbed.AllocatePort()), must(testbed.AllocatePort()),
			must(testbed.AllocatePort()))
	}
	values := map[string]string{
		"HUB_ID": fmt.Sprint(hubID), "HUB_URL": hubURL,
		"SPOKE_ID": fmt.Sprint(spokeID), "SPOKE_URL_1": spokeURL, "SPOKE_URL_2": secondProvider.URL(),
		"KEY": "'" + keyFile + "'", "RPC_PORT": allocatePorts(), "OPS_PORT": allocatePorts(),
		"P2P_PORT": allocatePorts(),
	}
	blocks := readShellBlocks("own-committee.md")
	for _, line := range assignmentPattern.FindAllStringSubmatch(blocks[0], -1) {
		if values[line[1]] == "" {
			t.Fatalf("the page asks for %s, and the test has no value for it", line[1])
		}
		f.values += line[1] + "=" + values[line[1]] + "\n"
	}
	f.steps = blocks[1:]
	return f
}

func (f *guideFixture) startChain(t *testing.T, id uint64) (url string) {
	chain := must(embedded.Start(embedded.Config{
		ChainID: id, Depth: devnet.SafeDepth, Balances: map[common.Address]*big.Int{f.deployer: devnet.EtherToWei(1)},
	}))
	t.Cleanup(func() { panicOnError(chain.Close()) })
	chain.MineEvery(blockTime)
	return chain.URL()
}

func (f *guideFixture) run(t *testing.T, commands ...string) (string, error) {
	return runScript(t, f.dir, f.values+strings.Join(commands, ""))
}

func (f *guideFixture) mustRun(t *testing.T, commands ...string) {
	t.Helper()
	out, err := f.run(t, commands...)
	if t.Log(out); err != nil {
		log, _ := os.ReadFile(filepath.Join(f.dir, "validator-1.log"))
		t.Fatalf("the page's commands failed: %v\nthe first validator logged:\n%s", err, log)
	}
}

func decodeJSONFile[T any](f *guideFixture, file string) (value T) {
	panicOnError(json.Unmarshal(must(os.ReadFile(filepath.Join(f.dir, file))), &value))
	return value
}
