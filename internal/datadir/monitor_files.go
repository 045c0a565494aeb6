package datadir

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/trestle/trestle/messages"
)

// MonitorFiles writes the heartbeat and the health snapshot that external monitors read. Both are rewritten every few
// seconds, so they are replaced atomically but not synced.
type MonitorFiles struct{ DataDir string }

func (f MonitorFiles) heartbeatPath() string {
	return filepath.Join(interchainPath(f.DataDir), "worker.heartbeat")
}

func (f MonitorFiles) statusPath() string {
	return filepath.Join(interchainPath(f.DataDir), "iln", "indexer-health.json")
}

// WriteHeartbeat writes now in Unix nanoseconds.
func (f MonitorFiles) WriteHeartbeat(now time.Time) error {
	return replaceFile(f.heartbeatPath(), fmt.Appendf(nil, "%d\n", now.UnixNano()))
}

// WriteStatus writes status as JSON.
func (f MonitorFiles) WriteStatus(status messages.IndexerStatus) error {
	data, err := json.Marshal(status)
	if err != nil {
		return err
	}
	return replaceFile(f.statusPath(), data)
}

// RemoveHeartbeat deletes the heartbeat file, if it exists.
func (f MonitorFiles) RemoveHeartbeat() error { return os.RemoveAll(f.heartbeatPath()) }

func replaceFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", data, 0o640); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
