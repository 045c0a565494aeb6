package evm

import (
	"bytes"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/core/state"
	"github.com/ethereum/go-ethereum/core/tracing"
	"github.com/ethereum/go-ethereum/core/types"
	"github.com/ethereum/go-ethereum/core/vm"
	"github.com/ethereum/go-ethereum/core/vm/runtime"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The multicall runs on every bridged chain, so it may use only opcodes that predate Shanghai.
func TestMulticallUsesNoRecentOpcode(t *testing.T) {
	if len(multicallCode) == 0 || hex.EncodeToString(multicallCode) != strings.TrimSpace(multicallHex) {
		t.Fatal("multicall/Multicall.bin is not hexadecimal")
	}
	for offset := 0; offset < len(multicallCode); offset++ {
		switch opcode := vm.OpCode(multicallCode[offset]); {
		case slices.Contains([]vm.OpCode{vm.PUSH0, vm.MCOPY, vm.TLOAD, vm.TSTORE, vm.CLZ}, opcode):
			t.Errorf("%s at offset %d", opcode, offset)
		case opcode.IsPush():
			offset += int(opcode - vm.PUSH0)
		}
	}
}

// A read of a contract that consumes all its gas fails alone. A read that cannot get its gas fails the whole multicall.
func TestMulticallGasLimits(t *testing.T) {
	gasConsumer, function := common.Address{0xbb}, NewFunction("f()", 0)
	code := encodeMulticall([]*Read{
		{to: gasConsumer, data: function.selector}, {to: common.Address{0xcc}, data: function.selector},
	})
	for gasLimit, expected := range map[uint64]error{700_000: nil, 500_000: vm.ErrExecutionReverted} {
		database, err := state.New(types.EmptyRootHash, state.NewDatabaseForTesting())
		if err != nil {
			t.Fatal(err)
		}
		database.SetCode(gasConsumer, []byte{byte(vm.INVALID)}, tracing.CodeChangeUnspecified)
		output, _, _, err := runtime.Create(code, &runtime.Config{GasLimit: gasLimit, State: database})
		if !errors.Is(err, expected) || err == nil && !bytes.Equal(output, []byte{0, tagFailed, tagLong, 0, 0}) {
			t.Errorf("gas limit %d: output %x, error %v, expected error %v", gasLimit, output, err, expected)
		}
	}
}

func FuzzDecodeOutput(f *testing.F) {
	f.Add([]byte{0, 1, tagFailed, tagLong, 0, 2, 7, 7}, uint8(3))
	f.Add([]byte{0, tagLong, 0xff}, uint8(1))
	f.Fuzz(func(t *testing.T, output []byte, readCount uint8) {
		outcomes, ok := decodeMulticallOutput(output, int(readCount))
		if !ok {
			return
		}
		_, isTruncatedValid := decodeMulticallOutput(output[:len(output)-1], int(readCount))
		_, isPaddedValid := decodeMulticallOutput(append(output, 0), int(readCount))
		if len(outcomes) != int(readCount) || isTruncatedValid || isPaddedValid {
			t.Errorf("%d outcomes; valid when truncated: %t, when padded: %t",
				len(outcomes), isTruncatedValid, isPaddedValid)
		}
	})
}

func FuzzParseDispatchedMessage(f *testing.F) {
	encoding := newABIArguments("bytes")
	seed, _ := encoding.Pack(make([]byte, 77))
	f.Add(seed)
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, ok := parseDispatchedMessage(&Log{Topics: make([]common.Hash, 4), Data: data}); ok {
			if expected, err := encoding.Unpack(data); err != nil || !bytes.Equal(got, expected[0].([]byte)) {
				t.Errorf("got %x; the ABI library has %x, %v", got, expected, err)
			}
		}
	})
}

func TestMessageHeaderMustMatchRoute(t *testing.T) {
	route := messages.Route{
		Key: xita.RouteKey{Source: 1, Destination: 2}, Router: common.Address{3}, DestinationRouter: common.Address{4},
	}
	sender, recipient := AddressWord(route.Router), AddressWord(route.DestinationRouter)
	message := slices.Concat([]byte{3, 0, 0, 0, 9, 0, 0, 0, 1}, sender[:], []byte{0, 0, 0, 2}, recipient[:])
	for i := range message {
		changed := slices.Clone(message)
		changed[i]++
		isNonce := i >= 1 && i <= 4
		if got := (dispatch{[]common.Hash{topicDispatch, sender, UintWord(2), recipient},
			changed}).matchesRoute(route); got != isNonce {
			t.Errorf("byte %d changed: matchesRoute = %t", i, got)
		}
	}
}

func TestUnconfirmedObservationsAreNotEvicted(t *testing.T) {
	cache := observationCache{newLRU[deliveryKey, *deliveryObservation](MaxDeliveryObservations)}
	for i := range uint64(MaxDeliveryObservations) {
		cache.byMessage.Add(deliveryKey{id: UintWord(i)}, &deliveryObservation{number: 10 + i})
	}
	if cache.hasCapacity(9) || !cache.hasCapacity(10) {
		t.Error("hasCapacity must become true exactly when the final height reaches the oldest observation")
	}
}

func TestReceiptIsPartialOnlyIfAnEventMayBeLost(t *testing.T) {
	const address = `"address":"0x00000000000000000000000000000000000000aa"`
	const event = address + `,"topics":[],"data":"0x01"`
	for name, test := range map[string]struct {
		secondLog string
		expected  bool
	}{
		"anonymous event": {`{` + address + `,"topics":null,"data":"0x"}`, false},
		"removed copy":    {`{` + event + `,"removed":true}`, false},
		"removed event":   {`{` + address + `,"topics":[],"data":"0x02","removed":true}`, true},
		"malformed":       {`{"address":"0xaa"}`, true},
	} {
		var receipt Receipt
		err := receipt.UnmarshalJSON([]byte(`{"logs":[{` + event + `},` + test.secondLog + `]}`))
		if err != nil || receipt.isPartial != test.expected {
			t.Errorf("%s: isPartial is %t with error %v, expected %t", name, receipt.isPartial, err, test.expected)
		}
	}
}
