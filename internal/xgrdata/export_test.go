package xgrdata_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestRoundTripPreservesFiles(t *testing.T) {
	n, s := newPopulatedNode(t), startTestNetwork().newStore()
	n.importInto(s)
	exported := n.exportStore(t, s)
	files := exported.readFiles()
	for name, content := range n.readFiles() {
		if files[name] != content {
			t.Errorf("%s is %q, expected %q", name, files[name], content)
		} else if modifiedAt := must(os.Stat(exported.resolvePath(name))).ModTime(); !modifiedAt.Equal(lastWeek) &&
			!strings.Contains(name, "catalog") {
			t.Errorf("the modification time of %s was not preserved", name)
		}
	}
	catalog := fmt.Sprintf("iln/route-catalog/alpha/0x%x/", n.Alpha.SourceRegistry)
	for name, content := range map[string]string{
		catalog + ".v314":            "route-event-catalog-v1\n",
		catalog + ".rpc-native-v324": "source-rpc-height-v1\n",
		fmt.Sprintf("iln/registered-routes/%s.route", n.toHub.Key): n.toHub.Key.ID.Hex() + "\n",
	} {
		if files[name] != content {
			t.Errorf("%s is %q, expected %q", name, files[name], content)
		}
	}

	secondStore := n.newStore()
	assertTotal(t, exported.importInto(secondStore), xgrdata.FileCounts{Imported: 9})
	if !maps.Equal(n.exportStore(t, secondStore).readFiles(), files) {
		t.Error("a second round trip changed the tree")
	}
}

func TestExportReadsUnmigratedVersion1Store(t *testing.T) {
	directory := t.TempDir()
	panicOnError(os.CopyFS(directory, os.DirFS("../../testdata/store-v1")))
	db := must(kv.Open(directory, kv.Options{ReadOnly: true}))
	defer db.Close()
	exported := must(xgrdata.Export(t.Context(), store.New(db), t.TempDir(), func(int, int) {}))
	if exported != (xgrdata.Exported{Dir: exported.Dir, Routes: 1, Votes: 1, Retries: 1, Attestations: 2}) {
		t.Errorf("exported %+v", exported)
	}
}

func TestExportedCursorsStayBelowUnfinishedWork(t *testing.T) {
	network := startTestNetwork()
	route, initialCursor := network.toHub.Route.Route, network.Alpha.Activation-1
	headCursor := messages.BlockID{Number: 900}
	for name, c := range map[string]struct {
		write                        func(*store.Batch)
		routeCursor, discoveryCursor uint64
	}{
		"up to date": {func(*store.Batch) {}, 900, 900},
		"unscanned gap": {func(b *store.Batch) {
			pendingRanges := store.PendingRanges{{Blocks: messages.BlockRange{From: 600, To: 700}}}
			b.PutSource(route.Key.Source, store.Source{Cursor: headCursor, PendingRanges: pendingRanges})
		}, 599, 599},
		"lagging route": {func(b *store.Batch) {
			b.PutRoute(store.Route{Route: route, LaggingCursor: &messages.BlockID{Number: 800}})
		}, 800, 900},
		"unsigned transfer": {func(b *store.Batch) {
			candidate := messages.Candidate{Route: route.Key, MessageID: common.Hash{1}, Block: 750}
			b.PutTransfer(store.Transfer{Candidate: candidate})
		}, 749, 900},
		"unverified route": {func(b *store.Batch) {
			key := xita.RouteKey{Source: route.Key.Source, Destination: 9, ID: common.Hash{1}}
			b.PutRoute(store.Route{Route: messages.Route{Key: key}, AnnouncedBlock: 850})
		}, 900, 849},
		"halted source": {func(b *store.Batch) {
			b.PutSource(route.Key.Source, store.Source{Cursor: headCursor, Halt: &messages.Halt{}})
		}, initialCursor, initialCursor},
	} {
		t.Run(name, func(t *testing.T) {
			s := network.newStore()
			commitBatch(s, func(b *store.Batch) {
				b.PutSource(route.Key.Source, store.Source{Cursor: headCursor})
				b.PutRoute(store.Route{Route: route})
				c.write(b)
			})
			n := network.exportStore(t, s)
			actual := n.readFile(fmt.Sprintf("iln/cursors/_direct_%s.cursor", route.Key)) +
				n.readFile(fmt.Sprintf("iln/cursors/_discovery_alpha_%x.cursor", network.Alpha.SourceRegistry))
			if expected := fmt.Sprintf("%d\n%d\n", c.routeCursor, c.discoveryCursor); actual != expected {
				t.Errorf("the cursors are %q, expected %q", actual, expected)
			}
		})
	}
}

func TestExportIsAtomicAndNeverOverwrites(t *testing.T) {
	n, s := newPopulatedNode(t), startTestNetwork().newStore()
	n.importInto(s)
	_, err := xgrdata.Export(t.Context(), s, n.dir, func(int, int) {})
	if err == nil || !strings.Contains(err.Error(), "never overwritten") {
		t.Errorf("got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	dir := t.TempDir()
	if _, err := xgrdata.Export(ctx, s, dir, func(int, int) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	if entries := must(os.ReadDir(dir)); len(entries) > 0 {
		t.Errorf("an interrupted export left %v", entries)
	}
}
