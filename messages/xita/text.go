package xita

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"math/big"
	"strconv"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
)

const (
	maxRouteNameLength = len("iln_4294967295_4294967295_") + 2*common.HashLength
	maxWeiDigits       = 78
)

var errRouteName = errors.New(
	"a route name is iln_<source domain>_<destination domain>_<64 hex digits>, none of them zero")

// String returns the route's name, such as iln_8453_1643_7c10….
func (k RouteKey) String() string {
	name := append(make([]byte, 0, maxRouteNameLength), "iln_"...)
	name = append(strconv.AppendUint(name, uint64(k.Source), 10), '_')
	name = append(strconv.AppendUint(name, uint64(k.Destination), 10), '_')
	return string(hex.AppendEncode(name, k.ID[:]))
}

// ParseRouteKey reads a route name, in any letter case and with any space around it.
func ParseRouteKey(name string) (RouteKey, error) {
	name = strings.TrimSpace(name)
	if len(name) > maxRouteNameLength {
		return RouteKey{}, errRouteName
	}
	name = strings.ToLower(name)
	parts := strings.Split(name, "_")
	if len(parts) != 4 {
		return RouteKey{}, errRouteName
	}
	// A part that does not parse, or is not canonical, fails the comparison with key.String() below.
	source, _ := strconv.ParseUint(parts[1], 10, 32)
	destination, _ := strconv.ParseUint(parts[2], 10, 32)
	key := RouteKey{Source: uint32(source), Destination: uint32(destination), ID: common.HexToHash(parts[3])}
	if !key.isComplete() || key.String() != name {
		return RouteKey{}, errRouteName
	}
	return key, nil
}

func (k RouteKey) isComplete() bool {
	return k.Source != 0 && k.Destination != 0 && k.ID != common.Hash{}
}

// Compare orders routes by source, destination and ID.
func (k RouteKey) Compare(other RouteKey) int {
	return cmp.Or(
		cmp.Compare(k.Source, other.Source), cmp.Compare(k.Destination, other.Destination), k.ID.Cmp(other.ID),
	)
}

// MarshalText writes the route's name. The zero key, which has none, is the empty text.
func (k RouteKey) MarshalText() ([]byte, error) {
	if k == (RouteKey{}) {
		return nil, nil
	}
	return []byte(k.String()), nil
}

// UnmarshalText reads what MarshalText writes.
func (k *RouteKey) UnmarshalText(text []byte) (err error) {
	if len(text) == 0 {
		*k = RouteKey{}
		return nil
	}
	*k, err = ParseRouteKey(string(text))
	return err
}

// WeiFromBig converts a uint256, such as a contract returns. It panics on any other number: read text with ParseWei.
func WeiFromBig(amount *big.Int) Wei {
	if amount.Sign() < 0 {
		panic("xita: negative amount")
	}
	var w Wei
	amount.FillBytes(w[:])
	return w
}

// ParseWei reads a decimal amount.
func ParseWei(text string) (Wei, error) {
	if len(text) <= maxWeiDigits && strings.Trim(text, "0123456789") == "" {
		if amount, ok := new(big.Int).SetString(text, 10); ok && amount.BitLen() <= 256 {
			return WeiFromBig(amount), nil
		}
	}
	return Wei{}, errors.New("an amount of wei is written in decimal digits and is below 2^256")
}

// Big returns the amount as a new big.Int.
func (w Wei) Big() *big.Int { return new(big.Int).SetBytes(w[:]) }

// String returns the amount in decimal.
func (w Wei) String() string { return w.Big().String() }

// MarshalText writes the amount in decimal.
func (w Wei) MarshalText() ([]byte, error) { return []byte(w.String()), nil }

// UnmarshalText reads a decimal amount.
func (w *Wei) UnmarshalText(text []byte) (err error) {
	*w, err = ParseWei(string(text))
	return err
}

// String returns the key in hex, after 0x.
func (k PublicKey) String() string { return hexutil.Encode(k[:]) }

// MarshalText writes the key in hex, after 0x.
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText reads 96 hex digits, with or without 0x.
func (k *PublicKey) UnmarshalText(text []byte) error {
	digits := bytes.TrimPrefix(bytes.ToLower(text), []byte("0x"))
	if len(digits) == hex.EncodedLen(len(k)) {
		if _, err := hex.Decode(k[:], digits); err == nil {
			return nil
		}
	}
	return errors.New("a BLS public key is 96 hex digits")
}

// ChecksumAddress is an address that is written in EIP-55 letter case, and read in any.
type ChecksumAddress common.Address

// String returns the address in EIP-55 letter case.
func (a ChecksumAddress) String() string { return common.Address(a).Hex() }

// MarshalText writes the address in EIP-55 letter case.
func (a ChecksumAddress) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads 0x and 40 hex digits.
func (a *ChecksumAddress) UnmarshalText(text []byte) error {
	return (*common.Address)(a).UnmarshalText(text)
}
