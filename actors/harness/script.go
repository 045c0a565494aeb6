package harness

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// command executes one line of the scenario language. It takes its arguments from the line.
type command func(*scenarioLine)

// lineError is an invalid line or a failed expectation. It unwinds to parseLine as a panic, so that commands need not
// check the result of each argument parser.
type lineError string

func (e lineError) Error() string { return string(e) }

// failLine aborts the current line with a lineError.
func failLine(format string, args ...any) { panic(lineError(fmt.Sprintf(format, args...))) }

// validateScenario returns the first error in scenario that does not depend on the workers' behaviour: an unknown
// command, fact, fault, option or name, a malformed value, or an unmatched repeat or end. It executes the scenario in a
// separate world whose validators never start, so the commands themselves are the only definition of the grammar.
func validateScenario(scenario string) error {
	w := newWorld(Options{})
	w.isDryRun = true
	w.runScenario(scenario)
	return w.err
}

// repeatBlock is an open `repeat`.
type repeatBlock struct {
	// startIndex is the zero-based index of the `repeat` line.
	startIndex int
	// iteration counts from 1 to iterationCount.
	iteration, iterationCount int
}

// runScenario executes scenario line by line until the first error. It then checks convergence, unless it has reached
// `stop`.
func (w *world) runScenario(scenario string) {
	w.isScripted = true
	var blocks []repeatBlock
	lines := strings.Split(strings.TrimPrefix(scenario, "\ufeff"), "\n")
	for i := 0; i < len(lines) && w.err == nil; i++ {
		text, _, _ := strings.Cut(lines[i], "#")
		text = strings.Join(strings.Fields(text), " ")
		if len(blocks) > 0 {
			text = strings.ReplaceAll(text, "{i}", strconv.Itoa(blocks[len(blocks)-1].iteration))
		}
		var err error
		switch verb, arguments, _ := strings.Cut(text, " "); {
		case text == "":
		case verb == "repeat":
			err = w.parseLine(arguments, func(l *scenarioLine) {
				blocks = append(blocks, repeatBlock{i, 1, l.parseCount(l.takeWord("a count"))})
			})
		case (verb == "end" || verb == "stop") && arguments != "":
			err = lineError(verb + " takes no arguments")
		case verb == "end" && len(blocks) == 0:
			err = lineError("end has no matching repeat")
		case verb == "end":
			if inner := &blocks[len(blocks)-1]; inner.iteration < inner.iterationCount {
				inner.iteration, i = inner.iteration+1, inner.startIndex
			} else {
				blocks = blocks[:len(blocks)-1]
			}
		case verb == "stop":
			return
		default:
			err = w.executeLine(text)
		}
		if err != nil {
			w.fail(fmt.Errorf("line %d: %s: %w", i+1, text, err))
		}
	}
	if len(blocks) > 0 {
		w.fail(fmt.Errorf("line %d: repeat has no matching end", blocks[0].startIndex+1))
	}
	w.runCommand("settle")
}

// runCommand executes a line that the harness has generated. An error fails the run.
func (w *world) runCommand(format string, args ...any) {
	if w.err != nil {
		return
	}
	text := fmt.Sprintf(format, args...)
	if err := w.executeLine(text); err != nil {
		w.fail(fmt.Errorf("%s: %w", text, err))
	}
}

// executeLine logs and executes one command. It first creates the default committee if there is none.
func (w *world) executeLine(text string) error {
	if w.chains == nil && !strings.HasPrefix(text, "committee") {
		w.runCommand("committee")
	}
	w.sim.Trace("harness", "command", text)
	w.appendLogEntry(logEntry{w.now(), text, true})
	return w.parseLine(text, func(l *scenarioLine) {
		findDefinition("command", l.takeWord("a command"), w.commands)(l)
	})
}

// parseLine passes the words of text to consume. It returns consume's lineError, or one for a word that is left over.
func (w *world) parseLine(text string, consume func(*scenarioLine)) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case lineError:
			err = value
		default:
			panic(value)
		}
	}()
	l := &scenarioLine{w, strings.Fields(text)}
	consume(l)
	l.requireEnd()
	return nil
}

// findDefinition returns definitions[name]. kind names the table in the error.
func findDefinition[T any](kind, name string, definitions map[string]T) T {
	definition, found := definitions[name]
	if !found {
		known := strings.Join(slices.Sorted(maps.Keys(definitions)), ", ")
		failLine("unknown %s %q: expected one of %s", kind, name, known)
	}
	return definition
}

// newControlFeature defines the commands that control a scenario.
func newControlFeature(*world) feature {
	return feature{commands: map[string]command{
		"committee": createCommittee,
		"run":       func(l *scenarioLine) { l.runFor(l.parseDuration(l.takeWord("a duration"))) },
		"settle":    func(l *scenarioLine) { l.checkConvergence() },
		"expect":    func(l *scenarioLine) { checkExpectation(l, 0) },
		"await":     func(l *scenarioLine) { checkExpectation(l, l.parseDuration(l.takeWord("a duration"))) },
		"remember":  storeVariable,
	}}
}

// forEachValidator returns a command that applies action to each validator that the line selects.
func forEachValidator(action func(*validator)) command {
	return func(l *scenarioLine) {
		for _, v := range l.takeValidators() {
			action(v)
		}
	}
}
