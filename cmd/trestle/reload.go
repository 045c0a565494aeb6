package main

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/ops"
)

func (a *app) newReloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Apply changed endpoints and relayers to the running worker",
		Long: "Have the running worker read its configuration again, and apply the endpoints, their secret and CA " +
			"files, and [relayers].\n" +
			"It names every other changed key, which takes a restart. " +
			"If the worker rejects the file, nothing changes and it exits 1.",
		Example: "  trestle reload --data-dir /var/lib/trestle",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := a.requestReload(cmd)
			if err != nil {
				return err
			}
			if err := a.printResult(cmd, result, func(w io.Writer) { printReload(w, result) }); err != nil {
				return err
			}
			if result.HasFailed {
				return fmt.Errorf("not reloaded, and the previous configuration stays in effect: %s", result.Error)
			}
			return nil
		},
	}
}

// requestReload calls admin.Reload. It also finds a worker whose file is now invalid, or names another data_dir.
func (a *app) requestReload(cmd *cobra.Command) (ops.ReloadResult, error) {
	dirs := a.listFallbackDataDirs()
	cfg, loadErr := a.loadConfig()
	if loadErr == nil {
		dirs = append([]string{cfg.DataDir}, dirs...)
	}
	for _, dir := range dirs {
		if result, err := admin.Reload.Call(cmd.Context(), dir, admin.None{}); !errors.Is(err, admin.ErrNotRunning) {
			return result, err
		}
	}
	if loadErr != nil {
		return ops.ReloadResult{}, loadErr
	}
	return ops.ReloadResult{}, admin.ErrNotRunning
}

func printReload(w io.Writer, result ops.ReloadResult) {
	if result.HasFailed {
		return
	}
	fmt.Fprintln(w, "reloaded the endpoints and relayers")
	if len(result.RestartKeys) > 0 {
		fmt.Fprintf(w, "changed, but not applied until a restart: %s\n", strings.Join(result.RestartKeys, ", "))
	}
}
