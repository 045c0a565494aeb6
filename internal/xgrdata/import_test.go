package xgrdata_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestImportReadsEveryRecordKind(t *testing.T) {
	n := newPopulatedNode(t)
	n.writeFile("iln/local-votes/partial.json.tmp", "{")
	n.writeFile("iln/observer-retries/alpha/.observer-retry-1", "{")
	before, s := n.readFiles(), n.newStore()

	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Imported: 9})
	if !maps.Equal(n.readFiles(), before) {
		t.Error("the node's files changed")
	}
	attested := n.toHub
	transfer, _, _ := s.LoadTransfer(attested.Key, attested.sent.MessageID)
	expected := store.Transfer{
		Candidate: messages.Candidate{
			Route: attested.Key, MessageID: attested.sent.MessageID, Block: attested.sent.Block,
		},
		VerifiedUnixMilli: uint64(lastWeek.UnixMilli()),
	}
	for _, m := range []xita.DirectMessage{attested.previous.Message, attested.current.Message} {
		self := n.Validators[0]
		vote := xita.Vote{Message: m, Signer: self.Address, Signature: self.Sign(m.Encode())}
		expected.Votes = append(expected.Votes, vote)
		if id, _, _ := s.LoadSignedPayloadID(m); id != m.ID() {
			t.Errorf("the vote of set %d is not in the signing record", m.SetID)
		}
	}
	if !reflect.DeepEqual(transfer, expected) {
		t.Errorf("the transfer is %+v, expected %+v", transfer, expected)
	}
	retries := must(s.LoadRetries(n.toAlpha.Key))
	if len(retries) != 1 || retries[0].Observation.Candidate != n.toAlpha.sent.Candidate {
		t.Errorf("the journal is %+v", retries)
	}
	for _, attested := range []attestedTransfer{n.toHub, n.toAlpha} {
		previous, _, _ := s.LoadAttestation(store.NewArchiveKey(attested.previous.Message))
		routeRecord, _, _ := s.LoadRouteAttestation(attested.Key)
		if !reflect.DeepEqual(previous.Attestation, attested.previous) ||
			!reflect.DeepEqual(routeRecord.Attestation, attested.current) {
			t.Errorf("the archive of %s holds %+v and %+v", attested.Key, previous, routeRecord)
		}
	}
}

func TestImportIgnoresCursors(t *testing.T) {
	n, s := newPopulatedNode(t), startTestNetwork().newStore()
	for _, attested := range []attestedTransfer{n.toHub, n.toAlpha} {
		n.writeFile(fmt.Sprintf("iln/cursors/_direct_%s.cursor", attested.Key), "9000\n")
		source := attested.Source
		n.writeFile(fmt.Sprintf("iln/cursors/_discovery_%s_%x.cursor", source.Name, source.SourceRegistry), "9000\n")
	}
	existingRoute := store.Route{Route: n.toAlpha.Route.Route, PauseReason: "manual pause"}
	headCursor := messages.BlockID{Number: 500}
	commitBatch(s, func(b *store.Batch) {
		b.PutSource(n.Hub.Domain, store.Source{Cursor: headCursor})
		b.PutSource(n.Alpha.Domain, store.Source{Cursor: headCursor})
		b.PutRoute(existingRoute)
	})

	report := n.importInto(s)
	expected := store.Route{
		Route:         messages.Route{Key: n.toHub.Key, Gateway: n.toHub.Gateway},
		LaggingCursor: &messages.BlockID{Number: n.Alpha.Activation - 1},
	}
	actual := slices.Concat(must(s.LoadRoutes(n.Alpha.Domain)), must(s.LoadRoutes(n.Hub.Domain)))
	if !reflect.DeepEqual(actual, []store.Route{expected, existingRoute}) {
		t.Errorf("the routes are %+v", actual)
	}
	if source, _, _ := s.LoadSource(n.Alpha.Domain); source.Cursor != headCursor {
		t.Errorf("the cursor moved to %d", source.Cursor.Number)
	}
	expectedStarts := map[string]uint64{"hub": 501, "alpha": n.Alpha.Activation, "beta": n.Beta.Activation}
	if !maps.Equal(report.ScanFrom, expectedStarts) {
		t.Errorf("scans start at %v, expected %v", report.ScanFrom, expectedStarts)
	}
}

