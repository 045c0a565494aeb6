package xgrdata_test

import (
	"math/big"
	"syscall"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/xgrdata"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func (network *testNetwork) newDiskStore(b *testing.B) *store.Store {
	db := must(kv.Open(b.TempDir(), kv.Options{}))
	b.Cleanup(func() { panicOnError(db.Close()) })
	s := store.New(db)
	panicOnError(s.RegisterNetworks(network.Policy()))
	return s
}

// reportCPU reports the CPU time per iteration since startCPUTime. Unlike elapsed time, it depends little on the load
// of the machine.
func reportCPU(b *testing.B, startCPUTime time.Duration) {
	b.ReportMetric(float64((readCPUTime()-startCPUTime).Milliseconds())/float64(b.N), "cpu-ms/op")
}

func readCPUTime() time.Duration {
	var usage syscall.Rusage
	panicOnError(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// BenchmarkImport imports 2,000 messages, each with a vote and an attestation, into a store on disk.
func BenchmarkImport(b *testing.B) {
	const count = 2000
	n := node{startTestNetwork(), b.TempDir()}
	for _, a := range n.newAttestations(count) {
		n.writeVote(a.Message, n.Validators[0])
		n.writeCopies(n.writeAttestation(a, n.Hub.Name))
	}
	defer reportCPU(b, readCPUTime())
	for b.Loop() {
		if report := n.importInto(n.newDiskStore(b)); report.Total().Imported != 2*count {
			b.Fatalf("%+v", report)
		}
	}
}

// BenchmarkExport exports 20,000 messages, each with a vote and an attestation. They share a signature, which an export
// does not check.
func BenchmarkExport(b *testing.B) {
	const count = 20_000
	network := startTestNetwork()
	s, a := network.newDiskStore(b), network.toHub.current
	commitBatch(s, func(batch *store.Batch) {
		for i := range int64(count) {
			a.Message.MessageID = common.BigToHash(big.NewInt(i + 1))
			batch.PutTransfer(store.Transfer{
				Candidate:         messages.Candidate{Route: a.Message.Route, MessageID: a.Message.MessageID},
				VerifiedUnixMilli: 1, Votes: []xita.Vote{{Message: a.Message, Signature: a.Signature}},
			})
			panicOnError(s.ArchiveAttestation(batch, a, 1))
		}
	})
	defer reportCPU(b, readCPUTime())
	for b.Loop() {
		e := must(xgrdata.Export(b.Context(), s, b.TempDir(), func(int, int) {}))
		if e.Votes != count || e.Attestations != count {
			b.Fatalf("%+v", e)
		}
	}
}
