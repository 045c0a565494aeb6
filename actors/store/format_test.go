package store

import (
	"bytes"
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/rlp"

	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/messages"
)

// The fixtures represent the stores on node operators' disks. If a change makes a test of them fail, fix the change.
const (
	storeV1Directory = "../../testdata/store-v1"
	storeV2Directory = "../../testdata/store-v2"
	goldenFile       = "testdata/format-2.golden"
)

var shouldWriteFixtures = flag.Bool("write-fixtures", false, "rewrite the fixtures of a format that is not released")

// openFixture opens a copy of the store in directory, and verifies it.
func openFixture(t *testing.T, directory string) *Store {
	copyDirectory := t.TempDir()
	panicOnError(os.CopyFS(copyDirectory, os.DirFS(directory)))
	db := must(kv.Open(copyDirectory, kv.Options{}))
	t.Cleanup(func() { panicOnError(db.Close()) })
	s := New(db)
	panicOnError(db.Verify())
	panicOnError(s.VerifyRecords())
	panicOnError(s.CheckCompatibility(policy))
	return s
}

// formatEntries returns one line per entry of s: the table's prefix, and the key and value in hex.
func formatEntries(s *Store) (lines []string) {
	panicOnError(s.db.Scan(nil, nil, func(key, value []byte) bool {
		lines = append(lines, fmt.Sprintf("%c key=%x value=%x", key[0], key[1:], value))
		return true
	}))
	return lines
}

func assertGoldenEntries(t *testing.T, s *Store) {
	t.Helper()
	actual := formatEntries(s)
	expected := strings.Split(strings.TrimSpace(string(must(os.ReadFile(goldenFile)))), "\n")
	assertEqual(t, "entry count", len(actual), len(expected))
	for i := range min(len(actual), len(expected)) {
		assertEqual(t, fmt.Sprintf("%s:%d", goldenFile, i+1), actual[i], expected[i])
	}
}

func writeFixtures() {
	panicOnError(os.RemoveAll(storeV2Directory))
	db := must(kv.Open(storeV2Directory, kv.Options{}))
	s := New(db)
	writeSamples(s)
	panicOnError(os.WriteFile(goldenFile, []byte(strings.Join(formatEntries(s), "\n")+"\n"), 0o600))
	panicOnError(db.Close())
	panicOnError(must(kv.Open(storeV2Directory, kv.Options{})).Close()) // Moves the log into a table.
}

func TestEncodingMatchesGoldenFile(t *testing.T) {
	if *shouldWriteFixtures {
		writeFixtures()
	}
	s := New(new(kv.Memory))
	writeSamples(s)
	assertGoldenEntries(t, s)
	for prefix, table := range tablesByPrefix {
		if prefix != sourceV1Table.prefix && must(table.measure(s)).Entries == 0 {
			t.Errorf("writeSamples writes nothing to table %q", prefix)
		}
	}
}

func TestFormat2FixtureIsReadCompletely(t *testing.T) {
	s := openFixture(t, storeV2Directory)
	assertGoldenEntries(t, s)
	assertCommonSamples(t, s)
	assertEqual(t, "format", loadOrNil(formatTable.get(s, nil)), new(uint64(2)))
	assertEqual(t, "source", loadOrNil(s.LoadSource(2)), &sampleSource)
	assertEqual(t, "checkpoints", must(s.LoadCheckpoints(2)), []messages.BlockID{sampleSource.Cursor})
	assertEqual(t, "deferred", must(s.LoadDeferredOperations(routeA, 9)),
		[]messages.Observation{sampleRetry.Observation})
	assertEqual(t, "watch", loadOrNil(s.LoadWatch(routeA, common.Hash{2})), &sampleWatch)
	assertEqual(t, "usability", must(s.LoadUsability(routeA)), messages.Usable)
	assertEqual(t, "history", loadOrNil(s.LoadHistoryEntry(routeB, sampleEntry.MessageID)), &sampleEntry)
	assertEqual(t, "signatures", must(signatureTable.list(s, nil)), []Signature{sampleSignature})
	assertEqual(t, "token", loadOrNil(s.LoadToken(routeB)), &sampleToken)
	assertEqual(t, "verifier", must(s.LoadRouteVerifier(routeB)), sampleVerifier)
}

