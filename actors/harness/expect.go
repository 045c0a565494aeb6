package harness

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	// awaitPollInterval is the virtual time between two evaluations of an `await`.
	awaitPollInterval = 250 * time.Millisecond
	// maxReportedMismatches limits the subjects that the error of a failed expectation lists.
	maxReportedMismatches = 8
)

// factParser takes a fact's arguments from a line, and returns the function that evaluates the fact.
type factParser func(*scenarioLine) observer

// observer evaluates a fact for each of its subjects.
type observer = func() []observation

// observation is a fact's value for one subject, such as "v1 t2".
type observation struct{ subject, value string }

// observeValidators returns an observer with one value per validator that l selects.
func observeValidators[T any](l *scenarioLine, getValue func(*validator) T) observer {
	validators := l.takeValidators()
	return func() (observations []observation) {
		for _, v := range validators {
			observations = append(observations, observation{v.name, fmt.Sprint(getValue(v))})
		}
		return observations
	}
}

// observeTransfers returns an observer with one value per transfer and validator that l selects.
func observeTransfers[T any](l *scenarioLine, getValue func(*validator, *transfer) T) observer {
	transfers, validators := l.takeTransfers(), l.takeValidators()
	return func() (observations []observation) {
		for _, t := range transfers {
			for _, v := range validators {
				observations = append(observations, observation{v.name + " " + t.name, fmt.Sprint(getValue(v, t))})
			}
		}
		return observations
	}
}

// takeFact consumes the rest of the line as a fact and its arguments.
func (l *scenarioLine) takeFact() (name string, observe observer) {
	name = l.takeWord("a fact")
	observe = findDefinition("fact", name, l.facts)(l)
	l.requireEnd()
	return name, observe
}

// storeVariable is the `remember` command. A dry run defines the variable without values.
func storeVariable(l *scenarioLine) {
	variable := l.takeWord("a name")
	_, observe := l.takeFact()
	l.variables[variable] = nil
	if !l.isDryRun {
		l.variables[variable] = observe()
	}
}

var (
	textOperators    = []string{"==", "!=", "~"}
	numericOperators = []string{"<", "<=", ">", ">="}
)

// comparison is the condition of an `expect` or `await`.
type comparison struct {
	operator string
	// operand is a literal, $NAME or $NAME+N.
	operand string
}

// takeComparison consumes a trailing "OPERATOR VALUE", or else the optional flag "not" of a boolean fact.
func (l *scenarioLine) takeComparison() comparison {
	isNegated := l.takeFlag("not")
	i := slices.IndexFunc(l.words, func(word string) bool {
		return slices.Contains(textOperators, word) || slices.Contains(numericOperators, word)
	})
	switch {
	case i < 0:
		return comparison{"==", strconv.FormatBool(!isNegated)}
	case isNegated:
		failLine(`"not" cannot be combined with the operator %s`, l.words[i])
	case i != len(l.words)-2:
		failLine("the operator %s takes 1 value, got %d", l.words[i], len(l.words)-i-1)
	}
	c := comparison{l.words[i], l.words[i+1]}
	l.words = l.words[:i]
	if reference, isVariable := strings.CutPrefix(c.operand, "$"); isVariable {
		variable, offset, hasOffset := strings.Cut(reference, "+")
		if _, isDefined := l.variables[variable]; !isDefined {
			failLine("unknown variable $%s: define it with remember", variable)
		}
		if hasOffset {
			l.parseUint64(offset)
		}
	} else if slices.Contains(numericOperators, c.operator) {
		parseOperand(c.operator, c.operand)
	}
	return c
}

// checkExpectation advances virtual time until the line's comparison holds for every subject of its fact. It fails
// after timeout.
func checkExpectation(l *scenarioLine, timeout time.Duration) {
	condition := l.takeComparison()
	factName, observe := l.takeFact()
	if l.isDryRun {
		return
	}
	for deadline := l.now() + timeout; l.err == nil; l.sim.RunFor(min(awaitPollInterval, deadline-l.now())) {
		var mismatches []string
		for _, actual := range observe() {
			expected := l.resolveOperand(condition.operand, actual.subject)
			if !isSatisfied(actual.value, condition.operator, expected) {
				mismatches = append(mismatches, fmt.Sprintf("%s: expected %s %s, actual %q",
					actual.subject, condition.operator, expected, actual.value))
			}
		}
		if mismatches == nil {
			return
		}
		if l.now() >= deadline {
			failLine("%s", formatMismatches(factName, timeout, mismatches))
		}
	}
}

func formatMismatches(factName string, timeout time.Duration, mismatches []string) string {
	prefix := fmt.Sprintf("fact %q", factName)
	if timeout > 0 {
		prefix += fmt.Sprint(" after ", timeout)
	}
	if omitted := len(mismatches) - maxReportedMismatches; omitted > 0 {
		mismatches = append(mismatches[:maxReportedMismatches], fmt.Sprintf("and %d more", omitted))
	}
	return prefix + ": " + strings.Join(mismatches, "; ")
}

// resolveOperand returns a literal operand unchanged. It replaces $NAME or $NAME+N with the value remembered for
// subject, or with the variable's only value.
func (l *scenarioLine) resolveOperand(operand, subject string) string {
	reference, isVariable := strings.CutPrefix(operand, "$")
	if !isVariable {
		return operand
	}
	variable, offset, hasOffset := strings.Cut(reference, "+")
	values := l.variables[variable]
	i := slices.IndexFunc(values, func(o observation) bool { return o.subject == subject || len(values) == 1 })
	if i < 0 {
		failLine("variable $%s has no value for %s", variable, subject)
	}
	if hasOffset {
		return strconv.FormatUint(l.parseUint64(values[i].value)+l.parseUint64(offset), 10)
	}
	return values[i].value
}

func parseOperand(operator, text string) int64 {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		failLine("the operator %s takes an integer, got %q", operator, text)
	}
	return number
}

// isSatisfied evaluates "actual operator expected". A non-numeric actual value satisfies no numeric operator.
func isSatisfied(actual, operator, expected string) bool {
	switch operator {
	case "==":
		return actual == expected
	case "!=":
		return actual != expected
	case "~":
		return strings.Contains(actual, expected)
	}
	expectedNumber := parseOperand(operator, expected)
	actualNumber, err := strconv.ParseInt(actual, 10, 64)
	switch {
	case err != nil:
		return false
	case actualNumber == expectedNumber:
		return operator == "<=" || operator == ">="
	case actualNumber < expectedNumber:
		return operator == "<" || operator == "<="
	}
	return operator == ">" || operator == ">="
}
