package calls_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/calls"
)

// A selector is a hash of a function's name and all of its parameter types.
func TestSelectorsMatchXGRContracts(t *testing.T) {
	for name, expected := range map[string]string{
		"process": "7c39d130", "provePossession": "2e424027", "applyMembership": "9e8088d2",
		"applySourceFee": "a874baa9",
	} {
		if method := calls.ABI.Methods[name]; hex.EncodeToString(method.ID) != expected {
			t.Errorf("%s has the selector %x, expected %s", method.Sig, method.ID, expected)
		}
	}
}

func TestDescribeRevert(t *testing.T) {
	encodeRevert := func(signature string, arguments ...byte) []byte {
		data := crypto.Keccak256([]byte(signature))[:4]
		for _, argument := range arguments {
			data = append(data, common.LeftPadBytes([]byte{argument}, 32)...)
		}
		return data
	}
	for _, tc := range []struct {
		data             []byte
		reason, expected string
	}{
		{nil, "", "the revert has no reason"},
		{encodeRevert("ExpiredFeeProposal()"), "a\nb", `"a\nb"`},
		{encodeRevert("ExpiredFeeProposal()"), "", "the proposal has expired"},
		{encodeRevert("StaleSetId(uint64,uint64)", 6, 5), "", "the current set is 6, and the change is for set 5"},
		{encodeRevert("StaleSetId(uint64,uint64)", 3), "", "the error with the selector 0x"},
		{[]byte{1, 2, 3, 4}, "", "the error with the selector 0x01020304"},
	} {
		if got := calls.DescribeRevert(tc.data, tc.reason); !strings.HasPrefix(got, tc.expected) {
			t.Errorf("DescribeRevert(%x, %q) = %q, expected %q", tc.data, tc.reason, got, tc.expected)
		}
	}
}
