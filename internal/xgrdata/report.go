package xgrdata

import (
	"errors"
	"fmt"
)

// MaxProblems is the maximum length of Report.Problems. The counts include every file.
const MaxProblems = 1000

// Report is the result of an import.
type Report struct {
	Routes       FileCounts `json:"routes"`
	Votes        FileCounts `json:"votes"`
	Retries      FileCounts `json:"retries"`
	Attestations FileCounts `json:"attestations"`
	Problems     []Problem  `json:"problems"`
	// ScanFrom holds, for each network, the first block that the worker has yet to scan for some route.
	ScanFrom map[string]uint64 `json:"scanFrom"`
	// IsNodeRunning is true if the XGR node's own worker is running, and so may be signing.
	IsNodeRunning bool `json:"nodeRunning"`
}

// FileCounts counts the files of one kind.
type FileCounts struct {
	Imported int `json:"imported"`
	// Present files hold records that the store already has.
	Present int `json:"present"`
	// Skipped files are damaged, or are not for this validator and policy.
	Skipped int `json:"skipped"`
	// Deferred files could not be read or verified now. A later import retries them.
	Deferred int `json:"deferred"`
}

// Problem is a file that was skipped or deferred.
type Problem struct {
	File       string `json:"file"`
	Reason     string `json:"reason"`
	IsDeferred bool   `json:"deferred"`
}

// Total returns the sum of the counts of all record kinds.
func (r Report) Total() (total FileCounts) {
	for _, counts := range []FileCounts{r.Routes, r.Votes, r.Retries, r.Attestations} {
		total.Imported += counts.Imported
		total.Present += counts.Present
		total.Skipped += counts.Skipped
		total.Deferred += counts.Deferred
	}
	return total
}

// The outcomes of a file that is not imported. Any other error comes from the store, and aborts the import.
type (
	invalidFileError struct{ error }
	retryableError   struct{ error }
)

var (
	errAlreadyStored = errors.New("the record is already in the store")
	errDuplicateFile = errors.New("the file is a copy of another")
)

func newInvalidFileError(format string, args ...any) error {
	return invalidFileError{fmt.Errorf(format, args...)}
}

// recordOutcome counts the outcome of the file name in counts. It returns outcome if that is an error of the store.
func (r *Report) recordOutcome(counts *FileCounts, name string, outcome error) error {
	isDeferred := errors.As(outcome, new(retryableError))
	switch {
	case outcome == nil:
		counts.Imported++
		return nil
	case errors.Is(outcome, errAlreadyStored):
		counts.Present++
		return nil
	case errors.Is(outcome, errDuplicateFile):
		return nil
	case isDeferred:
		counts.Deferred++
	case errors.As(outcome, new(invalidFileError)):
		counts.Skipped++
	default:
		return outcome
	}
	if len(r.Problems) < MaxProblems {
		r.Problems = append(r.Problems, Problem{name, outcome.Error(), isDeferred})
	}
	return nil
}
