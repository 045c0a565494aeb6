package evm

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/ethereum/go-ethereum/common"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

const (
	// MaxDeliveryObservations is the maximum number of deliveries that a reader tracks to finality at an endpoint that
	// has pruned the final block's state.
	MaxDeliveryObservations = 16384
	// maxConfirmedBlocks is the maximum number of headers that one confirmObservations call fetches.
	maxConfirmedBlocks = 16
)

type deliveryKey struct {
	mailbox common.Address
	id      common.Hash
}

// deliveryObservation is a block in whose state a message was delivered.
type deliveryObservation struct {
	number uint64
	hash   common.Hash
	// isFinal is set in place, so that a confirmed observation stays the oldest and is evicted first.
	isFinal atomic.Bool
}

type observationCache struct {
	byMessage *lru.Cache[deliveryKey, *deliveryObservation]
}

// hasCapacity reports whether an observation can be added without evicting one above finalHeight. If those were
// evicted, a long backlog would never become final.
func (c observationCache) hasCapacity(finalHeight uint64) bool {
	_, oldest, ok := c.byMessage.GetOldest()
	return !ok || c.byMessage.Len() < MaxDeliveryObservations || oldest.number <= finalHeight
}

// pendingDelivery is a message that is delivered in the latest state. stage points to its entry in the result.
type pendingDelivery struct {
	deliveryKey
	stage *messages.Delivery
}

// finalizeDeliveries raises each Delivered entry of routers to FinallyDelivered if the final block's state or a
// confirmed observation proves that. It returns an error only if the endpoint is down.
func (r *Reader) finalizeDeliveries(
	ctx context.Context, queries []chains.DeliveryQuery, routers []chains.RouterState,
) error {
	var pending []pendingDelivery
	for i, state := range routers {
		for j, stage := range state.Deliveries {
			if stage == messages.Delivered && r.hasInstantFinality() {
				state.Deliveries[j] = messages.FinallyDelivered
			} else if stage == messages.Delivered {
				key := deliveryKey{state.Mailbox, queries[i].Messages[j]}
				pending = append(pending, pendingDelivery{key, &state.Deliveries[j]})
			}
		}
	}
	if len(pending) == 0 {
		return nil
	}
	_, finalHeight, err := r.fetchFinalHeight(ctx)
	if err != nil {
		return filterEndpointDownError(err)
	}
	if r.finalBlockState.isAvailable() {
		reads, err := r.fetchDeliveredAt(ctx, finalHeight, pending)
		if rpc.ClassOf(err) == rpc.Pruned {
			r.finalBlockState.markUnavailable()
		} else if rpc.IsEndpointDown(err) && !isPossibleRejection(err) {
			return err
		}
		var unanswered []pendingDelivery
		for i, message := range pending {
			if delivered, ok := reads[i].Bool(); !ok || err != nil {
				unanswered = append(unanswered, message)
			} else if delivered {
				*message.stage = messages.FinallyDelivered
			}
		}
		pending = unanswered
	}
	if err := r.confirmObservations(ctx, finalHeight, pending); err != nil {
		return filterEndpointDownError(err)
	}
	return filterEndpointDownError(r.recordObservations(ctx, finalHeight, pending))
}

func (r *Reader) fetchDeliveredAt(ctx context.Context, number uint64, pending []pendingDelivery) ([]*Read, error) {
	var plan Plan
	reads := make([]*Read, len(pending))
	for i, message := range pending {
		reads[i] = plan.AddRead(message.mailbox, fnDelivered, message.id)
	}
	return reads, r.Multicall(ctx, NewBlockRef(number), &plan)
}

// recordObservations records the newest block, whose state every node has, for each of pending that is delivered there
// and has no observation yet.
func (r *Reader) recordObservations(ctx context.Context, finalHeight uint64, pending []pendingDelivery) error {
	cache := r.observations.byMessage
	pending = slices.DeleteFunc(slices.Clone(pending), func(message pendingDelivery) bool {
		return cache.Contains(message.deliveryKey)
	})
	if len(pending) == 0 || !r.observations.hasCapacity(finalHeight) {
		return nil
	}
	head, err := r.FetchHeader(ctx, Latest)
	if err != nil {
		return err
	}
	reads, err := r.fetchDeliveredAt(ctx, uint64(head.Number), pending)
	if err != nil {
		return err
	}
	// The call named a height, as not every endpoint accepts a hash. It read head only if no reorg has happened since.
	if refetched, err := r.FetchBlock(ctx, uint64(head.Number)); err != nil || refetched.Hash != head.Hash {
		return err
	}
	observation := &deliveryObservation{number: uint64(head.Number), hash: head.Hash}
	for i, message := range pending {
		if delivered, _ := reads[i].Bool(); delivered && r.observations.hasCapacity(finalHeight) {
			cache.Add(message.deliveryKey, observation)
		}
	}
	return nil
}

// confirmObservations checks each observation at or below finalHeight. If its block is canonical the delivery is
// final; otherwise the observation is deleted.
func (r *Reader) confirmObservations(ctx context.Context, finalHeight uint64, pending []pendingDelivery) error {
	cache := r.observations.byMessage
	var blocks []*blockFetch
	byNumber := map[uint64]*blockFetch{}
	for _, message := range pending {
		observation, ok := cache.Peek(message.deliveryKey)
		if ok && !observation.isFinal.Load() && observation.number <= finalHeight &&
			byNumber[observation.number] == nil && len(blocks) < maxConfirmedBlocks {
			byNumber[observation.number] = &blockFetch{number: observation.number}
			blocks = append(blocks, byNumber[observation.number])
		}
	}
	if err := r.fetchBlocks(ctx, blocks); err != nil {
		return err
	}
	for _, message := range pending {
		observation, ok := cache.Peek(message.deliveryKey)
		if !ok || observation.number > finalHeight {
			continue
		}
		if block := byNumber[observation.number]; block != nil && block.header != nil {
			if block.header.Hash == observation.hash {
				observation.isFinal.Store(true)
			} else {
				cache.Remove(message.deliveryKey)
			}
		}
		if observation.isFinal.Load() {
			*message.stage = messages.FinallyDelivered
		}
	}
	return nil
}