// visitFieldTypes calls visit with root and with every type that its fields and elements refer to.
func visitFieldTypes(path string, root reflect.Type, visit func(path string, fieldType reflect.Type)) {
	visit(path, root)
	switch root.Kind() {
	case reflect.Struct:
		if strings.HasPrefix(root.Name(), "enumCode[") {
			return // Only its code is stored.
		}
		for field := range root.Fields() {
			visitFieldTypes(path+"."+field.Name, field.Type, visit)
		}
	case reflect.Pointer, reflect.Slice, reflect.Array:
		visitFieldTypes(path, root.Elem(), visit)
	}
}

func TestRecordsContainOnlyTheStoresTypes(t *testing.T) {
	isAllowed := map[string]bool{
		"": true, reflect.TypeFor[Store]().PkgPath(): true, reflect.TypeFor[common.Hash]().PkgPath(): true,
	}
	for _, table := range tablesByPrefix {
		_, recordType := table.describe()
		visitFieldTypes(recordType.String(), recordType, func(path string, fieldType reflect.Type) {
			if !isAllowed[fieldType.PkgPath()] || fieldType.Kind() == reflect.Interface {
				t.Errorf("%s has type %s; define a record type for it", path, fieldType)
			}
		})
	}
}

// unstoredFields are hints that are never stored. A vote's SourceTx is taken from the transfer's evidence.
var unstoredFields = []string{"store.Retry.Observation.TxHashHint", "store.Watch.Transfer.Votes.SourceTx"}

func assertNoZeroField(t *testing.T, path string, value reflect.Value) {
	switch kind := value.Kind(); {
	case slices.Contains(unstoredFields, path):
	case value.IsZero():
		t.Errorf("%s is zero; set it in the sample, and store it in the record", path)
	case kind == reflect.Struct:
		for field, fieldValue := range value.Fields() {
			assertNoZeroField(t, path+"."+field.Name, fieldValue)
		}
	case kind == reflect.Pointer:
		assertNoZeroField(t, path, value.Elem())
	case kind == reflect.Slice && value.Type().Elem().Kind() == reflect.Struct:
		assertNoZeroField(t, path, value.Index(0))
	}
}

// A field that is added to a value type, and not to its record, would be lost silently.
func TestSamplesSetEveryField(t *testing.T) {
	for _, sample := range []any{
		sampleSource, sampleRoute, sampleRetry, sampleWatch, sampleTimestamp, sampleProposal, sampleCommand,
		sampleOutgoing, newAttestation(routeA, 1, 1), sampleEntry, sampleSignature, sampleToken,
	} {
		assertNoZeroField(t, fmt.Sprintf("%T", sample), reflect.ValueOf(sample))
	}
}

func TestReasonCodesArePinned(t *testing.T) {
	pinned := []messages.Reason{
		messages.ReasonNone, messages.ReasonNotFinal, messages.ReasonUnavailable, messages.ReasonPruned,
		messages.ReasonNoOperation, messages.ReasonNoReceipt, messages.ReasonNotInBlock, messages.ReasonBadReceipt,
		messages.ReasonBadDispatch, messages.ReasonNoRoute, messages.ReasonBadBinding, messages.ReasonFeeMissing,
		messages.ReasonTooFewProviders, messages.ReasonDisagreement, messages.ReasonHalted, messages.ReasonPaused,
		messages.ReasonRouteUnverified, messages.ReasonStorage, messages.ReasonDestination, messages.ReasonNoISM,
		messages.ReasonOutOfSync, messages.ReasonIneligible, messages.ReasonUnconfirmed, messages.ReasonConflict,
		messages.ReasonImported,
	}
	for code, reason := range pinned {
		data := must(rlp.EncodeToBytes(newReasonCode(reason)))
		assertEqual(t, reason.String(), data, must(rlp.EncodeToBytes(uint8(code))))
		var decoded reasonCode
		panicOnError(rlp.DecodeBytes(data, &decoded))
		assertEqual(t, "decoded reason", decoded.toValue(), reason)
	}
	if next := messages.Reason(len(pinned)); !strings.HasPrefix(next.String(), "unknown reason") {
		t.Errorf("reason %q has no pinned code", next)
	}
}

