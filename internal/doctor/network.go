package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/evm"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// discoveryTimeout bounds the search for routes that the store does not hold yet.
	discoveryTimeout = 20 * time.Second
	// maxListedRoutes is the maximum number of invalid routes listed per network.
	maxListedRoutes = 10
)

// networkChecker checks one chain, as a source and as a destination.
type networkChecker struct {
	checkList
	chains.Network
	host      *hostChecker
	rule      agreement.Rule
	progress  SourceProgress
	endpoints []*endpointChecker

	// selected holds one usable endpoint per provider, those with history first. It is nil if they do not satisfy rule.
	selected []*endpointChecker
	final    messages.Block
	routes   []messages.Route
	set      messages.ValidatorSet
}

func newNetworkChecker(host *hostChecker, n chains.Network) *networkChecker {
	policy := host.config.Policy
	checker := &networkChecker{
		subject: n.Name, Network: n, host: host, rule: agreement.NewRule(policy, n),
	}
	checker.progress = host.progress.Sources[n.Name]
	for _, e := range n.Endpoints {
		if checker.rule.IsSuperseded(e.Label) {
			checker.addOK("endpoints", "%s is not used: your own endpoint answers for %s", e.Label, e.Provider)
			continue
		}
		checker.endpoints = append(checker.endpoints, &endpointChecker{
			subject: n.Name + "/" + e.Label, network: n, provider: e.Provider,
			reader: clients.NewReader(policy, n, e, nil),
		})
	}
	return checker
}

func (n *networkChecker) close() {
	for _, e := range n.endpoints {
		e.reader.Close()
	}
}

func (n *networkChecker) checkAsSource(ctx context.Context) {
	runParallel(n.endpoints, func(e *endpointChecker) { e.runChecks(ctx) })
	n.checkProviders()
	n.checkScanState()
	if n.selected != nil {
		n.checkHistory()
		n.checkRoutes(ctx)
	}
}

func (n *networkChecker) checkProviders() {
	var selected []*endpointChecker
	var providers []string
	for _, hasHistory := range []bool{true, false} {
		for _, e := range n.endpoints {
			if e.isUsable && e.hasHistory == hasHistory && !slices.Contains(providers, e.provider) {
				selected, providers = append(selected, e), append(providers, e.provider)
			}
		}
	}
	summary := n.rule.Summarize()
	n.addOK("agreement", "%s; providers that could forge: %d, that could stall: %d",
		summary.DescribeCondition(), summary.MinProvidersToForge, summary.MinProvidersToStall)
	detail := fmt.Sprintf("%d usable (%s), %d needed", len(providers), cmp.Or(strings.Join(providers, ", "), "none"),
		summary.Threshold)
	switch {
	case !n.rule.IsSatisfiedBy(providers):
		n.add(Fail, "operators", detail+": "+n.rule.DescribeMissing(providers),
			"Fix the endpoints above: a failed provider still counts towards the majority. Until then nothing from "+
				"or to "+n.Name+" is signed.")
		return
	case len(providers) == summary.Threshold && summary.Threshold > 1:
		n.add(Warn, "operators", detail, "Add an [[endpoint]] of another provider, or one outage stops signing.")
	default:
		n.addOK("operators", "%s", detail)
	}
	n.selected = selected
	newestFirst := slices.SortedFunc(slices.Values(selected), func(a, b *endpointChecker) int {
		return cmp.Compare(b.final.Number, a.final.Number)
	})
	var heads []agreement.Response[messages.Block]
	for _, e := range selected {
		heads = append(heads, agreement.Response[messages.Block]{Provider: e.provider, Value: e.final})
	}
	// The selected endpoints satisfy the rule, so there is a highest head.
	n.final, _ = n.rule.FindHighest(heads, func(a, b messages.Block) int { return cmp.Compare(a.Number, b.Number) })
	for _, e := range n.endpoints {
		if e.isUsable && len(n.endpoints) > 1 {
			// Compare with the median, so that one endpoint far ahead does not mark all others as lagging.
			e.checkLag(newestFirst[(len(newestFirst)-1)/2].final)
		}
	}
}

func (n *networkChecker) checkScanState() {
	if n.progress.IsHalted {
		n.add(Fail, "halt", "a final block was replaced",
			"See `trestle status` and the runbook, and only then run `trestle resume "+n.Name+"`.")
	}
	if count := n.progress.MissingDispatches; count > 0 {
		status := Fail
		if n.progress.AreHolesUnread {
			status = Warn
		}
		n.add(status, "gap",
			fmt.Sprintf("the Mailbox's counter shows %d dispatches in blocks %s that no scan has found",
				count, n.progress.Gaps),
			"The worker searches for them. If they stay missing, add an endpoint that serves the logs of those blocks.")
	}
	for _, target := range slices.Sorted(maps.Keys(n.progress.PauseReasons)) {
		n.add(Fail, "pause", "paused: "+n.progress.PauseReasons[target],
			"When the reason no longer holds, run `trestle resume "+target+"`.")
	}
}

