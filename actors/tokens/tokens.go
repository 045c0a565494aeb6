// Package tokens is the actor that learns which token each route of a network carries. It reads each route once, under
// the agreement rule, and stores the result. No signature waits for it.
package tokens

import (
	"context"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const (
	batchSize     = 128
	maxRetryDelay = time.Hour
	retryTimer    = "retry"
)

type tokenResult = messages.CheckResult[messages.Token]

type tokens struct {
	ctx     *supervisor.Context
	env     *role.Env
	network chains.Network
	client  *providers.Client

	// queued holds the routes to resolve next, and failed those that wait for the retry timer.
	queued, failed []xita.RouteKey
	isBatchRunning bool
	retryDelay     time.Duration
}

// New starts the tokens actor of network. The readers of network must implement chains.TokenReader.
func New(ctx *supervisor.Context, env *role.Env, network chains.Network) supervisor.Actor {
	t := &tokens{ctx: ctx, env: env, network: network, client: providers.NewClient(ctx, env.Policy, network)}
	load := func() (keys []xita.RouteKey, err error) {
		err = env.Store.VisitRoutes(network.Domain, func(route store.Route) bool {
			if route.Route.Router != (common.Address{}) {
				keys = append(keys, route.Route.Key)
			}
			return true
		})
		return keys, err
	}
	role.Restore(ctx, load, t.enqueueRoutes)
	return t
}

func (t *tokens) Receive(message supervisor.Message) {
	if m, isRequest := message.(messages.ResolveTokens); isRequest {
		t.enqueueRoutes(m.Routes)
	}
}

func (t *tokens) enqueueRoutes(keys []xita.RouteKey) {
	t.queued = append(t.queued, keys...)
	t.startBatch()
}

// startBatch resolves the next queued routes that have no stored token, unless a batch is running.
func (t *tokens) startBatch() {
	if t.isBatchRunning || len(t.queued) == 0 {
		return
	}
	count := min(len(t.queued), batchSize)
	db, keys := t.env.Store, t.queued[:count:count]
	t.isBatchRunning, t.queued = true, t.queued[count:]
	selectUnresolved := func(context.Context) ([]xita.RouteKey, error) {
		return slices.DeleteFunc(slices.Clone(keys), func(key xita.RouteKey) bool {
			_, found, _ := db.LoadToken(key) // After a read error the token is fetched again.
			return found
		}), nil
	}
	t.ctx.Do(supervisor.Effect{Name: "load", QueueKey: t.ctx.Path()}, selectUnresolved,
		func(unresolved []xita.RouteKey, _ error) { t.findRouters(unresolved) })
}

// findRouters asks the source for the verified routers of keys, and continues with fetchTokens.
func (t *tokens) findRouters(keys []xita.RouteKey) {
	var routes []messages.Route
	done := role.NewJoin(len(keys)+1, func() { t.fetchTokens(routes) })
	for _, key := range keys {
		t.ctx.Ask(messages.SourcePath(t.network.Name), messages.GetRouteStatus{Route: key},
			func(status messages.RouteStatus, err error) {
				if err == nil && status.Route.Router != (common.Address{}) {
					routes = append(routes, status.Route)
				} else {
					t.failed = append(t.failed, key)
				}
				done()
			})
	}
	done()
}

func (t *tokens) fetchTokens(routes []messages.Route) {
	if len(routes) == 0 {
		t.finishBatch()
		return
	}
	routers := make([]common.Address, len(routes))
	for i, route := range routes {
		routers[i] = route.Router
	}
	query := providers.Query[[]tokenResult]{
		Name: "tokens", Priority: rpc.PriorityDiagnostic,
		Read: func(ctx context.Context, reader chains.Reader, _ string) ([]tokenResult, error) {
			return reader.(chains.TokenReader).FetchTokens(ctx, routers)
		},
		IsSufficient: func(responses []agreement.Response[[]tokenResult]) bool {
			for i := range routes {
				if findAgreedResult(t.client.Rule, responses, i).Verdict == messages.Unknown {
					return false
				}
			}
			return true
		},
	}
	t.client.Query(query, func(result providers.Result[[]tokenResult]) { t.storeTokens(routes, result.Responses) })
}

// findAgreedResult returns the result at index on which responses satisfy rule, or else an Unknown one.
func findAgreedResult(rule agreement.Rule, responses []agreement.Response[[]tokenResult], index int) tokenResult {
	group := rule.FindGroup(responses, func(a, b []tokenResult) bool {
		return a[index].Verdict != messages.Unknown && a[index] == b[index]
	})
	if group == nil {
		return tokenResult{}
	}
	return group[0].Value[index]
}

// storeTokens stores the agreed tokens of routes. A router that the providers agree has no token is read again at the
// next start.
func (t *tokens) storeTokens(routes []messages.Route, responses []agreement.Response[[]tokenResult]) {
	var batch store.Batch
	var written []xita.RouteKey
	for i, route := range routes {
		switch result := findAgreedResult(t.client.Rule, responses, i); result.Verdict {
		case messages.Verified:
			batch.PutToken(route.Key, result.Value)
			written = append(written, route.Key)
		case messages.Unknown:
			t.failed = append(t.failed, route.Key)
		case messages.Refuted:
		}
	}
	t.env.Commit(t.ctx, batch, func(err error) {
		if err != nil {
			t.failed = append(t.failed, written...)
		}
		t.finishBatch()
	})
}

// finishBatch starts the next batch, and schedules the failed routes at intervals that double.
func (t *tokens) finishBatch() {
	t.isBatchRunning = false
	if len(t.failed) == 0 && len(t.queued) == 0 {
		t.retryDelay = 0
	}
	if len(t.failed) > 0 && !t.ctx.HasTimer(retryTimer) {
		t.retryDelay = max(min(2*t.retryDelay, maxRetryDelay), t.env.Intervals.Local)
		t.ctx.After(retryTimer, t.retryDelay, func() {
			slices.SortFunc(t.failed, xita.RouteKey.Compare)
			keys := slices.Compact(t.failed)
			t.failed = nil
			t.enqueueRoutes(keys)
		})
	}
	t.startBatch()
}
