package casper

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/ethereum/go-ethereum/common"
)

// The types that a layout may name.
const (
	typeBool      = "Bool"
	typeByteArray = "ByteArray"
	typeByteList  = "List<U8>"
	typeString    = "String"
)

// integerSizes holds the size in bytes of each unsigned type. Types above 8 bytes are encoded with a length prefix.
var integerSizes = map[string]int{"U8": 1, "U32": 4, "U64": 8, "U128": 16, "U256": 32, "U512": 64}

// clValue is a CLValue. The reply's "parsed" member is ignored: nodes omit it, or report it incorrectly.
type clValue struct {
	// clType is compact JSON.
	clType string
	bytes  []byte
	// isUntyped is set inside Odra's wrapper, which records no type.
	isUntyped bool
}

func (s storedValue) parseCLValue() (clValue, error) {
	var raw struct {
		Type  json.RawMessage `json:"cl_type"`
		Bytes *string         `json:"bytes"`
	}
	var clType bytes.Buffer
	if len(s) != 1 || json.Unmarshal(s["CLValue"], &raw) != nil || raw.Bytes == nil ||
		json.Compact(&clType, raw.Type) != nil {
		return clValue{}, errors.New("the stored value is not a CLValue")
	}
	payload, err := hex.DecodeString(*raw.Bytes)
	if err != nil {
		return clValue{}, errors.New("the value's bytes are not hex")
	}
	return clValue{clType: clType.String(), bytes: payload}, nil
}

// extractPayload checks the type, and returns the bytes without the count that a list or a string starts with.
func (v clValue) extractPayload(typeName string) ([]byte, error) {
	expectedType := `"` + typeName + `"`
	switch typeName {
	case typeByteArray:
		expectedType = `{"ByteArray":20}`
	case typeByteList:
		expectedType = `{"List":"U8"}`
	}
	switch {
	case !v.isUntyped && v.clType != expectedType:
		return nil, fmt.Errorf("the value's type is not %s: check the layout", typeName)
	case typeName != typeByteList && typeName != typeString:
		return v.bytes, nil
	case len(v.bytes) < 4 || uint64(binary.LittleEndian.Uint32(v.bytes)) != uint64(len(v.bytes)-4):
		return nil, newMalformedError(typeName)
	}
	return v.bytes[4:], nil
}

func newMalformedError(typeName string) error {
	return fmt.Errorf("the value's bytes are not exactly one %s", typeName)
}

// unwrapOdra returns the value inside the byte list that Odra stores.
func (v clValue) unwrapOdra() (clValue, error) {
	inner, err := v.extractPayload(typeByteList)
	return clValue{bytes: inner, isUntyped: true}, err
}

func (v clValue) decodeBool() (bool, error) {
	payload, err := v.extractPayload(typeBool)
	if err != nil {
		return false, err
	}
	if len(payload) != 1 || payload[0] > 1 {
		return false, newMalformedError(typeBool)
	}
	return payload[0] == 1, nil
}

func (v clValue) decodeInteger(typeName string) (uint64, error) {
	payload, err := v.extractPayload(typeName)
	if err != nil {
		return 0, err
	}
	size := integerSizes[typeName]
	if size > 8 {
		if len(payload) == 0 || int(payload[0]) > size {
			return 0, newMalformedError(typeName)
		}
		size, payload = int(payload[0]), payload[1:]
	}
	if len(payload) != size {
		return 0, newMalformedError(typeName)
	}
	payload = slices.Clone(payload)
	slices.Reverse(payload)
	number := new(big.Int).SetBytes(payload)
	if !number.IsUint64() {
		return 0, errors.New("the number does not fit 64 bits")
	}
	return number.Uint64(), nil
}

func (v clValue) decodeAddress(typeName string) (common.Address, error) {
	payload, err := v.extractPayload(typeName)
	switch {
	case err != nil:
		return common.Address{}, err
	case typeName == typeString && common.IsHexAddress(string(payload)):
		return common.HexToAddress(string(payload)), nil
	case typeName != typeString && len(payload) == common.AddressLength:
		return common.Address(payload), nil
	}
	return common.Address{}, errors.New("the value is not an Ethereum address")
}
