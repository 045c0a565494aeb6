package chains

import "log/slog"

const redacted = "[redacted]"

// Secret is text that may hold a credential. It prints, logs and marshals as a placeholder.
type Secret string

// Reveal returns the plain text. Only code that sends or parses it may call this.
func (s Secret) Reveal() string { return string(s) }

func (Secret) String() string { return redacted }

// GoString redacts the %#v verb.
func (Secret) GoString() string { return redacted }

// LogValue redacts slog output.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }

// MarshalText redacts JSON and TOML output.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