// checkHistory reports whether the providers can agree on a transfer at the activation height.
func (n *networkChecker) checkHistory() {
	var headerProviders []string
	for _, e := range n.endpoints {
		if e.isUsable && e.hasOldHeaders && !slices.Contains(headerProviders, e.provider) {
			headerProviders = append(headerProviders, e.provider)
		}
	}
	var detail string
	switch minCount := n.rule.CompleteResponseThreshold(); {
	case !n.selected[minCount-1].hasHistory:
		detail = fmt.Sprintf("fewer than %d providers have history back to block %d", minCount, n.Activation)
	case !n.rule.IsSatisfiedBy(headerProviders):
		detail = fmt.Sprintf("too few providers serve headers back to block %d: %s",
			n.Activation, n.rule.DescribeMissing(headerProviders))
	default:
		return
	}
	status := Fail
	if n.progress.Cursor >= max(n.Activation, 1) && len(n.progress.Gaps) == 0 {
		status = Warn // This data directory has already scanned the history.
	}
	n.add(status, "history", detail,
		"Add an archive endpoint. Without one a new data directory cannot sign the old transfers.")
}

// findRoutes returns the store's routes, and those added in blocks that the worker has not scanned.
func (n *networkChecker) findRoutes(ctx context.Context) (candidates []messages.RouteCandidate) {
	for _, key := range n.progress.Routes {
		candidates = append(candidates, messages.RouteCandidate{Key: key})
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	scanEndpoint := slices.MaxFunc(n.selected, func(a, b *endpointChecker) int {
		return cmp.Compare(a.getHistoryQuerySize(), b.getHistoryQuerySize())
	})
	blocks := messages.BlockRange{
		From: max(n.Activation, n.progress.Cursor+1), To: min(n.final.Number, scanEndpoint.final.Number),
	}
	for blocks.Size() > 0 {
		// Oldest first, since that is where most routes are.
		window := blocks.Intersect(messages.BlockRange{To: blocks.From + scanEndpoint.limits.Size() - 1})
		logs, scanned, err := scanEndpoint.scanRoutes(ctx, window)
		if err != nil {
			n.add(Warn, "discovery", fmt.Sprintf("blocks %s were not searched for routes: %v", blocks, err),
				"Run `trestle doctor` again when the worker has caught up, to check the routes in them.")
			break
		}
		if scanned == window {
			candidates, blocks.From = append(candidates, logs.NewRoutes...), window.To+1
		}
	}
	seen := map[xita.RouteKey]bool{}
	return slices.DeleteFunc(candidates, func(c messages.RouteCandidate) bool {
		_, isDestinationInPolicy := n.host.config.Policy.Domain(c.Key.Destination)
		isDuplicate := seen[c.Key]
		seen[c.Key] = true
		return !isDestinationInPolicy || isDuplicate
	})
}

func (n *networkChecker) checkRoutes(ctx context.Context) {
	code, err := queryUntilAgreed(n, func(reader *evm.Reader) (code evm.Data, err error) {
		err = reader.Client().Call(ctx, &code, "eth_getCode", []string{n.SourceRegistry.Hex(), string(evm.Latest)})
		return code, err
	})
	if err == nil && len(code) == 0 {
		n.reportMissingRegistry()
		return
	}
	candidates := n.findRoutes(ctx)
	results, err := queryUntilAgreed(n, func(reader *evm.Reader) ([]messages.CheckResult[messages.Route], error) {
		return reader.VerifyRoutes(ctx, candidates)
	})
	if err != nil {
		n.add(Fail, "routes", "cannot be checked: "+err.Error(), "Fix that endpoint, or add another provider's.")
		return
	}
	var invalid []string
	for i, result := range results {
		if result.Verdict == messages.Verified {
			n.routes = append(n.routes, result.Value)
		} else {
			invalid = append(invalid, fmt.Sprintf("%s: %s", candidates[i].Key, result.Reason))
		}
	}
	switch {
	case len(invalid) > 0:
		n.addRouteFailures("routes", invalid, "Tell the bridge's owners. A route is signed only while its registry "+
			"entry, Gateway and fee vault name each other.")
	case len(n.routes) == 0:
		n.add(Warn, "routes", "none found",
			"If there should be some, check source_registry and activation in the policy.")
	default:
		n.addOK("routes", "%d, each bound to its Gateway, router and fee vault", len(n.routes))
	}
}

func (n *networkChecker) addRouteFailures(name string, invalid []string, advice string) {
	for _, route := range invalid[:min(len(invalid), maxListedRoutes)] {
		n.add(Fail, name, route, advice)
	}
	if omittedCount := len(invalid) - maxListedRoutes; omittedCount > 0 {
		n.add(Fail, name, fmt.Sprintf("and %d more", omittedCount), advice)
	}
}

// queryUntilAgreed calls read at one provider after another, until a group with equal results satisfies n.rule.
func queryUntilAgreed[T any](n *networkChecker, read func(*evm.Reader) (T, error)) (zero T, firstErr error) {
	var responses []agreement.Response[T]
	for _, e := range n.selected {
		value, err := read(e.reader)
		if err != nil {
			firstErr = cmp.Or(firstErr, err)
			continue
		}
		responses = append(responses, agreement.Response[T]{Provider: e.provider, Value: value})
		if group := n.rule.FindGroup(responses, func(a, b T) bool { return reflect.DeepEqual(a, b) }); group != nil {
			return group[0].Value, nil
		}
	}
	return zero, cmp.Or(firstErr, errors.New(messages.ReasonDisagreement.String()))
}
