package xgrdata

import (
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// syncFileSystem syncs the whole file system of directory, and fails if any write to it has failed since directory was
// opened. It does nothing where that is unreliable: a kernel before 5.17 hides some failures, and FUSE may ignore the
// call.
func syncFileSystem(directory *os.File) (isSynced bool, err error) {
	var (
		system     unix.Utsname
		fileSystem unix.Statfs_t
		version    [2]int
	)
	if unix.Uname(&system) != nil || unix.Fstatfs(int(directory.Fd()), &fileSystem) != nil {
		return false, nil //nolint:nilerr // the caller syncs each file instead
	}
	// A release that does not parse leaves version zero, which counts as unreliable.
	_, _ = fmt.Sscanf(unix.ByteSliceToString(system.Release[:]), "%d.%d", &version[0], &version[1])
	reliableTypes := []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC}
	if slices.Compare(version[:], []int{5, 17}) < 0 || !slices.Contains(reliableTypes, uint32(fileSystem.Type)) {
		return false, nil
	}
	return true, os.NewSyscallError("syncfs", unix.Syncfs(int(directory.Fd())))
}
