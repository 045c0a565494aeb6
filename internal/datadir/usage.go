package datadir

import (
	"cmp"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
)

// Usage is the size of a store. The first group of fields is that of an XGR node, where each record is a file.
type Usage struct {
	BaseDir    string `json:"baseDir"`
	TotalFiles uint64 `json:"totalFiles"`
	// TotalBytes is the store's size on disk.
	TotalBytes       uint64 `json:"totalBytes"`
	AttestationFiles uint64 `json:"attestationFiles"`
	LocalVoteFiles   uint64 `json:"localVoteFiles"`
	RequestFiles     uint64 `json:"requestFiles"`
	GovernanceFiles  uint64 `json:"governanceFiles"`
	OtherFiles       uint64 `json:"otherFiles"`

	FreeBytes       uint64                 `json:"freeBytes"`
	Categories      map[string]store.Usage `json:"categories"`
	IsWorkerRunning bool                   `json:"workerRunning"`
	IsVerified      bool                   `json:"verified"`
}

// ReadUsage is MeasureStore for a stopped worker.
func ReadUsage(dataDir string, verify bool) (Usage, error) {
	db, err := OpenReadOnly(dataDir)
	if err != nil {
		return Usage{}, err
	}
	defer db.Close()
	return MeasureStore(db, dataDir, verify)
}

// MeasureStore returns the usage of db, the open store of dataDir. If verify is set, it first checks every block's
// checksum and decodes every record.
func MeasureStore(db *kv.Pebble, dataDir string, verify bool) (Usage, error) {
	recordStore := store.New(db)
	if verify {
		if err := db.Verify(); err != nil {
			return Usage{}, err
		}
		if err := recordStore.VerifyRecords(); err != nil {
			return Usage{}, err
		}
	}
	categories, err := recordStore.MeasureUsage()
	if err != nil {
		return Usage{}, err
	}
	disk, err := db.DiskUsage()
	if err != nil {
		return Usage{}, err
	}
	usage := Usage{
		BaseDir: interchainPath(dataDir), TotalBytes: disk.Store, FreeBytes: disk.Free,
		Categories: categories, IsVerified: verify,
	}
	counters := map[string]*uint64{
		"attestations": &usage.AttestationFiles,
		"transfers":    &usage.LocalVoteFiles,
		"commands":     &usage.RequestFiles,
		"governance":   &usage.GovernanceFiles,
	}
	for name, category := range categories {
		usage.TotalFiles += category.Entries
		*cmp.Or(counters[name], &usage.OtherFiles) += category.Entries
	}
	return usage, nil
}
