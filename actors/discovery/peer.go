package discovery

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// The limits for one endpoint. An attestation that they drop is still served over JSON-RPC.
const (
	MaxQueued   = 1024
	MaxAttempts = 6
	maxInFlight = 8
	// initialBackoff doubles with each failed attempt to send one attestation.
	initialBackoff = time.Second
)

// peer is one endpoint and its outbox. The outbox also fills while the endpoint is unauthenticated, so that no
// attestation is lost to this worker's startup or the endpoint's restart.
type peer struct {
	messages.RelayerPeer
	ctx           *supervisor.Context
	env           *role.Env
	endpoint      Endpoint
	queue         []queuedFrame
	inFlightCount int
}

type queuedFrame struct {
	frame        xita.Frame
	attemptCount int
}

// applyProof records the result (address, err) of a challenge.
//
// SECURITY: frames are sent only if authorization lists the proven address.
func (p *peer) applyProof(address common.Address, authorization messages.Authorization, err error) {
	if err == nil && !authorization.IsAuthorized(address) {
		err = fmt.Errorf("%s is not an authorized relayer", address)
	}
	if err != nil {
		if p.IsAuthenticated() || p.LastError == "" {
			p.ctx.Log().Warn("relayer endpoint is not authenticated: sending is suspended", "endpoint", p.Label,
				"error", err)
		}
		p.Address, p.LastError = common.Address{}, err.Error()
		return
	}
	if address != p.Address {
		p.ctx.Log().Info("a relayer endpoint proved its address", "endpoint", p.Label, "relayer", address)
	}
	p.Address, p.LastError = address, ""
	p.flushQueue()
}

func (p *peer) enqueue(frame xita.Frame) {
	p.queue = append(p.queue, queuedFrame{frame: frame})
	if len(p.queue)+p.inFlightCount > MaxQueued {
		p.queue = p.queue[1:]
		p.countDropped("relayer outbox full")
	}
	p.flushQueue()
}

func (p *peer) countDropped(reason string) {
	p.Dropped++
	p.env.CountShed(reason)
}

func (p *peer) flushQueue() {
	backoffKey := "pause/" + p.Label
	for p.IsAuthenticated() && len(p.queue) > 0 && p.inFlightCount < maxInFlight && !p.ctx.HasTimer(backoffKey) {
		next, relayer := p.queue[0], p.Address
		p.queue = p.queue[1:]
		p.inFlightCount++
		send := func(ctx context.Context) error { return p.endpoint.Send(ctx, relayer, next.frame) }
		p.ctx.Run(supervisor.Effect{Name: "send"}, send, func(err error) {
			p.inFlightCount--
			if err == nil {
				p.Sent++
				p.flushQueue()
				return
			}
			p.LastError = err.Error()
			p.ctx.After(backoffKey, initialBackoff<<next.attemptCount, p.flushQueue)
			next.attemptCount++
			if next.attemptCount < MaxAttempts {
				p.queue = slices.Insert(p.queue, 0, next)
				return
			}
			p.countDropped("relayer unreachable")
			p.ctx.Log().Warn("dropped an attestation after the last send attempt", "endpoint", p.Label, "error", err)
		})
	}
}
