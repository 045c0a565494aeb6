// Package health is the actor that writes the two files which monitors read: the heartbeat and the indexer's status.
package health

import (
	"context"
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// summaryTimeout is how long the source actors have to reply before their last known summary is written instead.
const summaryTimeout = 100 * time.Millisecond

// Files writes the files that external monitors read.
type Files interface {
	WriteHeartbeat(now time.Time) error
	WriteStatus(status messages.IndexerStatus) error
}

type health struct {
	ctx              *supervisor.Context
	env              *role.Env
	files            Files
	getReaderSummary ReaderSummaries
	sources          []messages.SourceSummary
	// inFlight holds the paths of the sources that have not replied, and the names of the unfinished writes.
	inFlight map[string]bool
	summary  messages.HealthSummary
}

// New starts the health actor.
func New(ctx *supervisor.Context, env *role.Env, files Files, getReaderSummary ReaderSummaries) supervisor.Actor {
	h := &health{ctx: ctx, env: env, files: files, getReaderSummary: getReaderSummary, inFlight: map[string]bool{}}
	h.sources = make([]messages.SourceSummary, len(env.Policy.Networks))
	ctx.Describe(func() supervisor.Summary { return h.summary })
	ctx.Every("heartbeat", env.Intervals.Local, h.writeHeartbeat)
	ctx.Every("survey", env.Intervals.Health, h.collectStatus)
	h.writeHeartbeat()
	h.collectStatus()
	return h
}

func (*health) Receive(supervisor.Message) {}

func (h *health) writeHeartbeat() {
	now, files := h.ctx.WallTime(), h.files
	h.summary.Heartbeat = now
	h.startWrite("write heartbeat", func() error { return files.WriteHeartbeat(now) })
}

func (h *health) collectStatus() {
	for i, network := range h.env.Policy.Networks {
		path := messages.SourcePath(network.Name)
		if h.inFlight[path] {
			continue
		}
		h.inFlight[path] = true
		h.ctx.Ask(path, messages.GetSourceSummary{}, func(summary messages.SourceSummary, err error) {
			delete(h.inFlight, path)
			if err == nil {
				h.sources[i] = summary
			}
		})
	}
	h.ctx.After("report", summaryTimeout, func() {
		env, files, sources, now := h.env, h.files, slices.Clone(h.sources), h.ctx.WallTime()
		getReaderSummary := h.getReaderSummary
		h.startWrite("write status", func() error {
			status := ComputeStatus(env.Policy, env.Intervals, sources, now, now)
			status.State, status.RPCProviders = "", ListProviders(env.Policy, getReaderSummary, now)
			return files.WriteStatus(status)
		})
	})
}

// startWrite runs write as the effect name, unless the previous one is still in flight.
func (h *health) startWrite(name string, write func() error) {
	if h.inFlight[name] {
		return
	}
	h.inFlight[name] = true
	h.ctx.Run(supervisor.Effect{Name: name}, func(context.Context) error { return write() }, func(err error) {
		delete(h.inFlight, name)
		h.summary.LastError = ""
		if err != nil {
			h.summary.LastError = err.Error()
		}
	})
}
