// Package reader is the actor that mediates access to one RPC endpoint. Every read of the endpoint passes through it,
// so callers of one priority share its health and cool-down. It has no durable state.
package reader

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/trestle/trestle/actors/internal/providers"
	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// The duration of each demotion. Every read of the head evaluates the lag again.
const (
	slowDemotionDuration         = 2 * time.Minute
	laggingDemotionDuration      = 10 * time.Minute
	contradictedDemotionDuration = time.Hour
)

type reader struct {
	ctx   *supervisor.Context
	env   *role.Env
	chain chains.Reader
	// health is kept per priority. Only the cool-down of rpc.PrioritySigning applies to other priorities.
	health [rpc.PriorityCount]rpc.Health
	// failureCauses parallels health, and describes the error that caused each cool-down.
	failureCauses [rpc.PriorityCount]string
	summary       messages.ReaderSummary

	slowUntil, laggingUntil, contradictedUntil time.Duration
}

// New starts the reader actor of endpoint, on network. chain is the endpoint's client.
func New(
	ctx *supervisor.Context, env *role.Env, network string, endpoint chains.Endpoint, chain chains.Reader,
) supervisor.Actor {
	r := &reader{ctx: ctx, env: env, chain: chain}
	r.summary = messages.ReaderSummary{Network: network, Endpoint: endpoint.Label, Provider: endpoint.Provider}
	ctx.Describe(func() supervisor.Summary {
		r.summary.Demotion = r.findDemotion()
		r.summary.LastBackgroundError = string(r.findBackgroundErrorClass())
		if reporter, ok := chain.(chains.RateReporter); ok {
			r.summary.LearnedRate = reporter.LearnedRate()
		}
		return r.summary
	})
	return r
}

func (r *reader) Receive(message supervisor.Message) {
	switch m := message.(type) {
	case providers.Read:
		r.runRead(m, r.ctx.ReplyTo(m))
	case messages.Demote:
		r.applyDemotion(m.Demotion)
	case messages.ReportLag:
		r.summary.Lag = m.Blocks
		if m.DelaysTransfers {
			r.applyDemotion(messages.DemotionLagging)
		} else {
			r.laggingUntil = 0
		}
	}
}

// runRead runs m as an effect. It fails immediately during a cool-down, or a demotion that m does not allow.
func (r *reader) runRead(m providers.Read, reply supervisor.Reply[messages.Done]) {
	if r.health[rpc.PrioritySigning].RemainingCoolDown(r.ctx.Now()) > 0 {
		reply.Fail(fmt.Errorf("endpoint %s failed: %s", r.summary.Endpoint, r.failureCauses[rpc.PrioritySigning]))
		return
	}
	if health := r.health[m.Priority]; health.RemainingCoolDown(r.ctx.Now()) > 0 {
		reply.Fail(fmt.Errorf("endpoint %s failed a recent %s read: %s",
			r.summary.Endpoint, m.Priority, r.failureCauses[m.Priority]))
		return
	}
	if !m.AllowDemoted && r.findDemotion() != "" {
		reply.Fail(providers.ErrDemoted)
		return
	}
	chain := r.chain
	work := func(ctx context.Context) error { return m.Run(rpc.WithPriority(ctx, m.Priority), chain) }
	timeout := messages.BackgroundReadTimeout
	if m.Priority == rpc.PrioritySigning {
		timeout = messages.SigningReadTimeout
	}
	r.ctx.Run(supervisor.Effect{Name: m.Name, Timeout: timeout}, work, func(err error) {
		r.recordResult(m.Priority, err)
		// Callers show the error in their status. The log has its diagnostic fields.
		role.SendResult(reply, rpc.WithSentence(err))
	})
}

// recordResult counts a read that ended with err, and updates the health of its priority.
func (r *reader) recordResult(priority rpc.Priority, err error) {
	r.summary.Reads++
	if err != nil {
		r.summary.Failures++
	}
	if priority == rpc.PrioritySigning {
		r.recordSigningHealth(err)
		return
	}
	now, health := r.ctx.Now(), &r.health[priority]
	previous := health.LastErrorClass()
	r.recordHealth(priority, err)
	if class := health.LastErrorClass(); class != previous && class != "" {
		r.ctx.Log().Warn("background reads are failing", "priority", priority.String(), "error", err)
	}
	// A fallback endpoint gets few signing reads, so any success after the cool-down counts as its recovery.
	signing := r.health[rpc.PrioritySigning]
	if err == nil && signing.LastErrorClass() != "" && signing.RemainingCoolDown(now) == 0 {
		r.recordSigningHealth(nil)
	}
}

// recordHealth updates the health and the failure cause of priority after a read that ended with err.
func (r *reader) recordHealth(priority rpc.Priority, err error) {
	health := &r.health[priority]
	previous := *health
	health.Record(r.ctx.Now(), err, r.ctx.Rand().Float64())
	failure, isRPCError := errors.AsType[*rpc.Error](err)
	switch {
	case health.LastErrorClass() == "":
		r.failureCauses[priority] = ""
	case *health == previous:
	case isRPCError:
		r.failureCauses[priority] = failure.DescribeCause()
	default:
		r.failureCauses[priority] = "the read failed"
	}
}

// findBackgroundErrorClass returns the error class of the highest background priority that is cooling down, or "".
func (r *reader) findBackgroundErrorClass() rpc.Class {
	for _, health := range r.health[rpc.PriorityBackfill:] {
		if health.RemainingCoolDown(r.ctx.Now()) > 0 {
			return health.LastErrorClass()
		}
	}
	return ""
}

func (r *reader) recordSigningHealth(err error) {
	previous, health := r.summary.LastError, &r.health[rpc.PrioritySigning]
	r.recordHealth(rpc.PrioritySigning, err)
	r.summary.FailureCause = r.failureCauses[rpc.PrioritySigning]
	r.summary.LastError, r.summary.IsQuotaExhausted = string(health.LastErrorClass()), health.IsQuotaExhausted()
	r.summary.CoolDownUntil = time.Time{}
	if remaining := health.RemainingCoolDown(r.ctx.Now()); remaining > 0 {
		r.summary.CoolDownUntil = r.ctx.WallTime().Add(remaining)
	}
	switch r.summary.LastError {
	case previous:
	case "":
		r.ctx.Log().Info("endpoint recovered")
	default:
		r.ctx.Log().Warn("endpoint is failing", "condition", r.summary.DescribeHealth(), "error", err)
	}
}

func (r *reader) applyDemotion(demotion messages.Demotion) {
	previous, now := r.findDemotion(), r.ctx.Now()
	switch demotion {
	case messages.DemotionSlow:
		r.slowUntil = now + slowDemotionDuration
	case messages.DemotionLagging:
		r.laggingUntil = now + laggingDemotionDuration
	case messages.DemotionContradicted:
		r.contradictedUntil = now + contradictedDemotionDuration
		r.env.Observe(messages.Contradicted{Network: r.summary.Network, Endpoint: r.summary.Endpoint})
	}
	if r.findDemotion() != previous {
		r.ctx.Log().Warn("endpoint is now a last resort", "provider", r.summary.Provider, "reason", demotion)
	}
}

// findDemotion returns the most severe demotion in effect, or the zero value.
func (r *reader) findDemotion() messages.Demotion {
	switch now := r.ctx.Now(); {
	case now < r.contradictedUntil:
		return messages.DemotionContradicted
	case now < r.laggingUntil:
		return messages.DemotionLagging
	case now < r.slowUntil:
		return messages.DemotionSlow
	}
	return ""
}
