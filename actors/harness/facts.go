package harness

import (
	"fmt"

	"github.com/trestle/trestle/messages"
)

// newChainFacts returns the facts that are read from the chains and the ledgers. They are defined for a stopped
// validator too.
func newChainFacts() map[string]factParser {
	newChainFact := func(getValue func(*chain) uint64) factParser {
		return func(l *scenarioLine) observer {
			c := l.takeChain()
			return func() []observation { return []observation{{c.Name, fmt.Sprint(getValue(c))}} }
		}
	}
	newSourceFact := func(getValue func(*sourceEntry) any) factParser {
		return func(l *scenarioLine) observer {
			c := l.takeChain()
			return observeValidators(l, func(v *validator) any { return getValue(v.ledger.sources[c]) })
		}
	}
	return map[string]factParser{
		"head":  newChainFact((*chain).head),
		"final": newChainFact((*chain).finalHeight),

		"voted": func(l *scenarioLine) observer { return observeTransfers(l, l.parseVotePredicate()) },
		"votes": parseVotesFact,
		"attested": func(l *scenarioLine) observer {
			setID := l.parseUint64(l.takeOption("set", "0"))
			return observeTransfers(l, func(v *validator, t *transfer) bool {
				_, isArchived := v.ledger.archive[archiveKey{t.id, setID}]
				return isArchived || setID == 0 && v.hasDeliverableAttestation(t)
			})
		},
		"open": func(l *scenarioLine) observer {
			return observeTransfers(l, func(v *validator, t *transfer) bool { return v.ledger.openTransfers[t.id] })
		},
		"watched": func(l *scenarioLine) observer {
			return observeTransfers(l, func(v *validator, t *transfer) bool { return v.ledger.watched[t.id] })
		},
		"journaled": func(l *scenarioLine) observer {
			return observeTransfers(l, func(v *validator, t *transfer) bool {
				_, found := v.ledger.journaledTransfers[journalKey{t.route.Key, t.id}]
				return found
			})
		},

		"cursor": newCursorFact(func(_ *chain, cursor uint64) uint64 { return cursor }),
		"lag":    newCursorFact(func(c *chain, cursor uint64) uint64 { return c.finalHeight() - cursor }),
		"gap":    newSourceFact(func(s *sourceEntry) any { return s.Gaps(activationBlock).Size() }),
		"missing": newSourceFact(func(s *sourceEntry) any {
			count, _ := s.MissingDispatches(activationBlock)
			return count
		}),
		"halted": newSourceFact(func(s *sourceEntry) any { return s.Halt != nil }),
		"routes": newRouteFact(func(entry *routeEntry) int {
			if entry.AnnouncedBlock != 0 {
				return 0
			}
			return 1
		}),
		"journal": newRouteFact(func(entry *routeEntry) int { return entry.retryCount }),
	}
}

// parseVotePredicate returns a predicate for a durable vote: under set=N, or else under the destination's current set
// and ISM.
func (l *scenarioLine) parseVotePredicate() func(*validator, *transfer) bool {
	setID := l.parseUint64(l.takeOption("set", "0"))
	return func(v *validator, t *transfer) bool {
		key := newVoteKey(t.buildCurrentPayload())
		if _, found := v.ledger.votes[key]; setID == 0 {
			return found
		}
		for _, key.ism = range t.route.destination.isms.allValues {
			key.setID = setID
			if _, found := v.ledger.votes[key]; found {
				return true
			}
		}
		return false
	}
}

func parseVotesFact(l *scenarioLine) observer {
	hasVoted, transfers := l.parseVotePredicate(), l.takeTransfers()
	return func() (observations []observation) {
		for _, t := range transfers {
			voteCount := 0
			for _, v := range l.validators {
				if hasVoted(v, t) {
					voteCount++
				}
			}
			observations = append(observations, observation{t.name, fmt.Sprint(voteCount)})
		}
		return observations
	}
}

func newCursorFact(getValue func(c *chain, cursor uint64) uint64) factParser {
	return func(l *scenarioLine) observer {
		c, r := l.takeScope()
		return observeValidators(l, func(v *validator) uint64 {
			if r != nil {
				return getValue(c, v.ledger.getRouteCursor(r))
			}
			return getValue(c, v.ledger.sources[c].Cursor.Number)
		})
	}
}

// newRouteFact returns a fact that sums getValue over one stored route, or over all stored routes of a network.
func newRouteFact(getValue func(*routeEntry) int) factParser {
	return func(l *scenarioLine) observer {
		c, r := l.takeScope()
		return observeValidators(l, func(v *validator) (sum int) {
			for key, entry := range v.ledger.routes {
				if key.Source == c.Domain && (r == nil || r.Key == key) {
					sum += getValue(entry)
				}
			}
			return sum
		})
	}
}

func (r *route) paths() messages.RoutePaths { return messages.PathsOf(r.source.Name, r.Key) }
