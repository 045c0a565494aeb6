package config

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"math/big"
	"net"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/textfile"
	"github.com/trestle/trestle/messages/xita"
)

// secretPattern matches a URL or a private key given instead of a path, which later errors would otherwise print.
var secretPattern = regexp.MustCompile(`://|^\s*(0[xX])?[[:xdigit:]]{64,}\s*$`)

// parsePath returns field as an absolute path, or "" if it is empty or invalid.
func (l *loader) parsePath(field *string) string { return l.locate(field).resolvePath(*field) }

// resolvePath resolves path against the directory of loc's file.
func (loc location) resolvePath(path string) string {
	switch {
	case secretPattern.MatchString(path):
		loc.fail("takes a path; put the value in a file, and name that file here")
		return ""
	case strings.HasPrefix(path, "~") || strings.HasPrefix(path, "$") || strings.ContainsFunc(path, unicode.IsControl):
		loc.fail("takes a plain path, in which ~ and $VARIABLES are not expanded; write it out")
		return ""
	case path == "":
		return ""
	case filepath.IsAbs(path):
		return filepath.Clean(path)
	}
	return filepath.Join(filepath.Dir(loc.file), path)
}

// readReferencedFile reads the file at path, which is the value at loc.
func (loc location) readReferencedFile(path string, maxBytes int) []byte {
	text, err := textfile.Read(loc.resolvePath(path), maxBytes)
	if err != nil {
		loc.fail("cannot read the file that it names: %w; a relative path starts at %s", err, filepath.Dir(loc.file))
	}
	return text
}

// readSecret returns the trimmed, non-empty content of the file at path.
func (loc location) readSecret(path string) chains.Secret {
	text := strings.TrimSpace(string(loc.readReferencedFile(path, MaxSecretSize)))
	if text == "" {
		loc.fail("the file that it names is empty; write the value into it")
	}
	return chains.Secret(text)
}

// readHeaders reads a table of header names and the files that hold their values. An empty table yields nil.
func (l *loader) readHeaders(field *map[string]string) map[string]chains.Secret {
	if len(*field) == 0 {
		return nil
	}
	headers := map[string]chains.Secret{}
	for _, name := range slices.Sorted(maps.Keys(*field)) {
		headers[name] = l.locate(field).readSecret((*field)[name])
		if strings.Contains(headers[name].Reveal(), "${") {
			l.locate(field).fail("a file holds a placeholder such as ${NAME}, which is not expanded; write the value")
		}
	}
	return headers
}

// readCertificates returns the PEM certificates in the file that field names, or "" if field is empty. It drops every
// other block, such as a private key.
func (l *loader) readCertificates(field *string) string {
	if *field == "" {
		return ""
	}
	loc := l.locate(field)
	var certificates []byte
	text := loc.readReferencedFile(*field, MaxCAFileSize)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if _, err := x509.ParseCertificate(block.Bytes); err == nil {
			block = &pem.Block{Type: "CERTIFICATE", Bytes: block.Bytes}
			certificates = append(certificates, pem.EncodeToMemory(block)...)
		}
	}
	if certificates == nil {
		loc.fail("the file that it names holds no valid PEM certificate; one starts with -----BEGIN CERTIFICATE-----")
	}
	return string(certificates)
}

// parseDuration returns a duration from MinInterval to MaxInterval, or zero if field is empty.
func (l *loader) parseDuration(field *string) time.Duration {
	if *field == "" {
		return 0
	}
	duration, err := time.ParseDuration(strings.ReplaceAll(normalize(*field), " ", ""))
	if err != nil || duration < MinInterval || duration > MaxInterval {
		l.locate(field).fail(`must be a duration from 10ms to 24h, such as "500ms", "30s" or "5m"`)
	}
	return duration
}

// parseAddress returns the zero address if field is empty.
func (l *loader) parseAddress(field *string) common.Address {
	text := normalize(*field)
	if text != "" && !common.IsHexAddress(text) {
		l.locate(field).fail("must be an address of 40 hex digits")
	}
	return common.HexToAddress(text)
}

func (l *loader) parseHostPort(field *string) string {
	text := normalize(*field)
	_, port, err := net.SplitHostPort(text)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		l.locate(field).fail(`must be a host and a port, such as "127.0.0.1:8645"`)
	}
	return text
}

// The units that parseWei takes, as powers of ten of one wei.
const (
	gweiDecimals = 9
	coinDecimals = 18
)

// parseWei multiplies field by 10^decimals. It scales the decimal number as written, not its binary approximation.
func (l *loader) parseWei(field *float64, decimals int) xita.Wei {
	const maxAmount = 1e12
	scaled, ok := new(big.Rat).SetString(fmt.Sprintf("%se%d", strconv.FormatFloat(*field, 'f', -1, 64), decimals))
	if !ok || *field < 0 || *field > maxAmount || !scaled.IsInt() {
		l.locate(field).fail("must be a number from 0 to %g, with at most %d decimals", maxAmount, decimals)
		return xita.Wei{}
	}
	return xita.WeiFromBig(scaled.Num())
}

// normalize lowercases name and trims its surrounding space.
func normalize(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

func normalizeAll(names []string) (normalized []string) {
	for _, name := range names {
		normalized = append(normalized, normalize(name))
	}
	return normalized
}