func TestRepeatedImportWritesNothing(t *testing.T) {
	n, db := newPopulatedNode(t), new(kv.Memory)
	s := store.New(db)
	n.importInto(s)
	commitBatch(s, func(b *store.Batch) { b.DeleteTransfer(n.toHub.Key, n.toHub.sent.MessageID) })
	var before, after strings.Builder
	must(kv.Dump(db, &before))
	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Present: 9})
	if must(kv.Dump(db, &after)); before.String() != after.String() {
		t.Error("the store changed")
	}
}

func TestInterruptedImportResumes(t *testing.T) {
	n, s := newPopulatedNode(t), startTestNetwork().newStore()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := xgrdata.Import(ctx, must(xgrdata.Open(n.dir)), n.newTarget(s), func(done, total int) {
		if done == total/2 {
			cancel()
		}
	})
	if !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	if total := n.importInto(s).Total(); total.Imported == 0 || total.Imported+total.Present != 9 {
		t.Errorf("got %+v", total)
	}
}

func TestImportRejectsConflictingPayload(t *testing.T) {
	n, s := newNode(t), startTestNetwork().newStore()
	first, second := n.toHub.current.Message, n.toHub.current.Message
	second.Fee[31]++
	n.writeVote(first, n.Validators[0])
	n.importInto(s)
	n.writeVote(second, n.Validators[0])

	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Present: 1, Skipped: 1})
	if id, _, _ := s.LoadSignedPayloadID(second); id != first.ID() {
		t.Error("the signing record was overwritten")
	}
	assertTotal(t, n.importInto(n.newStore()), xgrdata.FileCounts{Imported: 1, Skipped: 1})
}

func TestOlderRecordsDoNotReplaceNewerOnes(t *testing.T) {
	n, s := newNode(t), startTestNetwork().newStore()
	attested := n.toHub
	for _, a := range []xita.Attestation{attested.current, attested.previous} {
		n.writeVote(a.Message, n.Validators[0])
		n.writeAttestation(a, "hub")
		n.importInto(s)
	}
	messageRecord, _, _ := s.LoadMessageAttestation(attested.Key, attested.sent.MessageID)
	routeRecord, _, _ := s.LoadRouteAttestation(attested.Key)
	transfer, _, _ := s.LoadTransfer(attested.Key, attested.sent.MessageID)
	expected := attested.current.Message
	if messageRecord.Attestation.Message != expected || routeRecord.Attestation.Message != expected ||
		transfer.Votes[1].Message != expected {
		t.Error("a record of the previous set became the newest")
	}
	routes := must(s.LoadRoutes(attested.Key.Source))
	if len(routes) != 1 || routes[0].Route.Gateway != attested.Gateway {
		t.Errorf("records without a catalog produced the routes %+v", routes)
	}
}

