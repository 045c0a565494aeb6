package evm

import (
	"context"
	"slices"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

type routeResult = messages.CheckResult[messages.Route]

// VerifyRoutes implements chains.SourceVerifier, against the latest state. A refutation is confirmed at an explicit
// height, because "latest" may have been served by a node that has not reached the route's block.
func (r *Reader) VerifyRoutes(ctx context.Context, candidates []messages.RouteCandidate) ([]routeResult, error) {
	results, err := r.verifyRoutesAt(ctx, Latest, candidates)
	if err != nil || !slices.ContainsFunc(results, func(res routeResult) bool {
		return res.Verdict == messages.Refuted
	}) {
		return results, err
	}
	var finalHeight uint64
	var head *Header
	if err := runParallel(
		func() (err error) { _, finalHeight, err = r.fetchFinalHeight(ctx); return err },
		func() (err error) { head, err = r.FetchHeader(ctx, Latest); return err },
	); err != nil {
		return nil, err
	}
	var refutedCandidates []messages.RouteCandidate
	var indexes []int
	for i, candidate := range candidates {
		if results[i].Verdict != messages.Refuted {
			continue
		}
		results[i] = routeResult{Reason: messages.ReasonNotFinal}
		if candidate.Block <= finalHeight {
			results[i].Reason = messages.ReasonUnavailable
			refutedCandidates, indexes = append(refutedCandidates, candidate), append(indexes, i)
		}
	}
	confirmed, err := r.verifyRoutesAt(ctx, NewBlockRef(max(finalHeight, uint64(head.Number))), refutedCandidates)
	if rpc.IsEndpointDown(err) {
		return nil, err
	}
	for i, result := range confirmed {
		results[indexes[i]] = result
	}
	return results, nil
}

// verifyRoutesAt resolves each candidate at block in three multicalls: the registry's record, the Gateway's vault,
// and all bindings.
func (r *Reader) verifyRoutesAt(
	ctx context.Context, block BlockRef, candidates []messages.RouteCandidate,
) ([]routeResult, error) {
	results := make([]routeResult, len(candidates))
	for i, candidate := range candidates {
		results[i] = routeResult{Verdict: messages.Verified, Value: messages.Route{Key: candidate.Key}}
	}
	// Each step plans its reads for a route that passed the previous steps, and returns their evaluator.
	steps := []func(*Plan, messages.RouteCandidate, messages.Route) func() routeResult{
		func(plan *Plan, candidate messages.RouteCandidate, _ messages.Route) func() routeResult {
			record := r.planRecordRead(plan, candidate.Key)
			return func() routeResult {
				result, _ := r.parseRecord(candidate.Key, record)
				hasGateway := candidate.Gateway != common.Address{}
				if result.Verdict == messages.Verified && hasGateway && candidate.Gateway != result.Value.Gateway {
					return routeResult{Verdict: messages.Refuted, Reason: messages.ReasonBadBinding}
				}
				return result
			}
		},
		func(plan *Plan, _ messages.RouteCandidate, route messages.Route) func() routeResult {
			vault := plan.AddRead(route.Gateway, fnFeeVault)
			return func() routeResult {
				var ok bool
				route.FeeVault, ok = vault.Address()
				if !ok {
					return routeResult{Reason: messages.ReasonBadBinding}
				}
				return routeResult{Verdict: messages.Verified, Value: route}
			}
		},
		func(plan *Plan, _ messages.RouteCandidate, route messages.Route) func() routeResult {
			return r.planBindingReads(plan, route)
		},
	}
	for _, step := range steps {
		var plan Plan
		evaluators := make([]func() routeResult, len(results))
		for i, result := range results {
			if result.Verdict == messages.Verified {
				evaluators[i] = step(&plan, candidates[i], result.Value)
			}
		}
		if err := r.Multicall(ctx, block, &plan); err != nil {
			return nil, err
		}
		for i, evaluate := range evaluators {
			if evaluate != nil {
				results[i] = evaluate()
			}
		}
	}
	return results, nil
}

func (r *Reader) planRecordRead(plan *Plan, key xita.RouteKey) *Read {
	return plan.AddRead(r.network.SourceRegistry, fnGetRoute, UintWord(uint64(key.Destination)), key.ID)
}

// parseRecord reads the registry's record of a route, which holds every address except the vault's.
func (r *Reader) parseRecord(key xita.RouteKey, record *Read) (result routeResult, isEnabled bool) {
	const chainID, domain, firstAddress, fee, enabledFlag = 0, 1, 2, 7, 8
	data := record.Bytes()
	if len(data) != routeRecordWords*wordSize {
		return routeResult{Reason: messages.ReasonUnavailable}, false
	}
	if key.Source != r.network.Domain || getWord(data, firstAddress) == (common.Hash{}) {
		return routeResult{Verdict: messages.Refuted, Reason: messages.ReasonNoRoute}, false
	}
	route := messages.Route{Key: key}
	isValid := getWord(data, chainID) == UintWord(r.network.ChainID) &&
		getWord(data, domain) == UintWord(uint64(key.Source))
	for i, field := range []*common.Address{
		&route.Gateway, &route.Router, &route.Mailbox, &route.DispatchHook, &route.DestinationRouter,
	} {
		address, ok := parseAddress(getWord(data, firstAddress+i))
		*field, isValid = address, isValid && ok
	}
	isEnabled = getWord(data, enabledFlag) == UintWord(1)
	switch {
	case !isValid || !isEnabled && getWord(data, enabledFlag) != UintWord(0):
		return routeResult{Verdict: messages.Refuted, Reason: messages.ReasonBadBinding}, false
	case getWord(data, fee) == common.Hash{}: // it may yet be set
		return routeResult{Reason: messages.ReasonFeeMissing}, false
	}
	return routeResult{Verdict: messages.Verified, Value: route}, isEnabled
}

// planBindingReads adds to plan the reads of the getters by which a route's contracts reference each other, and returns
// the function that evaluates them after the multicall.
//
// SECURITY: only the key, the Gateway and the vault of claimed are used, as addresses to query. The result holds only
// values read from the chain.
func (r *Reader) planBindingReads(plan *Plan, claimed messages.Route) func() routeResult {
	registry, gateway, vault := r.network.SourceRegistry, claimed.Gateway, claimed.FeeVault
	var (
		record          = r.planRecordRead(plan, claimed.Key)
		factory         = plan.AddRead(registry, fnFactory)
		governance      = plan.AddRead(registry, fnGovernanceRegistry)
		gatewayRegistry = plan.AddRead(gateway, fnILNRegistry)
		gatewayRouter   = plan.AddRead(gateway, fnWarpRouter)
		gatewayMailbox  = plan.AddRead(gateway, fnMailbox)
		gatewayHook     = plan.AddRead(gateway, fnDispatchHook)
		gatewayVault    = plan.AddRead(gateway, fnFeeVault)
		vaultGateway    = plan.AddRead(vault, fnGateway)
		vaultRoute      = plan.AddRead(vault, fnRouteID)
		vaultDomain     = plan.AddRead(vault, fnDestinationDomain)
		vaultRegistry   = plan.AddRead(vault, fnValidatorRegistry)
	)
	return func() routeResult {
		result, isEnabled := r.parseRecord(claimed.Key, record)
		if result.Verdict != messages.Verified {
			return result
		}
		route := result.Value
		route.FeeVault, _ = gatewayVault.Address()
		_, hasFactory := factory.Address()
		governanceRegistry, hasGovernanceRegistry := governance.Address()
		if !hasFactory || !hasGovernanceRegistry || route.Gateway != gateway ||
			!gatewayVault.equals(AddressWord(vault)) {
			return routeResult{Reason: messages.ReasonBadBinding}
		}
		type binding struct {
			read     *Read
			expected common.Hash
		}
		bindings := []binding{
			{gatewayRegistry, AddressWord(registry)},
			{gatewayRouter, AddressWord(route.Router)},
			{vaultGateway, AddressWord(gateway)},
			{vaultRoute, route.Key.ID},
			{vaultDomain, UintWord(uint64(route.Key.Destination))},
			{vaultRegistry, AddressWord(governanceRegistry)},
		}
		if isEnabled { // a disabled Gateway may revert on these, and its earlier transfers must still be signed
			bindings = append(bindings,
				binding{gatewayMailbox, AddressWord(route.Mailbox)},
				binding{gatewayHook, AddressWord(route.DispatchHook)})
		}
		for _, binding := range bindings {
			if got, ok := binding.read.Word(); !ok {
				return routeResult{Reason: messages.ReasonUnavailable}
			} else if got != binding.expected {
				return routeResult{Verdict: messages.Refuted, Reason: messages.ReasonBadBinding}
			}
		}
		return routeResult{Verdict: messages.Verified, Value: route}
	}
}
