package cli

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common/math"
)

type integer interface{ int | uint32 | uint64 }

// NumberFlag parses an integer as a block explorer or a node prints it: 31000500, 31,000,500 or 0x1d907b4. pflag's own
// integer flags would parse 010 as octal.
type NumberFlag[T integer] struct{ target *T }

// Number returns a flag that stores into target, whose current value is the default.
func Number[T integer](target *T) NumberFlag[T] { return NumberFlag[T]{target} }

var groupedDigitsPattern = regexp.MustCompile(`^\d{1,3}(,\d{3})+$`)

// Set implements pflag.Value, as do String and Type.
func (n NumberFlag[T]) Set(text string) error {
	if groupedDigitsPattern.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	number, ok := math.ParseUint64(text)
	if !ok || text == "" {
		return errors.New("expected a non-negative integer")
	}
	if T(number) < 0 || uint64(T(number)) != number {
		return errors.New("the number is too large")
	}
	*n.target = T(number)
	return nil
}

func (n NumberFlag[T]) String() string { return fmt.Sprint(*n.target) }

// Type returns the value's placeholder in the help text, unless the flag's usage string defines one.
func (NumberFlag[T]) Type() string { return "N" }
