package cli

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

func TestNumberFlagParsing(t *testing.T) {
	for text, expected := range map[string]uint32{"010": 10, "09": 9, "0x10": 16, "31,000,500": 31_000_500,
		"4294967295": 1<<32 - 1} {
		var actual uint32
		if err := Number(&actual).Set(text); err != nil || actual != expected {
			t.Errorf("%q returned %d, %v", text, actual, err)
		}
	}
	for _, text := range []string{"", "-1", "1,5", "1.5", "0b11", "ten", "4294967296"} {
		if Number(new(uint32)).Set(text) == nil {
			t.Errorf("%q was accepted", text)
		}
	}
	if Number(new(int)).Set("9223372036854775808") == nil {
		t.Error("a value that overflows int was accepted")
	}
}

func TestNoFlagParsesOctal(t *testing.T) {
	files, _ := filepath.Glob("../../cmd/*/*.go")
	if len(files) == 0 {
		t.Fatal("no Go file matches cmd/*/*.go")
	}
	pflagPattern := regexp.MustCompile(`lags(\(\))?\.(Int|Uint)\w*\(`)
	for _, file := range files {
		if source, err := os.ReadFile(file); err != nil || pflagPattern.Match(source) {
			t.Errorf("%s: use cli.Number instead of %s (%v)", file, pflagPattern.Find(source), err)
		}
	}
}
