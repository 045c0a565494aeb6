package xgrdata_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// testNetwork is a network whose sets have been rotated once, with one transfer per direction attested before and after
// the rotation.
type testNetwork struct {
	*devnet.Net
	toHub, toAlpha attestedTransfer
}

type attestedTransfer struct {
	devnet.Route
	sent              devnet.SentTransfer
	previous, current xita.Attestation
}

var sharedNetwork *testNetwork

func TestMain(m *testing.M) {
	m.Run()
	if sharedNetwork != nil {
		_ = sharedNetwork.Close()
	}
}

var startTestNetwork = sync.OnceValue(func() *testNetwork {
	ctx, net := context.Background(), must(devnet.Start(devnet.Options{Manual: true}))
	sharedNetwork = &testNetwork{
		Net: net, toHub: attestedTransfer{Route: net.ERC20.ToHub}, toAlpha: attestedTransfer{Route: net.ERC20.FromHub},
	}
	for _, attested := range []*attestedTransfer{&sharedNetwork.toHub, &sharedNetwork.toAlpha} {
		attested.sent = must(attested.Send(ctx, common.Address{1}, big.NewInt(1)))
		attested.previous = must(net.Attest(ctx, attested.Route, attested.sent))
		panicOnError(net.RotateSet(ctx, attested.Destination))
		attested.current = must(net.Attest(ctx, attested.Route, attested.sent))
	}
	panicOnError(net.Finalize())
	return sharedNetwork
})

func panicOnError(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	panicOnError(err)
	return value
}

// node is an XGR node's data directory. Its file formats are implemented here, independently of the code under test.
type node struct {
	*testNetwork
	dir string
}

var lastWeek = time.Now().Add(-7 * 24 * time.Hour).Truncate(time.Second)

func newNode(t *testing.T) node {
	n := node{startTestNetwork(), t.TempDir()}
	panicOnError(os.Mkdir(filepath.Join(n.dir, "interchain"), 0o770))
	return n
}

// newPopulatedNode returns a node with two routes, two votes, a retry and four attestations.
func newPopulatedNode(t *testing.T) node {
	n := newNode(t)
	for _, attested := range []attestedTransfer{n.toHub, n.toAlpha} {
		n.writeRoute(attested.Route)
		n.writeAttestation(attested.previous, attested.Destination.Name)
		n.writeCopies(n.writeAttestation(attested.current, attested.Destination.Name))
	}
	n.writeVote(n.toHub.previous.Message, n.Validators[0])
	n.writeVote(n.toHub.current.Message, n.Validators[0])
	n.writeRetry(n.toAlpha.Route, n.toAlpha.sent.Candidate)
	return n
}

func (n node) resolvePath(name string) string { return filepath.Join(n.dir, "interchain", name) }

func (n node) writeFile(name, content string) string {
	panicOnError(os.MkdirAll(filepath.Dir(n.resolvePath(name)), 0o770))
	panicOnError(os.WriteFile(n.resolvePath(name), []byte(content), 0o660))
	panicOnError(os.Chtimes(n.resolvePath(name), lastWeek, lastWeek))
	return name
}

func (n node) readFile(name string) string { return string(must(os.ReadFile(n.resolvePath(name)))) }

func (n node) replaceInFile(name, old, replacement string) string {
	return n.writeFile(name, strings.Replace(n.readFile(name), old, replacement, 1))
}

func (n node) writeRoute(r devnet.Route) string {
	return n.writeFile(
		fmt.Sprintf("iln/route-catalog/%s/0x%x/%d-%x.json", r.Source.Name, r.Source.SourceRegistry,
			r.Key.Destination, r.Key.ID),
		fmt.Sprintf(`{"sourceNetwork":%q,"sourceDomain":%d,"destinationDomain":%d,"routeId":"%s","gateway":"%s"}`,
			r.Source.Name, r.Key.Source, r.Key.Destination, r.Key.ID, r.Gateway))
}

func (n node) writeVote(m xita.DirectMessage, v devnet.Validator) string {
	b64 := base64.StdEncoding.EncodeToString
	return n.writeFile(fmt.Sprintf("iln/local-votes/%s.json", m.ID()),
		fmt.Sprintf(`{"route":"%s","payload":%q,"signer":"%s","signature":%q}`,
			m.Route, b64(m.Encode()), v.Address, b64(v.Sign(m.Encode()).Compressed())))
}

func (n node) writeRetry(r devnet.Route, c messages.Candidate) string {
	return n.writeFile(fmt.Sprintf("iln/observer-retries/%s/%s/%x.json", r.Source.Name, r.Key, c.MessageID),
		fmt.Sprintf(`{"Source":%q,"Route":"%s","RouteID":"%s","Gateway":"%s","DestinationDomain":%d,"MessageID":"%s",`+
			`"SourceBlock":%d,"SourceTxHash":"%s","LogIndex":%d}`,
			r.Source.Name, r.Key, r.Key.ID, r.Gateway, r.Key.Destination, c.MessageID, c.Block, c.TxHash, c.LogIndex))
}

func (n node) writeAttestation(a xita.Attestation, destination string) string {
	m := a.Message
	return n.writeFile(fmt.Sprintf("attestations/%s/%s/%d.json", m.Route, m.MessageID, m.SetID),
		string(must(json.Marshal(a.Document(destination)))))
}

func (n node) writeCopies(attestation string) {
	n.writeFile(filepath.Dir(attestation)+".json", n.readFile(attestation))
	n.writeFile(filepath.Dir(filepath.Dir(attestation))+"/latest.json", n.readFile(attestation))
}

// readFiles returns the content of every file, by its path in the tree.
func (n node) readFiles() map[string]string {
	files := map[string]string{}
	panicOnError(fs.WalkDir(os.DirFS(n.resolvePath("")), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files[name] = n.readFile(name)
		}
		return err
	}))
	return files
}

// newAttestations returns count attestations of the current set, each for a different message.
func (network *testNetwork) newAttestations(count int) []xita.Attestation {
	attestations, sent := make([]xita.Attestation, count), network.toHub.sent
	for i := range attestations {
		sent.MessageID = common.BigToHash(big.NewInt(int64(i + 1)))
		attestations[i] = must(network.Attest(context.Background(), network.toHub.Route, sent))
	}
	return attestations
}

func (network *testNetwork) newStore() *store.Store {
	s := store.New(new(kv.Memory))
	panicOnError(s.RegisterNetworks(network.Policy()))
	return s
}

func (n node) newTarget(s *store.Store) xgrdata.Target {
	self := n.Validators[0]
	member := messages.Member{Address: self.Address, Key: self.BLS.PublicKey()}
	return xgrdata.Target{Store: s, Policy: n.Policy(), Self: member}
}

func (n node) importInto(s *store.Store) xgrdata.Report {
	return must(xgrdata.Import(context.Background(), must(xgrdata.Open(n.dir)), n.newTarget(s), func(int, int) {}))
}

func (network *testNetwork) exportStore(t *testing.T, s *store.Store) node {
	n := node{network, t.TempDir()}
	must(xgrdata.Export(t.Context(), s, n.dir, func(int, int) {}))
	return n
}

func commitBatch(s *store.Store, write func(*store.Batch)) {
	var b store.Batch
	write(&b)
	panicOnError(s.Commit(b))
}

func assertTotal(t *testing.T, report xgrdata.Report, expected xgrdata.FileCounts) {
	t.Helper()
	if actual := report.Total(); actual != expected {
		t.Fatalf("got %+v, expected %+v; problems: %+v", actual, expected, report.Problems)
	}
}
