package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// TokenReader is implemented by a Reader that can read the token contract of a router.
type TokenReader interface {
	// FetchTokens returns one result per router. It is Refuted if the router names no token, and Unknown if the
	// endpoint did not answer a read.
	FetchTokens(ctx context.Context, routers []common.Address) ([]messages.CheckResult[messages.Token], error)
}
