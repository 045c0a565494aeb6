//go:build !linux

package xgrdata

import "os"

func syncFileSystem(*os.File) (isSynced bool, err error) { return false, nil }
