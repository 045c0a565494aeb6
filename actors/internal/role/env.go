// Package role holds the dependencies of every role actor, and the helpers that several of them share.
package role

import (
	"maps"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// Env holds one worker's shared dependencies. It is immutable once the actors have started.
type Env struct {
	Policy    chains.Policy
	Intervals messages.Intervals
	Store     *store.Store
	Scheme    bls.Scheme
	// Self is the validator's public identity. It is zero for an observer.
	Self messages.Member
	// AttestationSubscribers are the paths of the actors that receive each new messages.Attested.
	AttestationSubscribers []string
	// Observe receives events for metrics and traces. It must not block.
	Observe func(messages.Event)
}

// ResolveRoute returns the networks and actor paths of the route key. It returns false unless the policy contains both
// networks.
func (e *Env) ResolveRoute(key xita.RouteKey) (ResolvedRoute, bool) {
	source, destination := e.findNetwork(key.Source), e.findNetwork(key.Destination)
	if source == nil || destination == nil {
		return ResolvedRoute{}, false
	}
	return ResolvedRoute{key, source, destination, messages.PathsOf(source.Name, key)}, true
}

func (e *Env) findNetwork(domain uint32) *chains.Network {
	for i := range e.Policy.Networks {
		if network := &e.Policy.Networks[i]; network.Domain == domain {
			return network
		}
	}
	return nil
}

// CountShed counts one input that was dropped at a limit, under the metric label reason.
func (e *Env) CountShed(reason string) { e.Observe(messages.Shed{Reason: reason}) }

// ResolvedRoute is a route with its networks and actor paths. Source and Destination point into the shared policy.
type ResolvedRoute struct {
	Key         xita.RouteKey
	Source      *chains.Network
	Destination *chains.Network
	Paths       messages.RoutePaths
}

// BuildPayload returns the only message that evidence supports under the validator set setID and ism.
func (r ResolvedRoute) BuildPayload(evidence messages.Evidence, setID uint64, ism common.Address) xita.DirectMessage {
	return xita.DirectMessage{
		SourceChainID:       r.Source.ChainID,
		Route:               r.Key,
		SetID:               setID,
		SourceBlock:         evidence.Block,
		SourceRegistry:      r.Source.SourceRegistry,
		Gateway:             evidence.Route.Gateway,
		SourceRouter:        evidence.Route.Router,
		SourceMailbox:       evidence.Route.Mailbox,
		DestinationRouter:   evidence.Route.DestinationRouter,
		Fee:                 evidence.Fee,
		MessageID:           evidence.MessageID,
		DestinationISM:      ism,
		DestinationRegistry: r.Destination.ValidatorRegistry,
	}
}

// UnixMilli returns the wall clock in Unix milliseconds, the store's time format.
func UnixMilli(ctx *supervisor.Context) uint64 { return uint64(max(ctx.WallTime().UnixMilli(), 0)) }

// Time is the inverse of UnixMilli. It maps 0 to the zero time.
func Time(unixMilli uint64) time.Time {
	if unixMilli == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(unixMilli))
}

// SortedHashes returns the keys of m in ascending order, for deterministic iteration.
func SortedHashes[V any](m map[common.Hash]V) []common.Hash {
	return slices.SortedFunc(maps.Keys(m), common.Hash.Cmp)
}

// SortedRoutes returns the keys of m in ascending order, for deterministic iteration.
func SortedRoutes[V any](m map[xita.RouteKey]V) []xita.RouteKey {
	return slices.SortedFunc(maps.Keys(m), xita.RouteKey.Compare)
}
