package casper

import (
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/crypto/blake2b"
)

// The styles of layout.
const (
	// NamedKeys keeps numbers under named keys, and each mapping in a dictionary of its own.
	NamedKeys = "named-keys"
	// Odra keeps everything in the dictionary "state", under hashed field paths.
	Odra = "odra"
)

const maxOdraPath = 8

// Layout specifies where a contract stores its values. A location is a name under NamedKeys, and a field path such as
// "3" or "1.2" under Odra.
type Layout struct {
	Style                                         string
	Count, Threshold, Addresses, Flags, Processed string
	// IntegerType is the type of the count and the threshold.
	IntegerType string
	AddressType string
	// AddressText is the format of an address in a text key: "hex", "0x" or "checksum".
	AddressText string
}

// Resolve fills in the defaults of the layout's style, and checks the rest.
func (l Layout) Resolve() (Layout, error) {
	for _, field := range []struct {
		name         string
		value        *string
		defaultValue string
		choices      []string
	}{
		{"style", &l.Style, NamedKeys, []string{NamedKeys, Odra}},
		{"integer type", &l.IntegerType, "U32", slices.Sorted(maps.Keys(integerSizes))},
		{"address type", &l.AddressType, typeByteArray, []string{typeByteArray, typeByteList, typeString}},
		{"address text", &l.AddressText, "hex", []string{"hex", "0x", "checksum"}},
	} {
		given := cmp.Or(*field.value, field.defaultValue)
		i := slices.IndexFunc(field.choices, func(choice string) bool { return strings.EqualFold(choice, given) })
		if i < 0 {
			return l, fmt.Errorf("the %s %q is none of %s", field.name, given, strings.Join(field.choices, ", "))
		}
		*field.value = field.choices[i]
	}
	names := []string{"relayer_count", "threshold", "relayers", "authorized_relayers", "processed_events"}
	for i, location := range []*string{&l.Count, &l.Threshold, &l.Addresses, &l.Flags, &l.Processed} {
		if l.Style == NamedKeys {
			*location = cmp.Or(*location, names[i])
			continue
		}
		*location = cmp.Or(*location, strconv.Itoa(i+1))
		if encodeOdraPath(*location) == nil {
			return l, fmt.Errorf("%q is not an Odra field path: expected up to %d numbers below 256, as in \"1.2\"",
				*location, maxOdraPath)
		}
	}
	return l, nil
}

// storageKey is a named key of the contract or, if item is set, an entry of the dictionary of that name.
type storageKey struct{ name, item string }

// deriveEntryKey returns the key of an entry of the mapping at location, given the entry's key as text and in Casper's
// encoding.
func (l Layout) deriveEntryKey(location, text string, encoded []byte) storageKey {
	if l.Style == NamedKeys {
		return storageKey{location, text}
	}
	sum := blake2b.Sum256(append(encodeOdraPath(location), encoded...))
	return storageKey{"state", hex.EncodeToString(sum[:])}
}

func (l Layout) deriveVariableKey(location string) storageKey {
	return l.deriveEntryKey(location, "", nil)
}

func (l Layout) deriveAddressKey(index uint64) storageKey {
	return l.deriveEntryKey(
		l.Addresses,
		strconv.FormatUint(index, 10),
		binary.LittleEndian.AppendUint32(nil, uint32(index)),
	)
}

func (l Layout) deriveProcessedKey(id common.Hash) storageKey {
	return l.deriveEntryKey(l.Processed, hex.EncodeToString(id[:]), id[:])
}

func (l Layout) deriveFlagKey(relayer common.Address) storageKey {
	text := hex.EncodeToString(relayer[:])
	switch l.AddressText {
	case "0x":
		text = "0x" + text
	case "checksum":
		text = relayer.Hex()
	}
	encoded := relayer[:]
	if l.AddressType == typeString {
		encoded = []byte(text)
	}
	if l.AddressType != typeByteArray {
		encoded = append(binary.LittleEndian.AppendUint32(nil, uint32(len(encoded))), encoded...)
	}
	return l.deriveEntryKey(l.Flags, text, encoded)
}

// encodeOdraPath encodes the field path location, or returns nil if it is invalid.
func encodeOdraPath(location string) []byte {
	var path []byte
	var packed uint32
	for part := range strings.SplitSeq(location, ".") {
		number, err := strconv.ParseUint(part, 10, 8)
		if err != nil || len(path) == maxOdraPath {
			return nil
		}
		path, packed = append(path, byte(number)), packed<<4|uint32(number)
	}
	if slices.Max(path) > 15 {
		return append([]byte{0xff, byte(len(path))}, path...)
	}
	return binary.BigEndian.AppendUint32(nil, packed)
}
