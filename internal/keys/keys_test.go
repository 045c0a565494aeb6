package keys

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	libp2p "github.com/libp2p/go-libp2p/core/crypto"
)

const testKeyHex = "4d129a19df86a0f5345bad4cc6f249ec2a819ccc3386895beb4f7d98b3db6235"

func init() { workFactor = 4 }

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func writeFile(t *testing.T, path, text string, mode fs.FileMode) string {
	t.Helper()
	requireNoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode),
		os.Chmod(path, mode)))
	return path
}

func expectError(t *testing.T, err error, remedy string) {
	t.Helper()
	if text := fmt.Sprint(err); !strings.Contains(text, remedy) || strings.Contains(text, testKeyHex[8:24]) ||
		strings.Contains(text, "\n") {
		t.Errorf("expected one line with %q and no key, got: %v", remedy, err)
	}
}

func TestLoadAcceptsEveryEncoding(t *testing.T) {
	for name, encode := range map[string]func(string) string{
		"plain hex":         func(hex string) string { return hex },
		"0x and whitespace": func(hex string) string { return " 0x" + hex + "\n\n" },
		"BOM and CRLF":      func(hex string) string { return "\ufeff0X" + strings.ToUpper(hex) + "\r\n" },
		"utf-16": func(hex string) string {
			return "\xff\xfe" + strings.Join(strings.Split(hex, ""), "\x00") + "\x00"
		},
	} {
		paths := DefaultPaths(t.TempDir())
		writeFile(t, paths.Validator, encode(strings.Repeat("0", 63)+"1"), 0o440)
		writeFile(t, paths.BLS, encode(testKeyHex), 0o660)
		writeFile(t, paths.Network, encode("08021220"+testKeyHex), 0o600)
		set, err := Load(paths)
		requireNoError(t, err)
		if set.Address().Hex() != "0x7E5F4552091A69125d5DfCb7b8C2659029395Bdf" ||
			!strings.HasPrefix(set.BLS.PublicKey().String(), "0xa695ad325dfc7e11") ||
			set.Network.Type() != libp2p.Secp256k1 {
			t.Errorf("%s: the loaded keys differ from those written", name)
		}
	}
}

func TestReadOnlyMountGetsNoChmodAdvice(t *testing.T) {
	if advice := describePermissionFix("/secrets/key", true); strings.Contains(advice, "chmod") ||
		!strings.Contains(advice, "defaultMode: 0440") {
		t.Errorf("the advice is %q, expected defaultMode and no chmod", advice)
	}
}

func TestKeyFileErrorsGiveRemedy(t *testing.T) {
	path := filepath.Join(t.TempDir(), "key")
	_, err := ReadBLS(path, "")
	if expectError(t, err, "trestle init"); !errors.Is(err, fs.ErrNotExist) {
		t.Error("a missing key does not match fs.ErrNotExist")
	}
	_, err = ReadBLS(writeFile(t, path, testKeyHex, 0o644), "")
	expectError(t, err, "chmod o-rwx '"+path+"'")
	_, err = ReadBLS(writeFile(t, path, strings.Repeat(testKeyHex, 1000), 0o600), "")
	expectError(t, err, "limit")
	for _, text := range []string{"", testKeyHex[2:], testKeyHex + "00", testKeyHex + "z",
		strings.Repeat("0", 64), strings.Repeat("f", 64)} {
		writeFile(t, path, text, 0o600)
		_, accountErr := ReadAccount(path, "")
		_, blsErr := ReadBLS(path, "")
		_, networkErr := ReadNetwork(path, "")
		for _, err := range []error{accountErr, blsErr, networkErr} {
			expectError(t, err, "must hold just")
		}
	}
}

func TestWriteIsPrivateAndExclusive(t *testing.T) {
	set, err := Generate()
	requireNoError(t, err)
	for _, passphrase := range []string{"", writeFile(t, filepath.Join(t.TempDir(), "p"), "open sesame\r\n", 0o600)} {
		paths := DefaultPaths(t.TempDir())
		paths.Passphrase = passphrase
		requireNoError(t, set.Write(paths))
		loaded, err := Load(paths)
		requireNoError(t, err)
		text, _ := os.ReadFile(paths.BLS)
		info, _ := os.Stat(paths.BLS)
		if loaded.Address() != set.Address() || loaded.BLS.PublicKey() != set.BLS.PublicKey() ||
			!loaded.Network.Equals(set.Network) ||
			info.Mode().Perm() != 0o600 || (string(text) == fmt.Sprintf("%x", set.BLS.Bytes())) != (passphrase == "") {
			t.Errorf("passphrase file %q: the keys changed, or are not protected", passphrase)
		}
		requireNoError(t, os.Remove(paths.Validator))
		other, _ := Generate()
		err = other.Write(paths)
		after, _ := os.ReadFile(paths.BLS)
		remaining, _ := os.ReadDir(filepath.Dir(paths.BLS))
		if !errors.Is(err, fs.ErrExist) || string(after) != string(text) || len(remaining) != 1 {
			t.Errorf("a second write: %v, leaving %v", err, remaining)
		}
	}
}

func TestEncryptedKeyRequiresPassphrase(t *testing.T) {
	set, _ := Generate()
	dir := t.TempDir()
	path, passphrase := filepath.Join(dir, "key"), writeFile(t, filepath.Join(dir, "right"), "right", 0o600)
	requireNoError(t, WriteAccount(path, passphrase, set.Validator))
	for file, remedy := range map[string]string{
		"": "set keys.passphrase_file",
		writeFile(t, filepath.Join(dir, "wrong"), testKeyHex, 0o600): "does not open",
		writeFile(t, filepath.Join(dir, "open"), "right", 0o604):     "chmod",
		filepath.Join(dir, testKeyHex):                               "no such file",
	} {
		_, err := ReadAccount(path, file)
		if expectError(t, err, remedy); errors.Is(err, fs.ErrNotExist) {
			t.Error("a passphrase error matches fs.ErrNotExist")
		}
	}
	text, _ := os.ReadFile(path)
	_, err := ReadAccount(writeFile(t, path, strings.ReplaceAll(string(text), "\n", "\r\n"), 0o600), passphrase)
	requireNoError(t, err)
	_, err = ReadAccount(writeFile(t, path, string(text[:len(text)-60]), 0o600), passphrase)
	expectError(t, err, "damaged")
}

func TestSetIsRedacted(t *testing.T) {
	set, _ := Generate()
	encoded, _ := json.Marshal(set)
	if actual := fmt.Sprintf("%v %#v %+v %s", set, set, &set,
		encoded); actual != `[redacted] [redacted] [redacted] "[redacted]"` {
		t.Error("the keys are not redacted")
	}
}
