package hub

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// maxHeadLead is how far a head's timestamp may be ahead of the local clock.
	maxHeadLead = 15 * time.Second
	// A head is stale once it is older than both defaultMaxHeadAge and maxHeadAgeBlocks block times.
	defaultMaxHeadAge = 30 * time.Second
	maxHeadAgeBlocks  = 5
)

// The reasons why a node is out of sync.
var (
	errSyncing     = errors.New("the hub's node is syncing")
	errNoTimestamp = errors.New("the hub's head has no timestamp")
	errHeadAhead   = errors.New("the hub's head is ahead of this machine's clock")
	errHeadStale   = errors.New("the hub's head is stale")
)

// HeadWindow returns how far the head of the hub network may be ahead of the local clock, and how far behind it, for
// votes to be signed.
func HeadWindow(network chains.Network) (maxLead, maxAge time.Duration) {
	return maxHeadLead, max(defaultMaxHeadAge, maxHeadAgeBlocks*network.BlockTime)
}

type nodeResponse = agreement.Response[chains.NodeState]

// agreedState is what the hub's nodes report under the agreement rule.
type agreedState struct {
	head messages.Block
	// syncError is nil if the nodes that are in sync satisfy the rule.
	syncError error
	// hasSyncingNode is true if syncError is set and may be transient.
	hasSyncingNode bool
	// keys holds the staked key, or the zero key, of each member on which the nodes agree.
	keys map[common.Address]xita.PublicKey
}

// combineNodes applies rule to responses, whose providers must satisfy it, at the wall time now.
//
// SECURITY: while the nodes that are in sync satisfy the rule, the others affect neither the head nor a stake.
func combineNodes(
	rule agreement.Rule, responses []nodeResponse, members []common.Address, now time.Time, maxHeadAge time.Duration,
) agreedState {
	state := agreedState{keys: map[common.Address]xita.PublicKey{}}
	countedResponses := rule.FindMatching(responses, func(node chains.NodeState) bool {
		return checkNode(node, now, maxHeadAge) == nil
	})
	if countedResponses == nil {
		countedResponses = responses
		state.hasSyncingNode = slices.ContainsFunc(responses, func(r nodeResponse) bool { return r.Value.Syncing })
		for _, response := range responses {
			state.syncError = cmp.Or(state.syncError, checkNode(response.Value, now, maxHeadAge))
		}
	}
	// The counted responses satisfy the rule, so there is a highest head.
	highest, _ := rule.FindHighest(countedResponses, func(a, b chains.NodeState) int {
		return cmp.Compare(a.Head.Time, b.Head.Time)
	})
	state.head = highest.Head
	for _, member := range members {
		hasSameStake := func(a, b chains.NodeState) bool { return a.Staked[member] == b.Staked[member] }
		if group := rule.FindGroup(countedResponses, hasSameStake); group != nil {
			state.keys[member] = group[0].Value.Staked[member]
		}
	}
	return state
}

// checkNode returns an error if node is out of sync at the wall time now.
func checkNode(node chains.NodeState, now time.Time, maxHeadAge time.Duration) error {
	if node.Syncing {
		return errSyncing
	}
	return checkHead(node.Head, measureSkew(node.Head, now), maxHeadAge)
}

// measureSkew returns how far the wall time now is ahead of the timestamp of head.
func measureSkew(head messages.Block, now time.Time) time.Duration {
	return now.Sub(time.Unix(int64(head.Time), 0))
}

// checkHead returns an error if head, which was skew behind the local clock when it was read, is not current.
func checkHead(head messages.Block, skew, maxAge time.Duration) error {
	switch {
	case head.Time == 0:
		return fmt.Errorf("%w: block=%d", errNoTimestamp, head.Number)
	case skew < -maxHeadLead:
		return fmt.Errorf("%w: block=%d lead=%s limit=%s; check the clock",
			errHeadAhead, head.Number, skew.Abs().Round(time.Second), maxHeadLead)
	case skew > maxAge:
		return fmt.Errorf("%w: block=%d age=%s limit=%s; check the node and this machine's clock",
			errHeadStale, head.Number, skew.Round(time.Second), maxAge)
	}
	return nil
}
