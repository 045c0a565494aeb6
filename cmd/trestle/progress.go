package main

import (
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"
)

// Errors from drawing progress are discarded in this file: they must not fail the operation that is in progress.

func isTerminal[Stream any](stream Stream) bool {
	file, isFile := any(stream).(*os.File)
	return isFile && term.IsTerminal(int(file.Fd()))
}

// startSpinner shows a spinner on stderr, if that is a terminal, until stop is called.
func startSpinner(description string) (stop func()) {
	if !isTerminal(os.Stderr) {
		return func() {}
	}
	spinner := progressbar.NewOptions(-1,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription(description),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	return func() { _ = spinner.Finish() }
}

// newProgressBar returns a bar that draws on stderr, if that is a terminal. A total of -1 means unknown.
func newProgressBar(cmd *cobra.Command, total int64, options ...progressbar.Option) *progressbar.ProgressBar {
	out := io.Discard
	if isTerminal(cmd.ErrOrStderr()) {
		out = cmd.ErrOrStderr()
	}
	return progressbar.NewOptions64(total, append(options,
		progressbar.OptionSetWriter(out), progressbar.OptionSetDescription(cmd.Name()), progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish(),
		progressbar.OptionSetSpinnerChangeInterval(0),
	)...)
}

// newByteProgress returns a bar that counts the bytes written to it.
func newByteProgress(cmd *cobra.Command) *progressbar.ProgressBar {
	return newProgressBar(cmd, -1, progressbar.OptionShowBytes(true))
}

// newRecordProgress returns a progress callback that creates its bar at the first call, when the total is known.
func newRecordProgress(cmd *cobra.Command) (progress func(done, total int), clearBar func()) {
	var bar *progressbar.ProgressBar
	progress = func(done, total int) {
		if bar == nil {
			bar = newProgressBar(cmd, int64(total))
		}
		_ = bar.Set(done)
	}
	return progress, func() { clearProgress(bar) }
}

// clearProgress erases bar, which may be nil.
func clearProgress(bar *progressbar.ProgressBar) {
	if bar != nil {
		_ = bar.Clear()
	}
}
