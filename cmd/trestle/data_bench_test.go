package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages/xita"
)

// BenchmarkLargeArchive runs the real binary, so that it measures only the worker's memory. It needs Linux and 1 GB of
// disk.
func BenchmarkLargeArchive(b *testing.B) {
	f := newDataFixture(b)
	binary, err := testbed.BuildBinary(b.TempDir())
	f.requireNoError(err)
	f.requireNoError(f.Start(f.ctx))
	template := f.waitForAttestation(f.sendTransfer())
	f.requireNoError(f.Stop())

	archivedCount := 0
	for _, size := range []int{1000, 1_000_000} {
		f.growArchive(template, size-archivedCount)
		archivedCount = size
		f.runUntilReady(binary) // This start replays the log of the last thousands of writes.
		b.Run(fmt.Sprint("start/", size), func(b *testing.B) {
			var times, cpuTimes []time.Duration
			var peakKiB int
			for b.Loop() {
				elapsed, cpu, peak := f.runUntilReady(binary)
				times, cpuTimes, peakKiB = append(times, elapsed), append(cpuTimes, cpu), max(peakKiB, peak)
			}
			slices.Sort(times)
			slices.Sort(cpuTimes)
			b.ReportMetric(float64(cpuTimes[len(cpuTimes)/2].Milliseconds()), "median-cpu-ms")
			b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "median-ms-to-serve")
			b.ReportMetric(float64(peakKiB)/1024, "peak-MiB")
		})
		b.Run(fmt.Sprint("storage-status/", size), func(b *testing.B) {
			var status datadir.Usage
			for b.Loop() {
				var err error
				status, err = admin.FetchUsage(f.ctx, f.Dir, false)
				f.requireNoError(err)
			}
			b.ReportMetric(float64(status.TotalBytes)/(1<<20), "disk-MiB")
		})
	}
}

// growArchive adds count copies of template with random message IDs and signatures, which compress no better than real
// ones.
func (f *dataFixture) growArchive(template xita.Attestation, count int) {
	db, err := kv.Open(datadir.StorePath(f.Dir), kv.Options{})
	f.requireNoError(err)
	defer db.Close()
	s, random := store.New(db), rand.NewChaCha8([32]byte{byte(count)})
	// Each message is new, so the lookup of its earlier attestations can use an empty store.
	emptyStore := store.New(new(kv.Memory))
	var batch store.Batch
	for i := range count {
		template.Signature = make(xita.Signature, xita.UncompressedSize)
		_, _ = random.Read(template.Signature)
		_, _ = random.Read(template.Message.MessageID[:])
		f.requireNoError(emptyStore.ArchiveAttestation(&batch, template, uint64(time.Now().UnixMilli())))
		if i%1000 == 999 || i == count-1 {
			f.requireNoError(s.Commit(batch))
			batch = store.Batch{}
		}
	}
}

func (f *dataFixture) runUntilReady(binary string) (startupTime, cpu time.Duration, peakKiB int) {
	worker, startedAt := exec.CommandContext(f.ctx, binary, "run", "--data-dir", f.Dir), time.Now()
	f.requireNoError(worker.Start())
	for {
		if _, err := f.FetchStatus(f.ctx); err == nil {
			break
		} else if time.Since(startedAt) > time.Minute {
			f.requireNoError(err)
		}
		time.Sleep(time.Millisecond)
	}
	startupTime = time.Since(startedAt)
	f.requireNoError(testbed.WaitUntilReady(f.ctx, f.Node))
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", worker.Process.Pid))
	f.requireNoError(err)
	peakKiB, err = strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	f.requireNoError(err)
	f.requireNoError(worker.Process.Signal(os.Interrupt))
	f.requireNoError(worker.Wait())
	return startupTime, worker.ProcessState.UserTime() + worker.ProcessState.SystemTime(), peakKiB
}
