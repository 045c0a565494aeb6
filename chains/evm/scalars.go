package evm

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"math/big"
	"strings"
)

// maxNumberLength bounds the text of a number in bytes: 256 bits, with leading zeros.
const maxNumberLength = 256

// SECURITY: these errors are constant, because a decoder's input is a provider's text.
var (
	errNotNumber    = errors.New("value is not an unsigned integer of the expected width")
	errNotHex       = errors.New("value is not a hexadecimal string of the expected length")
	errMissingField = errors.New("a required field is missing or malformed")
)

func cutHexPrefix(text string) (digits string, hasPrefix bool) {
	if len(text) >= 2 && strings.EqualFold(text[:2], "0x") {
		return text[2:], true
	}
	return text, false
}

// parseNumber reads a JSON integer, or a JSON string of 0x and any number of hexadecimal digits, of at most maxBits
// bits. A string without the prefix is accepted only if it is one digit, whose value does not depend on the base.
func parseNumber(value []byte, maxBits int) (*big.Int, error) {
	if len(value) == 0 || len(value) > maxNumberLength {
		return nil, errNotNumber
	}
	digits, base := string(value), 10
	if value[0] == '"' {
		var text string
		if json.Unmarshal(value, &text) != nil {
			return nil, errNotNumber
		}
		hexDigits, hasPrefix := cutHexPrefix(text)
		switch {
		case hasPrefix:
			digits, base = "0"+hexDigits, 16
		case len(text) == 1:
			digits = text
		}
	}
	number, ok := new(big.Int).SetString(digits, base)
	if !ok || number.Sign() < 0 || number.BitLen() > maxBits {
		return nil, errNotNumber
	}
	return number, nil
}

// Quantity is an unsigned 64-bit number. Unlike hexutil.Uint64 it accepts leading zeros, "0x" and JSON numbers.
type Quantity uint64

// UnmarshalJSON implements json.Unmarshaler. Decode into a pointer to accept null.
func (q *Quantity) UnmarshalJSON(value []byte) error {
	number, err := parseNumber(value, 64)
	if err != nil {
		return err
	}
	*q = Quantity(number.Uint64())
	return nil
}

// BigQuantity is an unsigned 256-bit number, in the encodings that Quantity accepts.
type BigQuantity big.Int

// UnmarshalJSON implements json.Unmarshaler. Decode into a pointer to accept null.
func (q *BigQuantity) UnmarshalJSON(value []byte) error {
	number, err := parseNumber(value, 256)
	if err != nil {
		return err
	}
	q.ToInt().Set(number)
	return nil
}

// ToInt returns q as a big.Int that shares its memory.
func (q *BigQuantity) ToInt() *big.Int { return (*big.Int)(q) }

// Data is a byte string in hexadecimal of either case, with or without 0x.
type Data []byte

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Data) UnmarshalText(text []byte) error {
	digits, _ := cutHexPrefix(string(text))
	decoded, err := hex.DecodeString(digits)
	if err != nil {
		return errNotHex
	}
	*d = decoded
	return nil
}

// hexWord is Data of exactly 32 bytes.
type hexWord [wordSize]byte

// UnmarshalJSON implements json.Unmarshaler. It rejects null.
func (w *hexWord) UnmarshalJSON(value []byte) error {
	var data Data
	if json.Unmarshal(value, &data) != nil || len(data) != wordSize {
		return errNotHex
	}
	*w = hexWord(data)
	return nil
}

// optional is a field or list element whose absence or malformation does not fail the enclosing value.
type optional[T any] struct {
	// value is the zero T unless isValid is set.
	value   T
	isValid bool
}

// UnmarshalJSON implements json.Unmarshaler. It never fails.
func (o *optional[T]) UnmarshalJSON(value []byte) error {
	var decoded T
	*o = optional[T]{}
	if string(value) != "null" && json.Unmarshal(value, &decoded) == nil {
		*o = optional[T]{decoded, true}
	}
	return nil
}

// lenientBool is a boolean that may also be sent as "true", "false", or a Quantity of 0 or 1.
type lenientBool bool

// UnmarshalJSON implements json.Unmarshaler. It rejects "0x", which may represent a missing value.
func (b *lenientBool) UnmarshalJSON(value []byte) error {
	switch text := strings.ToLower(strings.Trim(string(value), `"`)); text {
	case "true", "false":
		*b = text == "true"
		return nil
	case "0x":
		return errNotNumber
	}
	number, err := parseNumber(value, 1)
	if err != nil {
		return err
	}
	*b = number.Sign() != 0
	return nil
}
