package harness

import (
	"slices"
	"strconv"
	"strings"
	"time"
)

// maxCount bounds every count in a scenario.
const maxCount = 100_000

// scenarioLine holds the unconsumed words of a scenario line. Options and flags may occur at any position. Its take and
// parse methods call failLine on invalid input.
type scenarioLine struct {
	*world
	words []string
}

// requireEnd fails if a word has not been consumed.
func (l *scenarioLine) requireEnd() {
	if len(l.words) == 0 {
		return
	}
	if name, _, isOption := strings.Cut(l.words[0], "="); isOption {
		failLine("unknown or repeated option %q", name)
	}
	failLine("unexpected argument %q", l.words[0])
}

// takeMatching removes and returns the first word that matches.
func (l *scenarioLine) takeMatching(matches func(string) bool) (string, bool) {
	i := slices.IndexFunc(l.words, matches)
	if i < 0 {
		return "", false
	}
	word := l.words[i]
	l.words = slices.Delete(l.words, i, i+1)
	return word, true
}

func (l *scenarioLine) takeOptionalWord() (string, bool) {
	return l.takeMatching(func(word string) bool { return !strings.Contains(word, "=") })
}

// takeWord returns the next positional argument. description names it in the error.
func (l *scenarioLine) takeWord(description string) string {
	word, found := l.takeOptionalWord()
	if !found {
		failLine("missing argument: %s", description)
	}
	return word
}

func (l *scenarioLine) takeFlag(name string) bool {
	_, found := l.takeMatching(func(word string) bool { return word == name })
	return found
}

// takeOption returns the value of name=value, or defaultValue.
func (l *scenarioLine) takeOption(name, defaultValue string) string {
	if word, found := l.takeMatching(func(word string) bool { return strings.HasPrefix(word, name+"=") }); found {
		return word[len(name)+1:]
	}
	return defaultValue
}

// takeValidators returns the validators of the on= option: by default, all.
func (l *scenarioLine) takeValidators() []*validator {
	return l.findValidators(l.takeOption("on", "all"))
}

func (l *scenarioLine) takeChain() *chain          { return l.findChain(l.takeWord("a network")) }
func (l *scenarioLine) takeRoute() *route          { return l.findRoutes(l.takeWord("a route"))[0] }
func (l *scenarioLine) takeTransfers() []*transfer { return l.findTransfers(l.takeWord("a transfer")) }

// takeScope returns a network and nil, or a route's source and the route.
func (l *scenarioLine) takeScope() (*chain, *route) {
	name := l.takeWord("a network or a route")
	if _, isNetwork := l.policy.Network(name); isNetwork {
		return l.findChain(name), nil
	}
	r := l.findRoutes(name)[0]
	return r.source, r
}

func (*scenarioLine) parseInt(text string, minValue, maxValue int) int {
	n, err := strconv.Atoi(text)
	if err != nil || n < minValue || n > maxValue {
		failLine("invalid number %q: expected %d to %d", text, minValue, maxValue)
	}
	return n
}

func (l *scenarioLine) parseCount(text string) int     { return l.parseInt(text, 1, maxCount) }
func (l *scenarioLine) parseUint64(text string) uint64 { return uint64(l.parseInt(text, 0, 1<<30)) }
func (l *scenarioLine) parsePercent(text string) percent {
	return percent(l.parseInt(strings.TrimSuffix(text, "%"), 0, 100))
}

// parseDuration accepts a Go duration, or a number of days such as 8d.
func (l *scenarioLine) parseDuration(text string) time.Duration {
	if days, isInDays := strings.CutSuffix(text, "d"); isInDays {
		return time.Duration(l.parseInt(days, 0, 3650)) * 24 * time.Hour
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 {
		failLine("invalid duration %q: expected a value such as 90s, 5m or 8d", text)
	}
	return duration
}

func (l *scenarioLine) parseBoundedDuration(text string, maxDuration time.Duration) time.Duration {
	duration := l.parseDuration(text)
	if duration > maxDuration {
		failLine("invalid duration %q: expected at most %s", text, maxDuration)
	}
	return duration
}

func parseChoice(text string, choices ...string) string {
	if !slices.Contains(choices, text) {
		failLine("invalid value %q: expected one of %s", text, strings.Join(choices, ", "))
	}
	return text
}

// findByName returns the items that the comma-separated list names. A name also matches its group (t matches t.1, t.2
// and so on), and "all" matches every item. kind names the item type in the error.
func findByName[T any](list, kind string, items []T, getName func(T) string) (found []T) {
	for name := range strings.SplitSeq(list, ",") {
		previousCount := len(found)
		for _, item := range items {
			if itemName := getName(item); name == "all" || itemName == name || strings.HasPrefix(itemName, name+".") {
				found = append(found, item)
			}
		}
		if len(found) == previousCount {
			failLine("unknown %s %q", kind, name)
		}
	}
	return found
}

func (w *world) findValidators(list string) []*validator {
	return findByName(list, "validator", w.validators, func(v *validator) string { return v.name })
}

func (w *world) findChain(name string) *chain {
	return findByName(name, "network", w.chains, func(c *chain) string { return c.Name })[0]
}

func (w *world) findRoutes(list string) []*route {
	return findByName(list, "route", w.routes, func(r *route) string { return r.name })
}

func (w *world) findTransfers(list string) []*transfer {
	return findByName(list, "transfer", w.transfers, func(t *transfer) string { return t.name })
}
