package store

import (
	"fmt"
	"io"

	"github.com/ethereum/go-ethereum/rlp"

	"github.com/trestle/trestle/messages"
)

// The codes in this file are the disk format of the enums of package messages. Never change or reuse a code.

var reasonCodes = codeMap[messages.Reason, reasonCode]{
	messages.ReasonNone:            0,
	messages.ReasonNotFinal:        1,
	messages.ReasonUnavailable:     2,
	messages.ReasonPruned:          3,
	messages.ReasonNoOperation:     4,
	messages.ReasonNoReceipt:       5,
	messages.ReasonNotInBlock:      6,
	messages.ReasonBadReceipt:      7,
	messages.ReasonBadDispatch:     8,
	messages.ReasonNoRoute:         9,
	messages.ReasonBadBinding:      10,
	messages.ReasonFeeMissing:      11,
	messages.ReasonTooFewProviders: 12,
	messages.ReasonDisagreement:    13,
	messages.ReasonHalted:          14,
	messages.ReasonPaused:          15,
	messages.ReasonRouteUnverified: 16,
	messages.ReasonStorage:         17,
	messages.ReasonDestination:     18,
	messages.ReasonNoISM:           19,
	messages.ReasonOutOfSync:       20,
	messages.ReasonIneligible:      21,
	messages.ReasonUnconfirmed:     22,
	messages.ReasonConflict:        23,
	messages.ReasonImported:        24,
}

// The stored forms of the enums whose unknown codes are errors.
type (
	usabilityCode    = enumCode[messages.Usability, uint8, usabilityCodes]
	actionCode       = enumCode[messages.Action, string, actionCodes]
	commandStageCode = enumCode[messages.CommandStage, string, commandStageCodes]
)

type usabilityCodes struct{}

func (usabilityCodes) getCodes() codeMap[messages.Usability, uint8] {
	return codeMap[messages.Usability, uint8]{messages.UsabilityUnknown: 0, messages.Unusable: 1, messages.Usable: 2}
}

type actionCodes struct{}

func (actionCodes) getCodes() codeMap[messages.Action, string] {
	return codeMap[messages.Action, string]{
		messages.ActionJoin: "join", messages.ActionLeave: "leave", messages.ActionExecuteFee: "execute-fee",
	}
}

type commandStageCodes struct{}

func (commandStageCodes) getCodes() codeMap[messages.CommandStage, string] {
	return codeMap[messages.CommandStage, string]{
		messages.CommandPersisted: "admitted", messages.CommandPending: "pending", messages.CommandDone: "done",
	}
}

// codeMap maps each value of an enum to its code on disk. The codes are distinct.
type codeMap[V, C comparable] map[V]C

// findValue returns the value whose code is code.
func (m codeMap[V, C]) findValue(code C) (value V, found bool) {
	for candidate, candidateCode := range m {
		if candidateCode == code {
			return candidate, true
		}
	}
	return value, false
}

// enumCode is a record field that stores an enum value V as a code C. RLP decodes into a zero field, so the mapping is
// part of the type: Codes is an empty struct that supplies it.
type enumCode[V, C comparable, Codes interface{ getCodes() codeMap[V, C] }] struct {
	codes Codes
	value V
}

// EncodeRLP writes the code of c.value. A value without a code is an error.
func (c enumCode[V, C, Codes]) EncodeRLP(w io.Writer) error {
	code, found := c.codes.getCodes()[c.value]
	if !found {
		return fmt.Errorf("no stored code for %T %#v", c.value, c.value)
	}
	return rlp.Encode(w, code)
}

// DecodeRLP reads a code into c.value. An unknown code is an error.
func (c *enumCode[V, C, Codes]) DecodeRLP(stream *rlp.Stream) error {
	var code C
	if err := stream.Decode(&code); err != nil {
		return err
	}
	value, found := c.codes.getCodes().findValue(code)
	if !found {
		return fmt.Errorf("unknown code %#v for %T", code, value)
	}
	c.value = value
	return nil
}

func (c enumCode[V, C, Codes]) toValue() V { return c.value }

func newUsabilityCode(v messages.Usability) usabilityCode { return usabilityCode{value: v} }

// reasonCode is the code of a messages.Reason. A stored reason is only displayed, so an unknown one is read as
// messages.ReasonNone and never makes a retry record unreadable.
type reasonCode uint8

func newReasonCode(v messages.Reason) reasonCode { return reasonCodes[v] }

func (c reasonCode) toValue() messages.Reason {
	reason, _ := reasonCodes.findValue(c) // The zero value is ReasonNone.
	return reason
}

// DecodeRLP reads a code, or the reason text that format 1 stored in its position.
func (c *reasonCode) DecodeRLP(stream *rlp.Stream) error {
	data, err := stream.Bytes()
	if len(data) == 1 {
		*c = reasonCode(data[0])
	} else {
		*c = newReasonCode(reasonsByTextV1[string(data)])
	}
	return err
}
