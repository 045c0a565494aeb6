package main

import (
	"bytes"
	"context"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/trestle/trestle/internal/cli"
)

func executeCommand(ctx context.Context, stdout, stderr io.Writer, args ...string) (exitCode int) {
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	return cli.Execute(ctx, root)
}

// isMissingPhrase reports whether text lacks any of phrases, ignoring differences in white space.
func isMissingPhrase(text string, phrases ...string) bool {
	collapseSpaces := func(s string) string { return strings.Join(strings.Fields(s), " ") }
	return slices.ContainsFunc(phrases, func(phrase string) bool {
		return !strings.Contains(collapseSpaces(text), collapseSpaces(phrase))
	})
}

// runCommand runs args, requires exitCode and phrases on stdout or stderr, and returns stdout.
func runCommand(t *testing.T, exitCode int, args []string, phrases ...string) []byte {
	t.Helper()
	var stdout, stderr bytes.Buffer
	actual := executeCommand(t.Context(), &stdout, &stderr, args...)
	if output := stdout.String() + stderr.String(); actual != exitCode || isMissingPhrase(output, phrases...) {
		t.Fatalf("%q exited %d, expected %d and %q:\n%s", args, actual, exitCode, phrases, output)
	}
	return stdout.Bytes()
}

func requireNoError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
