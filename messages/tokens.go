package messages

import (
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages/xita"
)

// TokenMessage returns the recipient and the amount of the transfer. They are part of the message that MessageID
// hashes, so they are as trustworthy as the evidence. It returns false if the body is not a token message.
func (e Evidence) TokenMessage() (xita.TokenMessage, bool) {
	return xita.ParseTokenMessage([]byte(e.Message))
}

// TransferMetadata holds the facts of a verified transfer that no signature depends on. It is separate from Evidence,
// so that a provider which omits one cannot prevent agreement. A field is zero if it is unknown.
type TransferMetadata struct {
	// Sender is the account that sent the source transaction.
	Sender common.Address
	// BlockTime is the source block's timestamp, in Unix seconds.
	BlockTime uint64
}

// Token is the asset that a route's source router accepts.
//
// SECURITY: anyone may register a route, and chooses Symbol and Decimals. Only Address identifies a token.
type Token struct {
	// Address is zero for the chain's native coin.
	Address common.Address
	// Symbol holds the contract's raw bytes. It is empty if the token has none.
	Symbol string
	// Decimals is valid if HasDecimals is set.
	Decimals    uint8
	HasDecimals bool
}

// ResolveTokens tells a network's tokens actor of routes whose token it may not know yet.
type ResolveTokens struct{ Routes []xita.RouteKey }

// TokensPath is the address of a network's tokens actor.
func TokensPath(network string) string { return NetworkPath(network) + "/tokens" }
