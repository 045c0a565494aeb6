package messages

import "fmt"

// Returns marks the message that embeds it as a request whose reply is an R.
type Returns[R any] struct{}

// ReplyType exists so that the compiler can match a request with its reply type. It is never called.
func (Returns[R]) ReplyType() (reply R) { return reply }

// Done is the reply to a request that can only succeed or fail.
type Done struct{}

// formatSummary formats a summary's one line, and appends lastError if it is set.
func formatSummary(lastError, format string, args ...any) string {
	line := fmt.Sprintf(format, args...)
	if lastError != "" {
		line += "; " + lastError
	}
	return line
}
