package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

var updateReference = flag.Bool("update", false, "rewrite docs/cli.md")

const referenceHeader = "# Command line\n\n" +
	"Generated from the program by `go test ./cmd/trestle -run Reference -update`.\n\n" +
	"Results go to stdout and logs to stderr. A failure exits 1, and a wrong call 2. `NO_COLOR` turns colour off.\n" +
	"`trestle completion bash|zsh|fish` prints a completion script. Every command takes these flags:\n"

func describeCommand(t *testing.T, page *strings.Builder, command *cobra.Command) {
	if command.HasParent() {
		if command.Example == "" && !command.HasSubCommands() {
			t.Errorf("%s has no example", command.CommandPath())
		}
		fmt.Fprintf(page, "\n## %s\n\n%s\n", command.CommandPath(), cmp.Or(command.Long, command.Short+"."))
	}
	usage := command.LocalFlags().FlagUsages()
	if command.HasParent() && command.Runnable() {
		usage = command.UseLine() + "\n" + usage
	}
	if command.Example != "" {
		usage += "\nExamples:\n" + command.Example + "\n"
	}
	if usage != "" {
		fmt.Fprintf(page, "\n```\n%s```\n", usage)
	}
	for _, child := range command.Commands() {
		describeCommand(t, page, child)
	}
}

func TestReferenceIsCurrent(t *testing.T) {
	const path = "../../docs/cli.md"
	var page strings.Builder
	page.WriteString(referenceHeader)
	describeCommand(t, &page, newRootCommand())
	if *updateReference {
		requireNoError(t, os.WriteFile(path, []byte(page.String()), 0o644))
	}
	if written, err := os.ReadFile(path); err != nil || string(written) != page.String() {
		t.Errorf("%s is out of date: run go test ./cmd/trestle -run Reference -update", path)
	}
}
