package history

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"strconv"
	"strings"
	"time"
)

// maxQuotedBytes is the maximum length of a rejected value in an error message.
const maxQuotedBytes = 100

// InputError reports a filter, cursor or limit that is not valid. Its text is safe to show to whoever sent the value.
type InputError struct {
	// Field is the JSON name of the parameter.
	Field   string `json:"field"`
	Value   string `json:"value"`
	Problem string `json:"problem"`
}

func (e *InputError) Error() string {
	value := e.Value
	if len(value) > maxQuotedBytes {
		value = value[:maxQuotedBytes] + "…"
	}
	return fmt.Sprintf("invalid %s %q: %s", e.Field, value, e.Problem)
}

func resolveLimit(limit int) (int, error) {
	switch {
	case limit < 0 || limit > MaxLimit:
		return 0, &InputError{"limit", strconv.Itoa(limit), fmt.Sprintf("expected 1 to %d", MaxLimit)}
	case limit == 0:
		return DefaultLimit, nil
	}
	return limit, nil
}

// cursorKind is the list that a cursor belongs to.
type cursorKind byte

const (
	cursorOldestFirst cursorKind = iota + 1
	cursorNewestFirst
	cursorAttestations
	cursorSignatures
)

// encodeCursor returns the opaque text of position. Its checksum turns a mistyped cursor into an error, rather than
// into a valid but different position.
func encodeCursor(kind cursorKind, position []byte) string {
	data := append([]byte{byte(kind)}, position...)
	return base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)))
}

// decodeCursor fills position from cursor, which must be of kind.
func decodeCursor(cursor string, kind cursorKind, position []byte) error {
	data, err := base64.RawURLEncoding.DecodeString(cursor)
	if err == nil && len(data) > len(position) {
		copy(position, data[1:])
		if encodeCursor(kind, position) == cursor {
			return nil
		}
	}
	return &InputError{"cursor", cursor, "expected a cursor that this list returned, in the same order"}
}

// ParseDuration parses text, the value of field: a Go duration such as "90m", or whole days such as "7d".
func ParseDuration(field, text string) (time.Duration, error) {
	duration, err := time.ParseDuration(text)
	if digits, isDays := strings.CutSuffix(text, "d"); isDays {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		duration = time.Duration(days) * 24 * time.Hour
	}
	if err != nil || duration < 0 {
		return 0, &InputError{field, text, "expected a duration such as 10m, 2h or 7d"}
	}
	return duration, nil
}

// ParseTime parses text, the value of field: an RFC 3339 time, a date or a date and time in UTC, or a duration before
// now.
func ParseTime(field, text string, now time.Time) (time.Time, error) {
	for _, layout := range []string{
		time.RFC3339, time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02T15:04:05", "2006-01-02T15:04",
	} {
		if parsed, err := time.Parse(layout, text); err == nil {
			return parsed, nil
		}
	}
	age, err := ParseDuration(field, text)
	if err != nil {
		return time.Time{}, &InputError{field, text,
			"expected a time such as 2027-01-05 or 2027-01-05T14:30:00Z, or an age such as 2h or 7d"}
	}
	return now.Add(-age), nil
}
