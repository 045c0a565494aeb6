package casper

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strings"
)

// Package names a contract package.
type Package struct {
	// Hash is 64 lower-case hex digits.
	Hash       string
	isNewStyle bool
}

// ParsePackage reads a package's hash as explorers and nodes write it. The prefix package- asks for a new-style
// package first; any other, for a legacy one.
func ParsePackage(text string) (Package, error) {
	if hash, isValid := parseDigest(text, "package-"); isValid {
		return Package{Hash: hash, isNewStyle: true}, nil
	}
	if hash, isValid := parseDigest(text, "hash-", "contract-package-", "contract-package-wasm", "0x", ""); isValid {
		return Package{Hash: hash}, nil
	}
	return Package{}, errors.New("expected the package's hash: hash-, contract-package- or package- and 64 hex digits")
}

func (p Package) key() string {
	if p.isNewStyle {
		return "package-" + p.Hash
	}
	return "hash-" + p.Hash
}

// parseDigest returns the digits in lower case, since a node interprets mixed case as a checksum.
func parseDigest(text string, prefixes ...string) (digits string, isValid bool) {
	for _, prefix := range prefixes {
		digits, hasPrefix := strings.CutPrefix(strings.ToLower(text), prefix)
		if raw, err := hex.DecodeString(digits); hasPrefix && err == nil && len(raw) == 32 {
			return digits, true
		}
	}
	return "", false
}

// contract is one version of a package.
type contract struct {
	hash     string
	isEntity bool
}

func (c contract) key() string {
	if c.isEntity {
		return "entity-contract-" + c.hash
	}
	return "hash-" + c.hash
}

// identifierType returns the dictionary identifier variant for the contract's key.
func (c contract) identifierType() string {
	if c.isEntity {
		return "EntityNamedKey"
	}
	return "ContractNamedKey"
}

// storedValue is an object with one member, whose name is the type of its value.
type storedValue map[string]json.RawMessage

// isMigrationPointer reports whether s is the pointer that migration stores under pkg's old key: its new key and its
// access URef.
func (s storedValue) isMigrationPointer(pkg Package) bool {
	const packageKeyTag, urefSize = 16, 33
	hash, _ := hex.DecodeString(pkg.Hash) // ParsePackage has validated it.
	v, err := s.parseCLValue()
	uref, hasPrefix := bytes.CutPrefix(v.bytes, append([]byte{packageKeyTag}, hash...))
	return err == nil && v.clType == `{"Tuple2":["Key","URef"]}` && hasPrefix && len(uref) == urefSize
}

// version is a protocol's major version, and a contract's number under it.
type version [2]uint32

// UnmarshalJSON reads all three encodings: a pair, and objects with contract_version or entity_version.
func (v *version) UnmarshalJSON(data []byte) error {
	var pair []*uint32
	if json.Unmarshal(data, &pair) != nil {
		var named struct {
			Major    *uint32 `json:"protocol_version_major"`
			Contract *uint32 `json:"contract_version"`
			Entity   *uint32 `json:"entity_version"`
		}
		if json.Unmarshal(data, &named) == nil && (named.Contract == nil || named.Entity == nil) {
			pair = []*uint32{named.Major, cmp.Or(named.Contract, named.Entity)}
		} else {
			pair = nil
		}
	}
	if len(pair) != 2 || slices.Contains(pair, nil) {
		return errUnreadablePackage
	}
	*v = version{*pair[0], *pair[1]}
	return nil
}

// packageVersion is an entry of a package's versions.
type packageVersion struct {
	version  version
	contract contract
}

func (pv *packageVersion) UnmarshalJSON(data []byte) error {
	var entry struct {
		Contract  string          `json:"contract_hash"`
		Key       json.RawMessage `json:"entity_version_key"`
		Entity    string          `json:"entity_addr"`
		OldEntity string          `json:"addressable_entity_hash"`
	}
	if err := json.Unmarshal(data, &entry); err != nil {
		return err
	}
	hash, isValid := parseDigest(entry.Contract, "contract-")
	if entry.Key != nil {
		data = entry.Key
		hash, isValid = parseDigest(cmp.Or(entry.Entity, entry.OldEntity), "entity-contract-", "addressable-entity-")
	}
	if !isValid {
		return errUnreadablePackage
	}
	pv.contract = contract{hash: hash, isEntity: entry.Key != nil}
	return pv.version.UnmarshalJSON(data)
}

var errUnreadablePackage = errors.New("the package's versions or disabled versions cannot be read")

// selectCurrentContract returns a package's newest enabled contract.
//
// SECURITY: an unreadable entry is an error, because skipping it could select a disabled contract.
func (s storedValue) selectCurrentContract() (contract, error) {
	var body json.RawMessage
	for _, tag := range []string{"ContractPackage", "SmartContract", "Package"} {
		if s[tag] != nil {
			body = s[tag]
		}
	}
	if body == nil || len(s) != 1 {
		return contract{}, errors.New("the key does not hold a package: configure the package's hash, not a contract's")
	}
	var pkg struct {
		Versions []packageVersion `json:"versions"`
		Disabled []version        `json:"disabled_versions"`
	}
	if json.Unmarshal(body, &pkg) != nil || pkg.Versions == nil || pkg.Disabled == nil {
		return contract{}, errUnreadablePackage
	}
	disabled := map[version]bool{}
	for _, v := range pkg.Disabled {
		disabled[v] = true
	}
	enabled := slices.DeleteFunc(pkg.Versions, func(pv packageVersion) bool { return disabled[pv.version] })
	if len(enabled) == 0 {
		return contract{}, errors.New("the package has no enabled contract")
	}
	return slices.MaxFunc(enabled, func(a, b packageVersion) int {
		return slices.Compare(a.version[:], b.version[:])
	}).contract, nil
}
