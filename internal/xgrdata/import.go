package xgrdata

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// recordsPerCommit is how many messages, or routes, are written in one commit.
	recordsPerCommit = 512
	// filesPerChunk is how many files are read, and have their signatures verified, together.
	filesPerChunk = 512
)

// Target is the worker that a tree is imported for.
type Target struct {
	// Store has the networks of Policy registered, and no worker is using it.
	Store  *store.Store
	Policy chains.Policy
	// Self is zero for an observer, which imports no votes.
	Self messages.Member
}

// Progress is called with the number of records processed and their total.
type Progress func(done, total int)

type importer struct {
	Target
	tree       *Tree
	verifier   *verifier
	registries map[uint32]*registry
	report     Report
	onProgress Progress

	// batch and archived are written by the next commit, and affect the messages in pendingMessages.
	batch           store.Batch
	archived        []store.ArchivedAttestation
	pendingMessages map[common.Hash]bool
	// routes holds the routes seen since the last commit. Each is in the store or in batch.
	routes         map[xita.RouteKey]bool
	processedCount int
}

// Import adds to target.Store the records of tree that verify. It never modifies the tree or replaces a record of the
// store, so it can be interrupted and repeated.
//
// SECURITY: it imports no cursor. An XGR node's cursor advances past messages that the node did not sign, is not synced
// with its votes, and does not name its registry. Only the activation height is known to have no work below it.
func Import(ctx context.Context, tree *Tree, target Target, progress Progress) (Report, error) {
	im := &importer{
		Target:     target,
		tree:       tree,
		onProgress: progress,
		verifier:   newVerifier(),
		registries: map[uint32]*registry{},
		report: Report{
			Problems: []Problem{}, ScanFrom: map[string]uint64{}, IsNodeRunning: tree.isNodeRunning(),
		},
		routes:          map[xita.RouteKey]bool{},
		pendingMessages: map[common.Hash]bool{},
	}
	for _, network := range target.Policy.Networks {
		im.registries[network.Domain] = newRegistry(target.Policy, network, im.verifier)
		defer im.registries[network.Domain].close()
	}
	if err := im.importAll(ctx); err != nil {
		return Report{}, err
	}
	err := im.reportScanStarts()
	return im.report, err
}

// recordKind is one directory of records, and how to import its files.
type recordKind struct {
	dir        string
	counts     *FileCounts
	importFile func(file) error
	// prefetchCheck, if set, returns the check that importFile will probably need, so that it can be verified in a
	// batch. It affects no outcome.
	prefetchCheck func(file) (signatureCheck, bool)
}

func (im *importer) importAll(ctx context.Context) error {
	kinds := []recordKind{
		{catalogDir, &im.report.Routes, im.importRoute, nil},
		{votesDir, &im.report.Votes, im.importVote, im.prefetchVoteCheck},
		{retriesDir, &im.report.Retries, im.importRetry, nil},
		{
			attestationsDir, &im.report.Attestations,
			func(f file) error { return im.importAttestation(ctx, f) },
			func(f file) (signatureCheck, bool) { return im.prefetchAttestationCheck(ctx, f) },
		},
	}
	for _, kind := range kinds {
		if err := im.importKind(ctx, kind); err != nil {
			return err
		}
	}
	if err := im.commit(); err != nil {
		return err
	}
	return im.Store.BuildHistory()
}

// fileChunk is a group of files that have been read, and whose signatures are being verified.
type fileChunk struct {
	names          []string
	files          []file
	errs           []error
	waitForResults func() checkResults
}

// importKind imports the files of kind, one chunk at a time while the next chunk's signatures are verified.
func (im *importer) importKind(ctx context.Context, kind recordKind) error {
	nextChunk := im.readChunk(kind, nil)
	defer func() { nextChunk.waitForResults() }()
	advanceChunk := func(names []string) error {
		current := nextChunk
		nextChunk = im.readChunk(kind, names)
		return im.importChunk(ctx, kind, current)
	}
	var names []string
	for name, err := range im.tree.listFiles(kind.dir) {
		names = append(names, name)
		if err == nil && len(names) == filesPerChunk {
			err, names = advanceChunk(names), nil
		}
		if err != nil {
			return err
		}
	}
	if err := advanceChunk(names); err != nil {
		return err
	}
	return advanceChunk(nil)
}

func (im *importer) readChunk(kind recordKind, names []string) fileChunk {
	chunk := fileChunk{names: names, files: make([]file, len(names)), errs: make([]error, len(names))}
	var checks []signatureCheck
	for i, name := range names {
		chunk.files[i], chunk.errs[i] = im.tree.readFile(name)
		if chunk.errs[i] != nil || kind.prefetchCheck == nil {
			continue
		}
		if c, isNeeded := kind.prefetchCheck(chunk.files[i]); isNeeded {
			checks = append(checks, c)
		}
	}
	chunk.waitForResults = im.verifier.startVerification(checks)
	return chunk
}

func (im *importer) importChunk(ctx context.Context, kind recordKind, chunk fileChunk) error {
	im.verifier.cachedResults = chunk.waitForResults()
	for i, outcome := range chunk.errs {
		if outcome == nil {
			outcome = kind.importFile(chunk.files[i])
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := im.report.recordOutcome(kind.counts, chunk.names[i], outcome); err != nil {
			return err
		}
		if len(im.pendingMessages) >= recordsPerCommit || len(im.routes) >= recordsPerCommit {
			if err := im.commit(); err != nil {
				return err
			}
		}
		im.processedCount++
		im.onProgress(im.processedCount, im.tree.fileCount)
	}
	return nil
}

// beginMessage must precede a read of message's records from the store. It commits pending writes to them.
func (im *importer) beginMessage(message common.Hash) error {
	if im.pendingMessages[message] {
		if err := im.commit(); err != nil {
			return err
		}
	}
	im.pendingMessages[message] = true
	return nil
}

func (im *importer) commit() error {
	if err := im.Store.BackfillAttestations(&im.batch, im.archived); err != nil {
		return err
	}
	batch := im.batch
	im.batch, im.archived = store.Batch{}, nil
	clear(im.pendingMessages)
	clear(im.routes)
	return im.Store.Commit(batch)
}

func (im *importer) reportScanStarts() error {
	for _, network := range im.Policy.Networks {
		source, _, err := im.Store.LoadSource(network.Domain)
		if err != nil {
			return err
		}
		scannedBlock := findScannedBlock(source, store.Route{}, network.Activation)
		err = im.Store.VisitRoutes(network.Domain, func(route store.Route) bool {
			if _, isServed := im.Policy.Domain(route.Route.Key.Destination); isServed {
				scannedBlock = min(scannedBlock, findScannedBlock(source, route, network.Activation))
			}
			return true
		})
		if err != nil {
			return err
		}
		im.report.ScanFrom[network.Name] = scannedBlock + 1
	}
	return nil
}

// findScannedBlock returns the highest block up to which route has been scanned without a gap. For the zero route it
// returns that of route discovery.
func findScannedBlock(source store.Source, route store.Route, activation uint64) uint64 {
	block := source.Cursor.Number
	if route.LaggingCursor != nil {
		block = route.LaggingCursor.Number
	}
	if gaps := source.Gaps(activation); len(gaps) > 0 {
		block = min(block, getPreviousBlock(gaps[0].From))
	}
	if source.Halt != nil || source.IsRewinding { // The depth of the reorg is not known yet.
		block = 0
	}
	return max(block, getPreviousBlock(activation))
}