func TestInvalidFilesAreReportedAndSkipped(t *testing.T) {
	network := startTestNetwork()
	self, m := network.Validators[0], network.toHub.current.Message
	forge := func(a xita.Attestation, destination string, change func(*xita.Attestation)) func(node) string {
		a.Signature = slices.Clone(a.Signature)
		change(&a)
		return func(n node) string { return n.writeAttestation(a, destination) }
	}
	raiseFee := func(a *xita.Attestation) { a.Message.Fee[31]++ }
	corruptYCoordinate := func(a *xita.Attestation) { a.Signature[191]++ }
	keepOnlyOwnSignature := func(a *xita.Attestation) {
		a.Signers, a.Signature = xita.Bitmap{1}, self.Sign(a.Message.Encode())
	}
	for name, c := range map[string]struct {
		write  func(node) string
		reason string
	}{
		"empty": {func(n node) string { return n.writeFile(n.writeVote(m, self), "") }, "empty"},
		"truncated": {func(n node) string {
			return n.replaceInFile(n.writeRoute(network.toHub.Route), "}", "")
		}, "not a valid record"},
		"too large": {func(n node) string {
			return n.writeFile("attestations/x", strings.Repeat(" ", xgrdata.MaxFileSize+1))
		}, "limit"},
		"named pipe": {func(n node) string {
			name := n.writeVote(m, self)
			panicOnError(errors.Join(os.Remove(n.resolvePath(name)), syscall.Mkfifo(n.resolvePath(name), 0o600)))
			return name
		}, "not a regular file"},
		"directory nested too deeply": {func(n node) string {
			return filepath.Dir(n.writeFile("attestations/a/b/c/d/e/f", "{}"))
		}, "not a regular file"},
		"vote with the wrong file name": {func(n node) string {
			name := n.writeVote(m, self)
			panicOnError(os.Rename(n.resolvePath(name), n.resolvePath("iln/local-votes/0x00.json")))
			return "iln/local-votes/0x00.json"
		}, "its path"},
		"vote of another validator": {func(n node) string {
			return n.writeVote(m, network.Validators[1])
		}, "this validator is"},
		"signature of another validator": {func(n node) string {
			other := network.Validators[1]
			return n.replaceInFile(n.writeVote(m, other), other.Address.Hex(), self.Address.Hex())
		}, "does not verify"},
		"vote of another registry": {func(n node) string {
			m := m
			m.SourceRegistry[0]++
			return n.writeVote(m, self)
		}, "another chain or registry"},
		"route of another registry": {func(n node) string {
			r := network.toHub.Route
			r.Source = &devnet.Chain{Network: network.Alpha.Network}
			r.Source.SourceRegistry[0]++
			return n.writeRoute(r)
		}, "registry is not the policy's"},
		"retry of another message": {func(n node) string {
			name := n.writeRetry(network.toHub.Route, network.toHub.sent.Candidate)
			return n.replaceInFile(name, network.toHub.sent.MessageID.Hex(), m.ID().Hex())
		}, "its path"},
		"field that differs from the payload": {func(n node) string {
			name := n.writeAttestation(network.toHub.current, "hub")
			return n.replaceInFile(name, `"validatorFeeWei":"`, `"validatorFeeWei":"1`)
		}, "validatorFeeWei"},
		"ECDSA archive": {func(n node) string {
			return n.replaceInFile(n.writeAttestation(network.toHub.current, "hub"), "MESSAGE_V1", "MESSAGE_ECDSA_V1")
		}, "not part of"},
		"forged, current set":         {forge(network.toAlpha.current, "alpha", raiseFee), "quorum"},
		"forged, previous set":        {forge(network.toAlpha.previous, "alpha", raiseFee), "quorum"},
		"forged, previous set of hub": {forge(network.toHub.previous, "hub", raiseFee), "quorum"},
		"one signer, current set":     {forge(network.toHub.current, "hub", keepOnlyOwnSignature), "quorum"},
		"one signer, previous set":    {forge(network.toHub.previous, "hub", keepOnlyOwnSignature), "quorum"},
		"valid only when compressed":  {forge(network.toHub.previous, "hub", corruptYCoordinate), "quorum"},
	} {
		t.Run(name, func(t *testing.T) {
			n, s := newNode(t), network.newStore()
			file := c.write(n)
			n.writeRoute(network.Native.ToHub)
			report := n.importInto(s)
			assertTotal(t, report, xgrdata.FileCounts{Imported: 1, Skipped: 1})
			if p := report.Problems[0]; p.File != file || !strings.Contains(p.Reason, c.reason) {
				t.Errorf("got %+v, expected %s with %q", p, file, c.reason)
			}
			usage := must(s.MeasureUsage())
			if usage["attestations"].Entries+usage["signingRecord"].Entries+usage["retries"].Entries != 0 ||
				usage["routes"].Entries != 1 {
				t.Errorf("the store holds %+v", usage)
			}
		})
	}
}

