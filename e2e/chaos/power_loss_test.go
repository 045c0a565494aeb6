//go:build chaos

package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

const storeDir = "/data/store"

// TestPowerLoss runs the actors in this process, because it needs a file system that can discard unsynced writes.
func TestPowerLoss(t *testing.T) {
	t.Parallel()
	fx := newFixture(t, 1)
	disk := &recorder{MemFS: vfs.NewCrashableMem(), rng: newRandomSource("power cuts")}
	var sent []devnet.SentTransfer
	send := func(routes ...devnet.Route) {
		for _, route := range routes {
			transfer, err := route.Send(t.Context(), common.Address{1}, big.NewInt(1))
			requireNoError(t, err)
			sent = append(sent, transfer)
		}
		requireNoError(t, fx.Net.Finalize())
	}
	checkedCount, journaledCount := 0, 0
	checkSnapshots := func() {
		for disk.takeSnapshots(); checkedCount < len(disk.snapshots); checkedCount++ {
			inJournal, err := disk.snapshots[checkedCount].check(fx.Net.Policy(), sent)
			if err != nil {
				t.Fatalf("crash snapshot %d of %d: %v", checkedCount+1, len(disk.snapshots), err)
			}
			journaledCount += inJournal
		}
	}

	// Send a backlog, then a transfer on which no two providers agree, so that the cursor passes it with a journal
	// record.
	send(fx.Net.Routes()...)
	records, stop := fx.runActors(disk.newRecordingFS(), disk)
	fx.waitForArchive(records, sent)
	for i, p := range fx.Net.Alpha.Providers {
		p.Set(provider.Faults{
			Dead:           i > 1,
			ResponseFaults: provider.ResponseFaults{Alter: []provider.Alteration{"", provider.AlterFee}[i%2]},
		})
	}
	send(fx.Net.ERC20.ToHub)
	fx.waitUntil("the cursor to pass a transfer in the journal", func() error {
		disputed := sent[len(sent)-1]
		if block, err := loadCursor(records, disputed.Route); err != nil || block < disputed.Block {
			return errors.Join(err, fmt.Errorf("cursor is at block %d", block))
		}
		return nil
	})
	stop()
	checkSnapshots()
	fx.setFaults(provider.Faults{})

	// Crash during the recovery too, then during new transfers and a set rotation.
	records, stop = fx.runActors(disk.newRecordingFS(), disk)
	for range selectByRunLength(1, 5) {
		send(fx.Net.Routes()...)
		fx.waitForArchive(records, sent)
	}
	requireNoError(
		t,
		errors.Join(
			fx.Net.Join(t.Context(), fx.Net.Hub, fx.Net.NonMembers[0]),
			fx.Net.Leave(t.Context(), fx.Net.Hub, fx.Net.NonMembers[0]),
		),
	)
	fx.waitForArchive(records, sent)
	stop()
	checkSnapshots()

	if journaledCount == 0 || len(disk.votes) <= len(sent) || len(disk.attested) <= len(sent) {
		t.Errorf(
			"insufficient coverage: %d journal records, %d votes and %d attestations",
			journaledCount,
			len(disk.votes),
			len(disk.attested),
		)
	}
	restarts := selectByRunLength(3, 100)
	for _, i := range disk.rng.Perm(len(disk.snapshots))[:restarts] {
		records, stop := fx.runActors(disk.snapshots[i].disk, new(recorder))
		fx.waitForArchive(records, sent)
		stop()
	}
	t.Logf(
		"%d crash snapshots over %d transfers, %d votes and %d attestations; the actors recovered from %d of them",
		len(disk.snapshots),
		len(sent),
		len(disk.votes),
		len(disk.attested),
		restarts,
	)
}

// runActors starts the first validator's actors on a file system, with the recorder as their network.
func (fx *fixture) runActors(fs vfs.FS, out *recorder) (records *store.Store, stop func()) {
	db, err := kv.Open(storeDir, kv.Options{FS: fs})
	requireNoError(fx.t, err)
	policy, validator := fx.Net.Policy(), fx.Net.Validators[0]
	records = store.New(db)
	requireNoError(fx.t, records.RegisterNetworks(policy))
	w := worker.Start(worker.Dependencies{
		Policy:    policy,
		Intervals: testbed.ShortIntervals(),
		Store:     records,
		Scheme:    bls.New(),
		Address:   validator.Address,
		Signer:    validator.BLS,
		Reader: func(n chains.Network, e chains.Endpoint) chains.Reader {
			return clients.NewReader(policy, n, e, nil)
		},
		Transport: out,
		Observe:   out.observe,
	})
	stop = sync.OnceFunc(func() { requireNoError(fx.t, errors.Join(w.Stop(context.Background()), db.Close())) })
	fx.t.Cleanup(stop)
	return records, stop
}

