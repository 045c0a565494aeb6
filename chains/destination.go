package chains

import (
	"context"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
)

// DestinationReader reads a chain as the destination of transfers.
type DestinationReader interface {
	// FetchDestinationState returns the current validator set, and the ISM and delivery states for each of queries.
	FetchDestinationState(ctx context.Context, queries []DeliveryQuery) (DestinationState, error)
}

// DeliveryQuery selects one destination router, and the IDs of messages that are addressed to it.
type DeliveryQuery struct {
	Router   common.Address
	Messages []common.Hash
}

// DestinationState is one endpoint's view of a chain as a destination.
type DestinationState struct {
	Set messages.ValidatorSet
	// Routers has one element per DeliveryQuery, in the same order.
	Routers []RouterState
}

// RouterState is the result of a DeliveryQuery.
type RouterState struct {
	Mailbox common.Address
	// ISM is zero unless router, Mailbox and ISM reference each other and the policy's registry and domain.
	ISM common.Address
	// IsUnbound is set if the contracts' return values prove that there is no such ISM. A failed call leaves it false.
	IsUnbound bool
	// Deliveries has one element per message of the query, in the same order.
	Deliveries []messages.Delivery
}
