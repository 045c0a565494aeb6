package config

import (
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// The limits of history.retention.
const (
	minHistoryRetention = time.Second
	maxHistoryRetention = 36500 * day
)

// HistorySection is [history].
type HistorySection struct {
	Retention string `toml:"retention,omitempty" default:"90d"`
}

// resolve returns the retention period, which is a number of days such as "90d", or a duration such as "36h".
func (s *HistorySection) resolve(l *loader) time.Duration {
	text := strings.ReplaceAll(normalize(s.Retention), " ", "")
	period, err := time.ParseDuration(text)
	if digits, isDays := strings.CutSuffix(text, "d"); isDays {
		var days uint64
		days, err = strconv.ParseUint(digits, 10, 16)
		period = time.Duration(days) * day
	}
	if err != nil || period < minHistoryRetention || period > maxHistoryRetention {
		l.locate(&s.Retention).fail(`must be a duration from 1s to 36500d, such as "90d" or "36h"`)
	}
	return period
}
