// Package textfile reads small, hand-edited text files.
package textfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns the content of the file at path, decoded according to its byte order mark. It fails if that exceeds
// maxBytes.
//
// SECURITY: errors omit path, because a secret may have been given instead of one.
func Read(path string, maxBytes int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, stripPath(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)),
		int64(maxBytes)+1))
	if err != nil {
		return nil, stripPath(err)
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("the file is larger than the limit of %d KiB", maxBytes>>10)
	}
	return text, nil
}

func stripPath(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
