package xgrdata

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages/xita"
)

// The permissions that an XGR node gives its files and directories.
const (
	fileMode = 0o660
	dirMode  = 0o770
)

const maxConcurrentSyncs = 64

// Exported counts the records of an export.
type Exported struct {
	Dir          string `json:"dir"`
	Routes       int    `json:"routes"`
	Votes        int    `json:"votes"`
	Retries      int    `json:"retries"`
	Attestations int    `json:"attestations"`
}

type exporter struct {
	Exported
	store *store.Store
	root  string
	// countRecord reports progress for one record, and returns false if the export must stop.
	countRecord func() bool
	// err is the first failure, after which nothing is written.
	err error

	networks map[uint32]store.NetworkIdentity
	gateways map[xita.RouteKey]common.Address
	// lowestUnsignedBlock holds each route's lowest block with an undelivered transfer that has no vote.
	lowestUnsignedBlock map[xita.RouteKey]uint64
}

// Export writes the store s as an XGR node's tree under dataDir, which must not have one. The tree appears completely
// or not at all, even on power loss.
func Export(ctx context.Context, s *store.Store, dataDir string, progress Progress) (Exported, error) {
	target := filepath.Join(dataDir, treeName)
	if _, err := os.Lstat(target); err == nil {
		return Exported{}, fmt.Errorf("%s exists, and is never overwritten: export to a new directory", target)
	} else if !errors.Is(err, fs.ErrNotExist) {
		return Exported{}, err
	}
	usage, err := s.MeasureUsage()
	if err != nil {
		return Exported{}, err
	}
	if err := os.MkdirAll(dataDir, dirMode); err != nil {
		return Exported{}, err
	}
	tempDir, err := os.MkdirTemp(dataDir, ".export-")
	if err != nil {
		return Exported{}, err
	}
	defer os.RemoveAll(tempDir)
	// Opened before any write, so that syncFileSystem reports every write that fails.
	directory, err := os.Open(tempDir)
	if err != nil {
		return Exported{}, err
	}
	defer directory.Close()

	e := &exporter{
		Dir:                 target,
		store:               s,
		root:                filepath.Join(tempDir, treeName),
		networks:            map[uint32]store.NetworkIdentity{},
		gateways:            map[xita.RouteKey]common.Address{},
		lowestUnsignedBlock: map[xita.RouteKey]uint64{},
	}
	done, total := 0, int(usage["transfers"].Entries+usage["retries"].Entries+usage["attestations"].Entries)
	e.countRecord = func() bool {
		done++
		progress(done, total)
		e.recordError(ctx.Err())
		return e.err == nil
	}
	e.exportAll()
	if e.err != nil {
		return Exported{}, e.err
	}
	if err := syncTree(ctx, directory); err != nil {
		return Exported{}, err
	}
	if err := os.Rename(e.root, target); err != nil {
		return Exported{}, err
	}
	return e.Exported, syncPath(dataDir)
}

