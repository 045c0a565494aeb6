package requests

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

// fakeActors is the state shared by the fake source, route and gossip actors. The source knows every route, and every
// route returns verdict.
type fakeActors struct {
	verdict                       messages.Verdict
	examinedCount, forwardedCount int
}

type fakeActor struct {
	*fakeActors
	ctx *supervisor.Context
}

func (f fakeActor) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case messages.GetRouteStatus:
		f.ctx.ReplyTo(m).Send(messages.RouteStatus{})
	case messages.Examine:
		f.examinedCount += len(m.Observations)
		outcome := messages.Outcome{Verdict: f.verdict, EvidenceBlock: 1, ProvenTxHash: common.Hash{1}}
		f.ctx.ReplyTo(m).Send(slices.Repeat([]messages.Outcome{outcome}, len(m.Observations)))
	case messages.Publish:
		f.forwardedCount += len(m.Frames)
	}
}

func (f *fakeActors) newSpec(name string, children ...supervisor.Spec) supervisor.Spec {
	return supervisor.Spec{Name: name, Children: children, New: func(ctx *supervisor.Context) supervisor.Actor {
		return fakeActor{f, ctx}
	}}
}

func TestRetriesAndForwardsPerIntervalAreBounded(t *testing.T) {
	const interval = 30 * time.Second
	for _, test := range []struct {
		verdict                                messages.Verdict
		routeCount, retryCount, forwardedCount int
	}{
		{messages.Refuted, 2, 2 * 8, 0},
		{messages.Verified, 1, 0, 32},
		{messages.Verified, 8, 0, 128},
	} {
		world, fakes := sim.New(1), &fakeActors{verdict: test.verdict}
		env := &role.Env{
			Policy:    chains.Policy{Networks: []chains.Network{{Name: "hub", Domain: 1}, {Name: "spoke", Domain: 2}}},
			Intervals: messages.Intervals{Retry: interval},
		}
		keys, routes := make([]xita.RouteKey, test.routeCount), make([]supervisor.Spec, test.routeCount)
		for i := range keys {
			keys[i] = xita.RouteKey{Source: 1, Destination: 2, ID: common.Hash{byte(i)}}
			routes[i] = fakes.newSpec(keys[i].String() + "/route")
		}
		process := world.StartProcess("validator")
		system := supervisor.Start(process.Options(func(_ string, value any, _ []byte) {
			t.Fatal(value)
		}), fakes.newSpec("worker",
			fakes.newSpec("gossip"), fakes.newSpec("network/hub", fakes.newSpec("source"),
				fakes.newSpec("route", routes...)),
			supervisor.Spec{Name: "requests", New: func(ctx *supervisor.Context) supervisor.Actor {
				return New(ctx, env)
			}}))
		world.RunFor(time.Second)
		for _, key := range keys {
			for i := range maxLeasesPerRoute {
				candidate := messages.Candidate{Route: key, MessageID: common.Hash{byte(i)}, Block: 1}
				system.TrySend(messages.RequestsPath, messages.RequestQuorum{Candidate: candidate}, 4096)
			}
		}
		world.RunFor(interval * 3 / 2)
		process.Crash()
		if retryCount := fakes.examinedCount - test.routeCount*maxLeasesPerRoute; retryCount != test.retryCount ||
			fakes.forwardedCount != test.forwardedCount {
			t.Errorf("expected %+v: retried %d, forwarded %d", test, retryCount, fakes.forwardedCount)
		}
	}
}
