package cli

import (
	"fmt"
	"os"

	"golang.org/x/term"
)

// Style is an ANSI text attribute.
type Style int

// The styles in use.
const (
	Bold   Style = 1
	Dim    Style = 2
	Red    Style = 31
	Green  Style = 32
	Yellow Style = 33
)

// Apply returns text with the escape codes of s, or unchanged if stdout is not a terminal or NO_COLOR is set.
func (s Style) Apply(text string) string {
	if os.Getenv("NO_COLOR") != "" || !term.IsTerminal(int(os.Stdout.Fd())) {
		return text
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", s, text)
}
