package discovery_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/discovery"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/registry"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

const (
	s  = time.Second
	ms = time.Millisecond

	registryPath = "root/registry"
	inbound      = "root/" + string(messages.SpokeToHub)
	outbound     = "root/" + string(messages.HubToSpoke)
)

var alice, bob, carol = common.Address{0xa}, common.Address{0xb}, common.Address{0xc}

// fakeChain is a relayer contract whose reads take virtual time.
type fakeChain struct {
	world     *sim.World
	list      messages.RelayerList
	latency   time.Duration
	isDown    bool
	readTimes []time.Duration
}

func (c *fakeChain) FetchRelayers(ctx context.Context) (messages.RelayerList, error) {
	c.readTimes = append(c.readTimes, c.world.Now())
	sim.AddLatency(ctx, c.latency)
	if c.isDown {
		return messages.RelayerList{}, &messages.ListFailure{Chain: "casper", Stage: chains.StageStateRoot}
	}
	return c.list, nil
}

type fakeEndpoint struct {
	world       *sim.World
	address     common.Address
	latency     time.Duration
	isDown      bool
	isRejecting bool
	proofTimes  []time.Duration
	sendTimes   []time.Duration
	received    []xita.CompletedQuorum
}

func (*fakeEndpoint) Label() string { return "relayer" }

func (e *fakeEndpoint) Prove(ctx context.Context) (common.Address, error) {
	e.proofTimes = append(e.proofTimes, e.world.Now())
	sim.AddLatency(ctx, e.latency)
	if e.isDown {
		return common.Address{}, errors.New("down")
	}
	return e.address, nil
}

func (e *fakeEndpoint) Send(_ context.Context, to common.Address, frame xita.Frame) error {
	e.sendTimes = append(e.sendTimes, e.world.Now())
	if e.isDown || e.isRejecting || to != e.address {
		return errors.New("refused")
	}
	e.received = append(e.received, frame.(xita.CompletedQuorum))
	return nil
}

// fixture runs a real registry actor and real discovery actors in virtual time.
type fixture struct {
	*testing.T
	world       *sim.World
	system      *supervisor.System
	evm, casper *fakeChain
	peer        *fakeEndpoint
	// crashingPaths holds the paths of the actors that panic in every turn.
	crashingPaths map[string]bool
}

type startDiscovery messages.Direction

type actorFunc func(supervisor.Message)

func (fn actorFunc) Receive(m supervisor.Message) { fn(m) }

// runWithSeeds runs test under several seeds, which order simultaneous events differently.
func runWithSeeds(t *testing.T, maxAge time.Duration, test func(*fixture)) {
	for seed := uint64(0); seed < 4 && !t.Failed(); seed++ {
		world := sim.New(seed)
		f := &fixture{
			T: t, world: world, crashingPaths: map[string]bool{}, peer: &fakeEndpoint{world: world, address: alice},
			evm: &fakeChain{
				world: world, list: messages.RelayerList{Relayers: []common.Address{alice, bob}, Threshold: 2},
			},
			casper: &fakeChain{
				world: world, list: messages.RelayerList{Relayers: []common.Address{alice, carol}, Threshold: 1},
			},
		}
		env := &role.Env{
			Policy: chains.Policy{
				Hub: "hub", Networks: []chains.Network{{Name: "hub", Domain: 1}, {Name: "spoke", Domain: 2}},
			},
			Observe: func(messages.Event) {},
		}
		newSpawner := func(ctx *supervisor.Context) supervisor.Actor {
			return actorFunc(func(m supervisor.Message) {
				direction := messages.Direction(m.(startDiscovery))
				config := discovery.Config{
					Direction: direction, Registry: registryPath, Interval: 60 * s,
					Endpoints: []discovery.Endpoint{f.peer},
				}
				ctx.Spawn(supervisor.Spec{Name: string(direction), New: func(ctx *supervisor.Context) supervisor.Actor {
					return discovery.New(ctx, env, config)
				}})
			})
		}
		process := world.StartProcess("validator")
		process.Jitter = 0
		process.BeforeTurn = func(path, _, _ string) {
			if f.crashingPaths[path] {
				panic("injected")
			}
		}
		f.system = supervisor.Start(process.Options(func(path string, value any, stack []byte) {
			if value != "injected" {
				t.Fatalf("%s: %v\n%s", path, value, stack)
			}
		}), supervisor.Spec{Name: "root", New: newSpawner, Children: []supervisor.Spec{
			{
				Name: "registry", New: registry.New(registry.Config{
					EVM: f.evm, Casper: f.casper, Interval: 60 * s, MaxAge: maxAge,
				}),
			},
		}})
		test(f)
		process.Crash()
	}
}

// runUntil runs all events up to and including deadline.
func (f *fixture) runUntil(deadline time.Duration) *fixture {
	f.world.RunFor(deadline - f.world.Now())
	return f
}

func (f *fixture) send(path string, message supervisor.Message) {
	f.system.TrySend(path, message, 4096)
	f.world.RunFor(0)
}

func (f *fixture) startDiscovery(direction messages.Direction) {
	f.send("root", startDiscovery(direction))
}

// crashActor crashes the actor at path, and prevents its restart until path is deleted from crashingPaths.
func (f *fixture) crashActor(path string) {
	f.crashingPaths[path] = true
	f.send(path, struct{}{})
}

type authorizationResult struct {
	messages.Authorization
	err error
	// at is the time of the reply, or negative before it.
	at time.Duration
}

func (f *fixture) getAuthorization(mode messages.RefreshMode) *authorizationResult {
	a := &authorizationResult{at: -1}
	supervisor.SendRequest(f.system, registryPath, messages.GetAuthorization{RefreshMode: mode},
		func(authorization messages.Authorization, err error) {
			*a = authorizationResult{authorization, err, f.world.Now()}
		})
	f.world.RunFor(0)
	return a
}

func (f *fixture) invalidateRegistry() { f.send(registryPath, messages.InvalidateRegistry{}) }

func (f *fixture) getStatus(path string) supervisor.Status {
	status, _ := f.system.Status(path)
	return status
}

// getDeadline returns the registry's next deadline, or zero.
func (f *fixture) getDeadline() time.Duration {
	if next := f.getStatus(registryPath).NextDeadline; !next.IsZero() {
		return next.Sub(sim.Epoch)
	}
	return 0
}

func (f *fixture) expectRefreshes(expected ...time.Duration) {
	f.Helper()
	if !slices.Equal(f.casper.readTimes, expected) || !slices.Equal(f.evm.readTimes, expected) {
		f.Errorf("Casper was read at %v and the EVM chain at %v, expected %v",
			f.casper.readTimes, f.evm.readTimes, expected)
	}
}

func (f *fixture) expect(condition bool, expected string, actual ...any) {
	f.Helper()
	if !condition {
		f.Errorf("at %v, expected %s: %+v", f.world.Now(), expected, actual)
	}
}
