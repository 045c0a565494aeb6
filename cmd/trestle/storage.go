package main

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
)

func (a *app) newDataCommands() []*cobra.Command {
	return []*cobra.Command{a.newStorageStatusCommand(), a.newBackupCommand(), a.newRestoreCommand(),
		a.newImportCommand(), a.newExportCommand()}
}

// loadConfigIfPresent is loadConfig for the commands that need only the store, and so accept a data directory without a
// configuration.
func (a *app) loadConfigIfPresent() (config.Config, error) {
	return a.loadOrDefault(config.Load, func(dataDir string) config.Config { return config.Config{DataDir: dataDir} })
}

func (a *app) newStorageStatusCommand() *cobra.Command {
	var shouldVerify bool
	cmd := &cobra.Command{
		Use:   "storage-status",
		Short: "Count the store's entries and bytes by category",
		Long: "Count the store's entries and bytes by category, with the worker running or stopped. " +
			"Nothing is changed.",
		Example: "  trestle storage-status --data-dir /var/lib/trestle --verify",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := a.findDataDir(cmd, a.loadConfigIfPresent)
			if err != nil {
				return err
			}
			usage, err := admin.FetchUsage(cmd.Context(), dir, shouldVerify)
			if err != nil {
				return err
			}
			return a.printResult(cmd, usage, func(w io.Writer) { printStorageUsage(w, usage) })
		},
	}
	cmd.Flags().BoolVar(&shouldVerify, "verify", false, "also check every block's checksum and decode every record")
	return cmd
}

func printStorageUsage(w io.Writer, usage datadir.Usage) {
	fmt.Fprintf(w, "%s: %d entries, %.1f MiB on disk, %d MiB free\n",
		usage.BaseDir, usage.TotalFiles, float64(usage.TotalBytes)/(1<<20), usage.FreeBytes>>20)
	if usage.IsVerified {
		fmt.Fprintln(w, "verified: no damage")
	}
	fmt.Fprintln(w, "\nCATEGORY\tENTRIES\tBYTES")
	for _, name := range slices.Sorted(maps.Keys(usage.Categories)) {
		fmt.Fprintf(w, "%s\t%d\t%d\n", name, usage.Categories[name].Entries, usage.Categories[name].Bytes)
	}
}
