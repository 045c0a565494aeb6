package casper

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"golang.org/x/crypto/blake2b"
)

type object = map[string]any

func newCLValue(clType any, payload []byte) object {
	return object{"CLValue": object{"cl_type": clType, "bytes": hex.EncodeToString(payload), "parsed": nil}}
}

func encodeU32(n int) []byte { return binary.LittleEndian.AppendUint32(nil, uint32(n)) }

func encodeBool(b bool) []byte {
	if b {
		return []byte{1}
	}
	return []byte{0}
}

// storage holds a contract's named keys and dictionaries, encoded as in Casper's global state.
type storage struct {
	namedKeys    map[string]object
	dictionaries map[string]map[string]object
}

func (c Contract) encodeStorage(isOdra bool) storage {
	s := storage{
		map[string]object{},
		map[string]map[string]object{"relayers": {}, "authorized_relayers": {}, "processed_events": {}},
	}
	if isOdra {
		s.dictionaries = map[string]map[string]object{"state": {}}
	}
	putValue := func(field byte, name, item string, key []byte, clType any, payload []byte) {
		switch {
		case isOdra:
			sum := blake2b.Sum256(append([]byte{0, 0, 0, field}, key...))
			s.dictionaries["state"][hex.EncodeToString(sum[:])] = newCLValue(object{"List": "U8"},
				append(encodeU32(len(payload)), payload...))
		case key == nil:
			s.namedKeys[name] = newCLValue(clType, payload)
		default:
			s.dictionaries[name][item] = newCLValue(clType, payload)
		}
	}
	putValue(1, "relayer_count", "", nil, "U32", encodeU32(len(c.Relayers)))
	putValue(2, "threshold", "", nil, "U32", encodeU32(int(c.Threshold)))
	for i, relayer := range c.Relayers {
		putValue(3, "relayers", strconv.Itoa(i), encodeU32(i), object{"ByteArray": 20}, relayer[:])
	}
	for relayer, flag := range c.Flags {
		putValue(4, "authorized_relayers", hex.EncodeToString(relayer[:]), relayer[:], "Bool", encodeBool(flag))
	}
	for id, flag := range c.Processed {
		putValue(5, "processed_events", hex.EncodeToString(id[:]), id[:], "Bool", encodeBool(flag))
	}
	return s
}

// findPackage returns the value under key, if that is the package or the pointer to it.
func (n *Node) findPackage(block block, key string) (stored object, found bool) {
	dialect := n.options.Dialect
	switch {
	case key == "hash-"+packageHash && dialect == Migrated:
		// Valid hex by construction.
		pointer, _ := hex.DecodeString("10" + packageHash + deriveHash("access", 0) + "07")
		return newCLValue(object{"Tuple2": []string{"Key", "URef"}}, pointer), true
	case key == "hash-"+packageHash && !dialect.hasEntities(), key == "package-"+packageHash && dialect.hasEntities():
		return dialect.formatPackage(block.versions), true
	}
	return nil, false
}

func (d Dialect) formatPackage(contracts []Contract) object {
	versions, disabled := []object{}, []any{}
	// Newest first, to catch a reader that takes the last entry.
	for i, contract := range slices.Backward(contracts) {
		entry, key := d.formatVersion(i)
		versions = append(versions, entry)
		if contract.Disabled {
			disabled = append(disabled, key)
		}
	}
	body := object{"versions": versions, "disabled_versions": disabled, "groups": []object{}, "lock_status": "Unlocked"}
	switch d {
	case Prerelease:
		return object{"Package": body}
	case Entities, Migrated:
		return object{"SmartContract": body}
	}
	body["access_key"] = fmt.Sprintf("uref-%s-007", deriveHash("access", 0))
	return object{"ContractPackage": body}
}

// formatVersion returns version i as an entry of `versions`, and as an entry of `disabled_versions`.
func (d Dialect) formatVersion(i int) (entry object, key any) {
	hash, major := deriveHash("contract", i), 2
	if d.isLegacy() {
		major = 1
	}
	entry = object{"protocol_version_major": major, "contract_version": i + 1, "contract_hash": "contract-" + hash}
	entity := object{"protocol_version_major": major, "entity_version": i + 1}
	switch d {
	case V15, V14:
		return entry, object{"protocol_version_major": major, "contract_version": i + 1}
	case Prerelease, Entities:
		return object{"entity_version_key": entity, "addressable_entity_hash": "addressable-entity-" + hash}, entity
	case Migrated:
		return object{"entity_version_key": entity, "entity_addr": "entity-contract-" + hash}, entity
	}
	return entry, []int{major, i + 1}
}
