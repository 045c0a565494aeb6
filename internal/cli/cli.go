// Package cli holds what Trestle's two programs share: exit codes, signals, number flags, colours and the version.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"
)

// UsageError is an error in the arguments or flags, as opposed to a failure of the command.
type UsageError struct{ error }

// Usagef returns a UsageError, formatted as by fmt.Errorf.
func Usagef(format string, args ...any) error { return UsageError{fmt.Errorf(format, args...)} }

// Main runs root, cancels its context on SIGINT or SIGTERM, and exits with the code that Execute returns.
func Main(root *cobra.Command) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// Restore the default handlers after the first signal, so that a second one terminates the process.
	context.AfterFunc(ctx, stop)
	os.Exit(Execute(ctx, root))
}

// Execute runs root and returns the exit code: 0, 1 for a failure or 2 for a usage error. It prints an error as one
// line on stderr.
func Execute(ctx context.Context, root *cobra.Command) int {
	root.SilenceErrors, root.SilenceUsage, root.Version = true, true, Version()
	hasStarted := false
	instrumentCommands(root, &hasStarted)
	command, err := root.ExecuteContextC(ctx)
	switch {
	case err == nil:
		return 0
	case !hasStarted || errors.As(err, new(UsageError)):
		root.PrintErrf("%s: %s (see `%s --help`)\n", root.Name(), formatOneLine(err), command.CommandPath())
		return 2
	}
	root.PrintErrf("%s: %s\n", root.Name(), formatOneLine(err))
	return 1
}

// instrumentCommands makes command and its descendants set hasStarted when they run, which distinguishes cobra's usage
// errors from their failures. It also rewords the errors for an argument count and an unknown command.
func instrumentCommands(command *cobra.Command, hasStarted *bool) {
	if run := command.RunE; run != nil {
		command.RunE = func(c *cobra.Command, args []string) error {
			*hasStarted = true
			return run(c, args)
		}
		if checkArgs := command.Args; checkArgs != nil && command.ValidArgs == nil {
			command.Args = func(c *cobra.Command, args []string) error {
				if checkArgs(c, args) != nil {
					return fmt.Errorf("wrong number of arguments (%d): use %s", len(args), c.UseLine())
				}
				return nil
			}
		}
	} else if command.HasSubCommands() {
		command.Args = cobra.ArbitraryArgs
		command.RunE = func(c *cobra.Command, args []string) error {
			if len(args) == 0 {
				return c.Help()
			}
			c.SuggestionsMinimumDistance = 2
			if suggestions := c.SuggestionsFor(args[0]); len(suggestions) > 0 {
				return Usagef("unknown command %q: did you mean %q?", args[0], suggestions[0])
			}
			return Usagef("unknown command %q", args[0])
		}
	}
	for _, child := range command.Commands() {
		instrumentCommands(child, hasStarted)
	}
}

// IgnoreIfCanceled returns nil if ctx is canceled, and err otherwise. A server that was signalled to stop has not
// failed.
func IgnoreIfCanceled(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// CheckPaths rejects a path that starts with ~. Shells do not expand --dir=~/x, which would create a directory named ~.
func CheckPaths(paths ...string) error {
	for _, path := range paths {
		if path == "~" || strings.HasPrefix(path, "~/") {
			return Usagef("the shell did not expand the ~ of %s: write $HOME instead", path)
		}
	}
	return nil
}

func formatOneLine(err error) string {
	return strings.Join(strings.FieldsFunc(err.Error(), unicode.IsControl), "; ")
}

// commit is set by the Makefile, for builds in which Go embeds no VCS revision.
var commit string

// Version returns the commit that the program was built from.
func Version() string {
	if commit != "" {
		return commit
	}
	info, _ := debug.ReadBuildInfo() // always present in a module build
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			return setting.Value
		}
	}
	return info.Main.Version
}
