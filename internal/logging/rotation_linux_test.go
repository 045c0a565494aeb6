package logging

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

// denyChown makes chown fail with EPERM on the calling goroutine's thread, as SystemCallFilter=~@privileged does. The
// thread ends with the goroutine.
func denyChown() error {
	runtime.LockOSThread()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the system call's number
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_FCHOWNAT, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	_, _, errno := unix.Syscall(unix.SYS_PRCTL, unix.PR_SET_SECCOMP, unix.SECCOMP_MODE_FILTER,
		uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return errno
	}
	return nil
}

func TestRotationWithoutChownLosesNoRecord(t *testing.T) {
	dir := t.TempDir()
	if err := denyChown(); err != nil {
		t.Skipf("seccomp is unavailable: %v", err)
	}
	if err := os.Chown(dir, os.Getuid(), os.Getgid()); !errors.Is(err, unix.EPERM) {
		t.Fatalf("chown returned %v, expected EPERM", err)
	}
	log, closeLog, err := New(io.Discard, Options{File: filepath.Join(dir, "log"), MaxSizeMB: 1})
	if err != nil {
		t.Fatal(err)
	}
	const recordCount = 15
	for range recordCount {
		log.Info(strings.Repeat("x", 100<<10))
	}
	if err := closeLog(); err != nil {
		t.Fatal(err)
	}
	paths, _ := filepath.Glob(filepath.Join(dir, "*"))
	lineCount := 0
	for _, path := range paths {
		text, _ := os.ReadFile(path) // an unreadable file lowers the count
		lineCount += strings.Count(string(text), "\n")
	}
	if len(paths) != 2 || lineCount != recordCount {
		t.Errorf("%d files hold %d records, expected 2 files and %d records", len(paths), lineCount, recordCount)
	}
}