// waitForArchive waits for an attestation of each transfer under its destination's current set.
func (fx *fixture) waitForArchive(records *store.Store, sent []devnet.SentTransfer) {
	fx.t.Helper()
	for _, chain := range fx.Net.Chains {
		set, err := chain.ValidatorSet(fx.t.Context())
		requireNoError(fx.t, err)
		for _, transfer := range sent {
			if transfer.Route.Destination == chain.Domain {
				fx.waitUntil("an attestation", func() error {
					return checkArchived(
						records,
						store.ArchiveKey{MessageID: transfer.MessageID, Route: transfer.Route, SetID: set.ID},
					)
				})
			}
		}
	}
}

func checkArchived(records *store.Store, key store.ArchiveKey) error {
	if _, found, err := records.LoadAttestation(key); !found {
		return errors.Join(err, fmt.Errorf("the archive lacks %s under set %d", key.MessageID, key.SetID))
	}
	return nil
}

// recorder is a file system and a transport. Before each write it records a crash snapshot, with all output published
// by then.
type recorder struct {
	*vfs.MemFS
	rng randomSource

	mu sync.Mutex
	publishedOutput
	snapshots []crashSnapshot
}

type publishedOutput struct {
	votes    []xita.DirectMessage
	attested []store.ArchiveKey
}

type crashSnapshot struct {
	disk *vfs.MemFS
	publishedOutput
}

// takeSnapshots records two snapshots: one without any unsynced data, and one with a random half of it.
func (rec *recorder) takeSnapshots() {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	for _, keptPercent := range []int{0, 50} {
		rec.snapshots = append(
			rec.snapshots,
			crashSnapshot{
				rec.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: keptPercent, RNG: rec.rng.Rand}),
				rec.publishedOutput,
			},
		)
	}
}

func (rec *recorder) newRecordingFS() vfs.FS {
	return recyclingFS{errorfs.Wrap(rec.MemFS, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind.ReadOrWrite() == errorfs.OpIsWrite {
			rec.takeSnapshots()
		}
		return nil
	}))}
}

// recyclingFS exposes the writes to a recycled log, which errorfs misses.
type recyclingFS struct{ *errorfs.FS }

func (fs recyclingFS) ReuseForWrite(from, to string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := fs.Rename(from, to); err != nil {
		return nil, err
	}
	return fs.OpenReadWrite(to, category)
}

func (rec *recorder) Publish(_ context.Context, frame xita.Frame) error {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if vote, ok := frame.(xita.Vote); ok && !slices.Contains(rec.votes, vote.Message) {
		rec.votes = append(rec.votes, vote.Message)
	}
	return nil
}

func (rec *recorder) PublishVotes(ctx context.Context, votes []xita.Vote) (err error) {
	for _, vote := range votes {
		err = errors.Join(err, rec.Publish(ctx, vote))
	}
	return err
}

func (*recorder) SetMembers([]common.Address) {}

func (rec *recorder) observe(event messages.Event) {
	rec.mu.Lock()
	defer rec.mu.Unlock()
	if p, ok := event.(messages.Progress); ok && p.Stage == messages.StageAttested {
		rec.attested = append(rec.attested, store.ArchiveKey{MessageID: p.MessageID, Route: p.Route, SetID: p.SetID})
	}
}

// check verifies the snapshot's store, and returns the number of transfers that are recorded only in the journal.
func (c crashSnapshot) check(policy chains.Policy, sent []devnet.SentTransfer) (inJournal int, err error) {
	db, err := kv.Open(storeDir, kv.Options{FS: c.disk})
	if err != nil {
		return 0, err
	}
	defer db.Close()
	records := store.New(db)
	err = errors.Join(records.RegisterNetworks(policy), db.Verify(), records.VerifyRecords())
	for _, vote := range c.votes {
		err = errors.Join(err, checkSigningRecord(records, vote))
	}
	for _, key := range c.attested {
		err = errors.Join(err, checkArchived(records, key))
	}
	for _, transfer := range sent {
		block, cursorErr := loadCursor(records, transfer.Route)
		_, isTracked, transferErr := records.LoadTransfer(transfer.Route, transfer.MessageID)
		journal, journalErr := records.LoadRetries(transfer.Route)
		err = errors.Join(err, cursorErr, transferErr, journalErr)
		switch {
		case isTracked || block < transfer.Block:
		case slices.ContainsFunc(journal, func(retry store.Retry) bool {
			return retry.Observation.Candidate.MessageID == transfer.MessageID
		}):
			inJournal++
		default:
			err = errors.Join(
				err,
				fmt.Errorf(
					"the cursor is at %d, and %s of block %d is not stored",
					block,
					transfer.MessageID,
					transfer.Block,
				),
			)
		}
	}
	return inJournal, err
}

// loadCursor returns the last block that a worker would not scan again for the route key.
func loadCursor(records *store.Store, key xita.RouteKey) (uint64, error) {
	routes, err := records.LoadRoutes(key.Source)
	for _, route := range routes {
		if route.Route.Key == key && route.LaggingCursor != nil {
			return route.LaggingCursor.Number, err
		}
	}
	source, _, sourceErr := records.LoadSource(key.Source)
	return source.Cursor.Number, errors.Join(err, sourceErr)
}
