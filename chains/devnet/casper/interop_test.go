//go:build interop

package casper_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/devnet/casper"
)

// sdkReadScript reads the state root, the contract and a relayer's flag. The SDK cannot pin query_global_state to a
// state root, and prints a warning about that.
const sdkReadScript = `
const { RpcClient, HttpHandler, ParamDictionaryIdentifier, ParamDictionaryIdentifierContractNamedKey } =
  require('casper-js-sdk');
const [url, key] = process.argv.slice(1);
(async () => {
  const rpc = new RpcClient(new HttpHandler(url, 'fetch'));
  const status = await rpc.getStatus();
  const root = (await rpc.getStateRootHashLatest()).stateRootHash.toHex();
  const pkg = (await rpc.queryGlobalStateByStateHash(root, key, [])).storedValue.contractPackage;
  const contract = 'hash-' + pkg.versions.find(v => v.contractVersion === 1).contractHash.hash.toHex();
  const count = (await rpc.queryGlobalStateByStateHash(root, contract, ['relayer_count'])).storedValue.clValue;
  const item = async (name, item) => (await rpc.getDictionaryItemByIdentifier(root, new ParamDictionaryIdentifier(
    undefined, new ParamDictionaryIdentifierContractNamedKey(contract, name, item), undefined, undefined)))
    .storedValue.clValue;
  const address = Buffer.from((await item('relayers', '1')).bytes()).toString('hex');
  console.log('read:', status.chainSpecName, status.lastAddedBlockInfo.stateRootHash.toHex() === root,
    JSON.stringify(pkg.disabledVersions), count.toString(), address,
    (await item('authorized_relayers', address)).toString(),
    await item('relayers', '2').catch(e => e.sourceErr.code));
})();
`

func TestJavaScriptSDKInterop(t *testing.T) {
	node := startNode(t, casper.Options{})
	node.Upgrade()
	node.Edit(func(c *casper.Contract) { c.Disabled = true })

	script := exec.CommandContext(t.Context(), "node", "-e", sdkReadScript, node.URL, node.Package())
	script.Dir = os.Getenv("TRESTLE_INTEROP_NPM")
	if script.Dir == "" {
		t.Fatal("run this with e2e/interop/run, which installs the SDK")
	}
	expected := "read: trestle-devnet true [[2,2]] 2 b2" + strings.Repeat("0", 38) + " true -32003"
	if out, err := script.CombinedOutput(); err != nil || !strings.Contains(string(out), expected) {
		t.Errorf("got %s (%v)\nexpected %s", out, err, expected)
	}
}