// The import checks signatures 512 files at a time.
func TestInvalidSignatureDoesNotFailItsBatch(t *testing.T) {
	const count, forgeryInterval = 520, 40
	n, s := newNode(t), startTestNetwork().newStore()
	attestations := n.newAttestations(count)
	for i, a := range attestations {
		if i%forgeryInterval == 0 {
			a.Signature = attestations[i+1].Signature
		}
		n.writeAttestation(a, n.Hub.Name)
	}
	assertTotal(t, n.importInto(s),
		xgrdata.FileCounts{Imported: count - count/forgeryInterval, Skipped: count / forgeryInterval})
	for i, a := range attestations {
		_, isArchived, _ := s.LoadAttestation(store.NewArchiveKey(a.Message))
		if isArchived == (i%forgeryInterval == 0) {
			t.Errorf("attestation %d: archived is %t", i, isArchived)
		}
	}
}

func TestCopyReplacesEmptyAttestationFile(t *testing.T) {
	n := newNode(t)
	name := n.writeAttestation(n.toHub.current, "hub")
	n.writeCopies(name)
	n.writeFile(name, "")
	assertTotal(t, n.importInto(n.newStore()), xgrdata.FileCounts{Imported: 1, Skipped: 1})
}

func TestImportDefersWithoutProviderAgreement(t *testing.T) {
	n, s := newPopulatedNode(t), startTestNetwork().newStore()
	for _, p := range n.Alpha.Providers[1:] {
		p.Set(provider.Faults{Dead: true})
		t.Cleanup(p.ResetFaults)
	}
	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Imported: 7, Deferred: 2})
	n.Alpha.Providers[2].ResetFaults()
	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Imported: 2, Present: 7})
}

func TestFutureSetIsDeferred(t *testing.T) {
	n := newNode(t)
	a := n.toHub.current
	a.Message.SetID++
	n.writeAttestation(a, "hub")
	assertTotal(t, n.importInto(n.newStore()), xgrdata.FileCounts{Deferred: 1})
}

func TestImportDeduplicatesAcrossCommits(t *testing.T) {
	const count = 600 // above recordsPerCommit
	n, s := newNode(t), startTestNetwork().newStore()
	route, candidate := n.toAlpha.Route, n.toAlpha.sent.Candidate
	for i := range int64(count) {
		route.Key.ID = common.BigToHash(big.NewInt(i + 1))
		candidate.Route, candidate.MessageID = route.Key, route.Key.ID
		n.writeRoute(route)
		n.writeRetry(route, candidate)
	}
	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Imported: 2 * count})
	assertTotal(t, n.importInto(s), xgrdata.FileCounts{Present: 2 * count})
	if usage := must(s.MeasureUsage()); usage["routes"].Entries != count || usage["retries"].Entries != count {
		t.Errorf("the store holds %+v", usage)
	}
}

func TestOpenRequiresInterchainDirectory(t *testing.T) {
	if _, err := xgrdata.Open(t.TempDir()); err == nil || !strings.Contains(err.Error(), "interchain") {
		t.Errorf("got %v", err)
	}
}

func TestRunningNodeIsReported(t *testing.T) {
	n := newNode(t)
	name := n.writeFile("worker.heartbeat", "1\n")
	if n.importInto(n.newStore()).IsNodeRunning {
		t.Error("IsNodeRunning is true for an expired heartbeat")
	}
	panicOnError(os.WriteFile(n.resolvePath(name), []byte("2\n"), 0o660))
	if !n.importInto(n.newStore()).IsNodeRunning {
		t.Error("IsNodeRunning is false for a recent heartbeat")
	}
}

func FuzzRecord(f *testing.F) {
	network := startTestNetwork()
	seeds := node{network, f.TempDir()}
	names := []string{
		seeds.writeRoute(network.toHub.Route), seeds.writeVote(network.toHub.current.Message, network.Validators[0]),
		seeds.writeRetry(network.toHub.Route, network.toHub.sent.Candidate),
		seeds.writeAttestation(network.toHub.current, "hub"),
	}
	for i, name := range names {
		f.Add(uint8(i), seeds.readFile(name))
	}
	f.Fuzz(func(t *testing.T, kind uint8, content string) {
		n, s := newNode(t), network.newStore()
		n.writeFile(names[int(kind)%len(names)], content)
		if total := n.importInto(s).Total(); total.Imported+total.Skipped+total.Deferred != 1 {
			t.Errorf("one file was counted as %+v", total)
		}
		panicOnError(s.VerifyRecords())
	})
}