// syncTree makes every file and directory under root durable. Concurrent syncs share the file system's journal commits.
func syncTree(ctx context.Context, root *os.File) error {
	if isSynced, err := syncFileSystem(root); isSynced {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(maxConcurrentSyncs)
	err := filepath.WalkDir(root.Name(), func(path string, _ fs.DirEntry, err error) error {
		group.Go(func() error { return syncPath(path) })
		return cmp.Or(err, ctx.Err())
	})
	return cmp.Or(group.Wait(), err)
}

func syncPath(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (e *exporter) recordError(err error) { e.err = cmp.Or(e.err, err) }

func (e *exporter) exportAll() {
	e.recordError(e.store.VisitTransfers(e.exportTransfer))
	identities, err := e.store.LoadNetworkIdentities()
	e.recordError(err)
	for _, network := range identities {
		e.networks[network.Domain] = network
		e.exportNetwork(network)
	}
	e.recordError(e.store.VisitRetries(e.exportRetry))
	e.recordError(e.store.VisitAttestations(e.exportAttestation))
}

func (e *exporter) exportTransfer(t store.Transfer) bool {
	for _, vote := range t.Votes {
		m := vote.Message
		record := voteFile{m.Route.String(), m.Encode(), xita.ChecksumAddress(vote.Signer), vote.Signature.Compressed()}
		e.writeJSON(buildVotePath(m), record, t.VerifiedUnixMilli)
		e.Votes++
	}
	if c := t.Candidate; len(t.Votes) == 0 {
		e.lowestUnsignedBlock[c.Route] = min(c.Block, cmp.Or(e.lowestUnsignedBlock[c.Route], c.Block))
	}
	return e.countRecord()
}

// exportNetwork writes the routes and cursors of n. The tree cannot represent a gap, an unverified route or an unsigned
// transfer, so a cursor stays below each of them.
func (e *exporter) exportNetwork(n store.NetworkIdentity) {
	source, _, err := e.store.LoadSource(n.Domain)
	e.recordError(err)
	routes, err := e.store.LoadRoutes(n.Domain)
	e.recordError(err)
	discoveredBlock := findScannedBlock(source, store.Route{}, n.Activation)
	for _, route := range routes {
		key, gateway := route.Route.Key, route.Route.Gateway
		if gateway == (common.Address{}) {
			discoveredBlock = min(discoveredBlock, getPreviousBlock(max(route.AnnouncedBlock, n.Activation)))
			continue
		}
		scannedBlock := findScannedBlock(source, route, n.Activation)
		if block, hasUnsigned := e.lowestUnsignedBlock[key]; hasUnsigned {
			scannedBlock = min(scannedBlock, getPreviousBlock(block))
		}
		record := routeFile{n.Name, key.Source, key.Destination, key.ID, xita.ChecksumAddress(gateway)}
		e.writeJSON(buildRoutePath(n.Name, n.SourceRegistry, key), record, 0)
		e.writeFile(path.Join(registeredDir, key.String()+".route"), fmt.Appendln(nil, key.ID.Hex()), 0)
		e.writeFile(path.Join(cursorsDir, "_direct_"+key.String()+".cursor"), fmt.Appendln(nil, scannedBlock), 0)
		e.gateways[key] = gateway
		e.Routes++
	}
	for name, line := range catalogMarkerFiles {
		e.writeFile(path.Join(buildCatalogPath(n.Name, n.SourceRegistry), name), []byte(line), 0)
	}
	discoveryCursorFile := fmt.Sprintf("_discovery_%s_%x.cursor", n.Name, n.SourceRegistry[:])
	e.writeFile(path.Join(cursorsDir, discoveryCursorFile), fmt.Appendln(nil, discoveredBlock), 0)
}

func (e *exporter) exportRetry(r store.Retry) bool {
	c := r.Observation.Candidate
	source := e.networks[c.Route.Source].Name
	e.writeJSON(buildRetryPath(source, c), retryFile{
		Source: source, Route: c.Route, RouteID: c.Route.ID, Gateway: xita.ChecksumAddress(e.gateways[c.Route]),
		DestinationDomain: c.Route.Destination, MessageID: c.MessageID, SourceBlock: c.Block,
		SourceTxHash: c.TxHash, LogIndex: c.LogIndex,
	}, r.LastAttempt)
	e.Retries++
	return e.countRecord()
}

func (e *exporter) exportAttestation(record store.ArchivedAttestation) bool {
	key := store.NewArchiveKey(record.Attestation.Message)
	document, err := json.Marshal(record.Attestation.Document(e.networks[key.Route.Destination].Name))
	e.recordError(err)
	primaryPath, messageCopyPath, routeCopyPath := buildAttestationPaths(key)
	e.writeFile(primaryPath, document, record.UnixMilli)
	copyIfLast := func(name string) func(store.ArchivedAttestation, bool, error) {
		return func(last store.ArchivedAttestation, _ bool, err error) {
			e.recordError(err)
			if store.NewArchiveKey(last.Attestation.Message) == key {
				e.writeFile(name, document, record.UnixMilli)
			}
		}
	}
	copyIfLast(messageCopyPath)(e.store.LoadMessageAttestation(key.Route, key.MessageID))
	copyIfLast(routeCopyPath)(e.store.LoadRouteAttestation(key.Route))
	e.Attestations++
	return e.countRecord()
}

func (e *exporter) writeJSON(name string, record any, unixMilli uint64) {
	data, err := json.Marshal(record)
	e.recordError(err)
	e.writeFile(name, data, unixMilli)
}

// writeFile creates the file name, without syncing it. unixMilli becomes its modification time, from which an XGR node
// reads a record's age; zero leaves the current time.
func (e *exporter) writeFile(name string, data []byte, unixMilli uint64) {
	path := filepath.Join(e.root, name)
	if e.err != nil {
		return
	}
	create := func() (*os.File, error) { return os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode) }
	f, err := create()
	if errors.Is(err, fs.ErrNotExist) {
		e.recordError(os.MkdirAll(filepath.Dir(path), dirMode))
		f, err = create()
	}
	if err != nil {
		e.recordError(err)
		return
	}
	_, err = f.Write(data)
	e.recordError(err)
	if unixMilli != 0 {
		e.recordError(os.Chtimes(path, time.Time{}, time.UnixMilli(int64(unixMilli))))
	}
	e.recordError(f.Close())
}