func TestUnknownEnumIsAnError(t *testing.T) {
	s, command := newStore(), sampleCommand
	command.Action = "unknown"
	var b Batch
	b.PutCommand(command)
	assertErrorContains(t, s.Commit(b), "no stored code")

	panicOnError(s.db.Commit([]kv.Op{{Key: usabilityTable.prefixKey(encodeRouteKey(routeA)), Value: []byte{9}}}))
	assertErrorContains(t, s.VerifyRecords(), "unknown code")
}

func TestFormat1IsReadBeforeAndAfterMigration(t *testing.T) {
	s := openFixture(t, storeV1Directory)
	expectedSource := sampleSource
	expectedSource.Tip, expectedSource.Ledgers = sampleSource.Cursor, nil
	expectedSource.PendingRanges = PendingRanges{
		{Blocks: messages.BlockRange{From: 10, To: 20}}, {Blocks: messages.BlockRange{From: 71, To: 90}},
	}
	for _, format := range []uint64{1, Format, Format} {
		assertEqual(t, "format", loadOrNil(formatTable.get(s, nil)), &format)
		assertCommonSamples(t, s)
		// The records are compared, because an empty slice is decoded as non-nil.
		source := *loadOrNil(s.LoadSource(2))
		assertEqual(t, "source", must(sourceTable.marshal(source)), must(sourceTable.marshal(expectedSource)))
		panicOnError(s.RegisterNetworks(policy))
		panicOnError(s.VerifyRecords())
	}
	assertEqual(t, "format 1 records", must(sourceV1Table.list(s, nil)), nil)
	retryData := must(s.db.Get(retryTable.prefixKey(encodeMessageKey(routeA, common.Hash{3}))))
	assertEqual(t, "retry record", retryData, must(retryTable.marshal(sampleRetry)))
	quarantineData := must(s.db.Get(quarantineTable.prefixKey(encodeRouteKey(routeA))))
	assertEqual(t, "quarantine record", quarantineData, must(quarantineTable.marshal([]Retry{sampleRetry})))
}

func TestFormat1IsBackedUpAndRestoredUnmigrated(t *testing.T) {
	original, directory := openFixture(t, storeV1Directory), t.TempDir()
	var backup bytes.Buffer
	must(kv.Dump(original.db, &backup))
	must(kv.Restore(directory, &backup, kv.Options{}))
	restored := openFixture(t, directory)
	assertEqual(t, "format", loadOrNil(formatTable.get(restored, nil)), new(uint64(1)))
	assertCommonSamples(t, restored)
	assertEqual(t, "retries in the usage", must(restored.MeasureUsage())["retries"].Entries, 1)
}

func TestFormat1ReasonTextsAreDecoded(t *testing.T) {
	for text, expected := range map[string]messages.Reason{
		"":                                 messages.ReasonNone,
		"a text that no release stored":    messages.ReasonNone,
		"the operators disagree":           messages.ReasonDisagreement,
		"the XGR node had not verified it": messages.ReasonImported,
		"the destination's validator set and delivery state could not be read": messages.ReasonDestination,
	} {
		var code reasonCode
		panicOnError(rlp.DecodeBytes(must(rlp.EncodeToBytes(text)), &code))
		assertEqual(t, text, code.toValue(), expected)
	}
}

func TestMigrationAddsCheckpointsThatFormat1Lacked(t *testing.T) {
	s := New(new(kv.Memory))
	panicOnError(s.RegisterNetworks(policy))
	jumpedFrom := messages.BlockID{Number: 9, Hash: common.Hash{9}}
	s.write(func(b *Batch) {
		formatTable.put(b, nil, 1)
		sourceV1Table.put(b, encodeDomainKey(2), sourceRecordV1{
			Cursor: blockIDRecord{Number: 50}, Gap: blockRangeRecord{From: 10, To: 20}, Epoch: sampleTransfer.Epoch,
			EarlierTips: []blockIDRecord{{Number: 5, Hash: common.Hash{5}}, newBlockIDRecord(jumpedFrom)},
		})
		b.PutTransfer(sampleTransfer)
	})
	panicOnError(s.RegisterNetworks(policy))
	assertEqual(t, "checkpoints", must(s.LoadCheckpoints(2)),
		[]messages.BlockID{jumpedFrom, sampleTransfer.Evidence.BlockID()})
}
