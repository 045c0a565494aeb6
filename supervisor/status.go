package supervisor

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
)

// State is an actor's life cycle state.
type State uint8

const (
	// StateRunning handles messages.
	StateRunning State = iota + 1
	// StateBackingOff has crashed, and waits for its restart.
	StateBackingOff
	// StateStopping accepts no more messages.
	StateStopping
)

// stateNames is indexed by State. The zero State, that of an actor which does not exist, has an empty name.
var stateNames = []string{StateRunning: "running", StateBackingOff: "backing-off", StateStopping: "stopping"}

func (s State) String() string { return stateNames[s] }

// MarshalText encodes the state as its name.
func (s State) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (s *State) UnmarshalText(text []byte) error {
	index := slices.Index(stateNames, string(text))
	if index < 0 {
		return fmt.Errorf("unknown actor state %q", text)
	}
	*s = State(index)
	return nil
}

// Status is an actor's state as the runtime observes it. Reading it needs no turn of the actor.
type Status struct {
	Path               string        `json:"path"`
	Kind               string        `json:"kind"`
	State              State         `json:"state"`
	Mailbox            int           `json:"mailbox"`
	MailboxPeak        int           `json:"mailboxPeak"`
	Processed          uint64        `json:"processed"`
	Dropped            uint64        `json:"dropped"`
	CurrentHandlerTime time.Duration `json:"handlingNanos"`
	TotalHandlerTime   time.Duration `json:"handledNanos"`
	Restarts           uint64        `json:"restarts"`
	LastReason         string        `json:"lastReason,omitempty"`
	NextDeadline       time.Time     `json:"nextDeadline,omitzero"`
	Effects            int           `json:"effects"`
	OldestEffect       time.Duration `json:"oldestEffectNanos"`
	Summary            Summary       `json:"summary,omitempty"`
}

func (node *actorNode) buildStatus(now time.Duration, wall time.Time) Status {
	node.mu.Lock()
	defer node.mu.Unlock()
	status := Status{
		Path: node.path, Kind: node.spec.Kind, State: StateRunning,
		Mailbox: len(node.envelopes), MailboxPeak: node.peakLength,
		Processed: node.processedCount, TotalHandlerTime: node.totalHandlingTime,
		Restarts: node.restartCount, LastReason: node.reason,
		Effects: len(node.effectStartTimes),
		Dropped: node.droppedCount.Load(), Summary: node.summary,
	}
	if node.isStopping {
		status.State = StateStopping
	} else if node.isBackingOff {
		status.State = StateBackingOff
	}
	if node.isHandling {
		status.CurrentHandlerTime = max(now-node.handlingSince, 0)
	}
	for _, t := range node.timers {
		if due := wall.Add(t.due - now); status.NextDeadline.IsZero() || due.Before(status.NextDeadline) {
			status.NextDeadline = due
		}
	}
	if len(node.effectStartTimes) > 0 {
		status.OldestEffect = max(now-node.effectStartTimes[0], 0)
	}
	return status
}

// Status returns the status of the actor at path, if it exists.
func (s *System) Status(path string) (Status, bool) {
	if node := s.findNode(path); node != nil {
		return node.buildStatus(s.platform.Now(), s.platform.WallTime()), true
	}
	return Status{}, false
}

// Statuses yields, in path order, the status of each actor whose path contains text. It waits for no actor, and holds
// no lock while yielding.
func (s *System) Statuses(text string) iter.Seq[Status] {
	return func(yield func(Status) bool) {
		now, wall := s.platform.Now(), s.platform.WallTime()
		for _, node := range s.listNodes() {
			if PathContains(node.path, text) && !yield(node.buildStatus(now, wall)) {
				return
			}
		}
	}
}

// PathContains reports whether path contains text, either as given or in lower case.
func PathContains(path, text string) bool {
	return strings.Contains(path, text) || strings.Contains(path, strings.ToLower(text))
}

// Snapshot collects Statuses.
func (s *System) Snapshot(text string) []Status { return slices.Collect(s.Statuses(text)) }
