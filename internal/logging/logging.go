// Package logging builds the worker's logger: coloured text on a terminal, JSON elsewhere, and a rotated file.
package logging

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/lmittmann/tint"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
	"gopkg.in/natefinch/lumberjack.v2"
)

// Format is the console's log format. The file is always JSON.
type Format string

// Auto, like the empty Format, is Text on a terminal and JSON elsewhere.
const (
	Auto Format = "auto"
	Text Format = "text"
	JSON Format = "json"
)

// The defaults of Options.MaxSizeMB and Options.MaxFiles.
const (
	DefaultMaxSizeMB = 100
	DefaultMaxFiles  = 5
)

// Options describes a logger. The zero value logs at level info, to the console only.
type Options struct {
	Level  slog.Level
	Format Format
	// File also receives every record. It is rotated at MaxSizeMB, and MaxFiles old ones are kept.
	File      string
	MaxSizeMB int
	MaxFiles  int
}

// New returns a logger that writes to console and to options.File, and the function that closes that file.
func New(console io.Writer, options Options) (*slog.Logger, func() error, error) {
	file, isFile := console.(*os.File)
	handler := newConsoleHandler(console, isFile && term.IsTerminal(int(file.Fd())), options)
	if options.File == "" {
		return slog.New(handler), func() error { return nil }, nil
	}
	rotatingFile := &lumberjack.Logger{
		Filename:   options.File,
		MaxSize:    cmp.Or(options.MaxSizeMB, DefaultMaxSizeMB),
		MaxBackups: cmp.Or(options.MaxFiles, DefaultMaxFiles),
	}
	// Checked here because lumberjack would rename a directory or an unwritable file, and slog drops write errors.
	if err := checkWritable(options.File); err != nil {
		return nil, nil, fmt.Errorf("cannot write the log file: %w; set log.file to a file that this user may write",
			err)
	}
	fileHandler := newJSONHandler(chownTolerantWriter{rotatingFile}, options)
	return slog.New(slog.NewMultiHandler(handler, fileHandler)), rotatingFile.Close, nil
}

// chownTolerantWriter keeps the record that triggers a rotation when chown is denied, as by a seccomp filter or for a
// file of another group. lumberjack has then rotated the file and written nothing, so a second write succeeds.
type chownTolerantWriter struct{ file *lumberjack.Logger }

func (w chownTolerantWriter) Write(record []byte) (int, error) {
	n, err := w.file.Write(record)
	if pathErr, ok := errors.AsType[*os.PathError](err); ok && pathErr.Op == "chown" {
		return w.file.Write(record)
	}
	return n, err
}

// checkWritable reports whether path can be appended to or created. It creates nothing, so a failed start leaves no
// file.
func checkWritable(path string) error {
	probe, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		return probe.Close()
	}
	for os.IsNotExist(err) && path != filepath.Dir(path) {
		path = filepath.Dir(path)
		err = unix.Access(path, unix.W_OK)
		if err != nil {
			err = &os.PathError{Op: "create in", Path: path, Err: err}
		}
	}
	return err
}

func newConsoleHandler(w io.Writer, isTerminal bool, options Options) slog.Handler {
	if options.Format == JSON || options.Format != Text && !isTerminal {
		return newJSONHandler(w, options)
	}
	return tint.NewTextHandler(w, &tint.Options{
		Level:       options.Level,
		TimeFormat:  "15:04:05.000",
		NoColor:     !isTerminal || os.Getenv("NO_COLOR") != "",
		ReplaceAttr: escapeControlCharacters,
	})
}

func newJSONHandler(w io.Writer, options Options) slog.Handler {
	return slog.NewJSONHandler(w, &slog.HandlerOptions{Level: options.Level})
}

// escapeControlCharacters is the ReplaceAttr function of the text handler.
//
// SECURITY: attributes may hold text from peers. tint passes line breaks in a message and terminal escapes through, and
// even converts the four characters \x1b to an escape.
func escapeControlCharacters(_ []string, attr slog.Attr) slog.Attr {
	if kind := attr.Value.Kind(); kind != slog.KindString && kind != slog.KindAny {
		return attr
	}
	if text := attr.Value.String(); strings.ContainsFunc(text, isUnprintable) || strings.Contains(text, `\x1b`) {
		quoted := strconv.Quote(text)
		attr.Value = slog.StringValue(strings.ReplaceAll(quoted[1:len(quoted)-1], `\x1b`, `\u001b`))
	}
	return attr
}

func isUnprintable(r rune) bool { return r == '\uFFFD' || !strconv.IsPrint(r) }
