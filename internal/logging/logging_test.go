package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains"
)

func TestFormatAndColour(t *testing.T) {
	for _, c := range []struct {
		format            Format
		isTerminal        bool
		noColor           string
		isJSON, hasColour bool
	}{
		{Auto, true, "", false, true},
		{Auto, true, "1", false, false},
		{Auto, false, "", true, false},
		{Text, false, "", false, false},
		{JSON, true, "", true, false},
	} {
		t.Setenv("NO_COLOR", c.noColor)
		var out bytes.Buffer
		log := slog.New(newConsoleHandler(&out, c.isTerminal, Options{Format: c.format, Level: slog.LevelWarn}))
		log.Info("hidden")
		log.Warn("shown", "url", chains.Secret("hidden"))
		text := out.String()
		if json.Valid(out.Bytes()) != c.isJSON || strings.Contains(text, "\x1b[") != c.hasColour ||
			strings.Contains(text, "hidden") || !strings.Contains(text, "shown") {
			t.Errorf("%+v: %q", c, text)
		}
	}
}

func TestControlCharactersAreEscaped(t *testing.T) {
	t.Setenv("NO_COLOR", "")
	const untrusted = "a\x1b[2J\r\nERR forged"
	for _, format := range []Format{Text, JSON} {
		var out bytes.Buffer
		slog.New(newConsoleHandler(&out, true, Options{Format: format})).With("peer", untrusted).
			Info(untrusted, "text", untrusted, "error", errors.New(untrusted), "list", []string{untrusted}, "literal",
				` \x1b[2J`)
		text := out.String()
		if strings.Contains(text, "\x1b[2J") || strings.Count(text, "\n") != 1 || strings.Count(text, "forged") != 5 {
			t.Errorf("%s: %q", format, text)
		}
	}
}

func TestLogFileIsPrivateJSONAndRotates(t *testing.T) {
	path := filepath.Join(t.TempDir(), "logs", "trestle.log")
	var console bytes.Buffer
	log, closeFile, err := New(&console, Options{Format: Text, File: path, MaxSizeMB: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if err := closeFile(); err != nil {
			t.Error(err)
		}
	}()
	for range 2 {
		log.Info(strings.Repeat("x", 600<<10))
	}
	files, _ := os.ReadDir(filepath.Dir(path))
	currentLog, _ := os.ReadFile(path)
	info, _ := os.Stat(path)
	if len(files) != 2 || !json.Valid(currentLog) || info.Mode().Perm() != 0o600 || console.Len() < 1200<<10 {
		t.Errorf("%d files, mode %v, %d bytes on the console", len(files), info.Mode(), console.Len())
	}
	if _, _, err := New(&console, Options{File: filepath.Dir(path)}); err == nil {
		t.Error("a directory was accepted as the log file")
	}
}
