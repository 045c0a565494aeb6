package keys

import (
	"bytes"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/trestle/trestle/internal/textfile"
)

// MaxFileSize limits a key file and a passphrase file, in bytes.
const MaxFileSize = 16 << 10

// readKey reads, decrypts and hex-decodes the file at path, and calls parse. expectedFormat appears in errors.
//
// SECURITY: decoding and parsing errors are discarded, because they may quote the key.
func readKey[K any](path, passphraseFile, expectedFormat string, parse func([]byte) (K, error)) (K, error) {
	var zero K
	text, err := readPrivateFile(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = fmt.Errorf("%w; make keys with `trestle init`, or correct the path in trestle.toml", err)
	case errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.ENOTDIR):
		err = fmt.Errorf("%w; correct the path", err)
	case err == nil && isEncrypted(text):
		text, err = decrypt(text, passphraseFile)
	}
	if err != nil {
		return zero, fmt.Errorf("key file %s: %w", path, err)
	}
	digits := bytes.TrimPrefix(bytes.ToLower(bytes.TrimSpace(text)), []byte("0x"))
	if raw, err := hex.AppendDecode(nil, digits); err == nil {
		if key, err := parse(raw); err == nil {
			return key, nil
		}
	}
	return zero, fmt.Errorf("key file %s: it must hold just %s; check the path, or restore the file",
		path, expectedFormat)
}

// readPrivateFile rejects a file that all users may read or write. Group access is allowed, because an XGR node writes
// its keys with it.
func readPrivateFile(path string) ([]byte, error) {
	text, err := textfile.Read(path, MaxFileSize)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; run as the file's owner, or as a member of its group (on Kubernetes, "+
			"defaultMode: 0440 with fsGroup)", err)
	}
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.Mode().Perm()&0o006 != 0 {
		return nil, fmt.Errorf("every user of this machine has access to it (mode %04o); %s",
			info.Mode().Perm(), describePermissionFix(path, isOnReadOnlyMount(path)))
	}
	return text, nil
}

// describePermissionFix returns the advice for a key file that all users may access.
func describePermissionFix(path string, isReadOnly bool) string {
	if isReadOnly {
		return "its mount is read-only, so set the mode at the source: on Kubernetes, defaultMode: 0440 on the " +
			"volume and fsGroup in the pod's securityContext; for a bind mount or a Compose secret, " +
			"mode 0440 on the host's file, with this process's user or group as its owner"
	}
	return fmt.Sprintf("run: chmod o-rwx '%s'", strings.ReplaceAll(path, "'", `'\''`))
}

func isOnReadOnlyMount(path string) bool {
	const readOnlyFlag = 1 // ST_RDONLY on Linux, and MNT_RDONLY on macOS
	var stat syscall.Statfs_t
	return syscall.Statfs(path, &stat) == nil && stat.Flags&readOnlyFlag != 0
}

type keyFile struct {
	path string
	raw  []byte
}

// writeKeyFiles creates all of files, or none.
func writeKeyFiles(passphraseFile string, files ...keyFile) error {
	for i, file := range files {
		err := file.create(passphraseFile)
		if err == nil {
			continue
		}
		for _, written := range files[:i] {
			_ = os.Remove(written.path) // best effort: err is the one to report
		}
		if errors.Is(err, fs.ErrExist) {
			err = fmt.Errorf("%w, and a key is never overwritten; keep it, or choose another directory", fs.ErrExist)
		}
		return fmt.Errorf("key file %s: %w", file.path, err)
	}
	return nil
}

// create writes hex without prefix or newline, the only form that an XGR node reads. It hard-links a complete temporary
// file, which is atomic and fails if k.path exists.
func (k keyFile) create(passphraseFile string) (err error) {
	text := hex.AppendEncode(nil, k.raw)
	if passphraseFile != "" {
		text, err = encrypt(text, passphraseFile)
		if err != nil {
			return err
		}
	}
	dir := filepath.Dir(k.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	tempFile, err := os.CreateTemp(dir, ".key-*")
	if err != nil {
		return err
	}
	defer os.Remove(tempFile.Name())
	_, err = tempFile.Write(text)
	if err := errors.Join(err, tempFile.Sync(), tempFile.Close()); err != nil {
		return err
	}
	if err := os.Link(tempFile.Name(), k.path); err != nil {
		return err
	}
	return errors.Join(syncDir(dir), syncDir(filepath.Dir(dir)))
}

func syncDir(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
