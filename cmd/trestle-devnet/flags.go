package main

import (
	"errors"
	"math/big"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
)

var decimalPattern = regexp.MustCompile(`^\d{0,18}(\.\d{1,18})?$`)

// etherAmount is a flag value: a positive decimal number of coins or tokens. Unset, it is zero.
type etherAmount string

func (a *etherAmount) Set(text string) error {
	if !decimalPattern.MatchString(text) || strings.Trim(text, "0.") == "" {
		return errors.New("expected a positive number such as 2.5")
	}
	*a = etherAmount(text)
	return nil
}

func (a *etherAmount) String() string { return string(*a) }
func (a *etherAmount) Type() string   { return "coins" }

func (a *etherAmount) toWei() *big.Int {
	wei, _ := new(big.Rat).SetString("0" + string(*a) + "e18") // Set has validated the text.
	return wei.Num()
}

// addressFlag is a flag that takes any address but zero.
type addressFlag struct{ common.Address }

func (a *addressFlag) Set(text string) error {
	a.Address = common.HexToAddress(text)
	if !common.IsHexAddress(text) || a.Address == (common.Address{}) {
		return errors.New("expected an address of 40 hex digits, not all zero")
	}
	return nil
}

func (a *addressFlag) String() string {
	if a.Address == (common.Address{}) {
		return ""
	}
	return a.Hex()
}

func (a *addressFlag) Type() string { return "address" }
