package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
)

// standardStream is the file name that selects stdout in backup, and stdin in restore.
const standardStream = "-"

// backupResult is the output of backup and of restore.
type backupResult struct {
	File    string `json:"file"`
	Records int    `json:"records"`
	// PreviousStore is the path to which restore --move-aside renamed the previous store.
	PreviousStore string `json:"previousStore,omitempty"`
}

func (a *app) newBackupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup {FILE | -}",
		Short: "Write the store to a new file, or to stdout",
		Long: "Write one consistent state of the store to a new file, with the worker running or stopped.\n" +
			"The file holds no key and no configuration. With -, the backup goes to stdout and the result to stderr.",
		Example: "  trestle backup --data-dir /var/lib/trestle monday.backup\n" +
			"  kubectl exec trestle-0 -- trestle backup - > monday.backup",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return a.writeBackup(cmd, args[0]) },
	}
}

func (a *app) writeBackup(cmd *cobra.Command, path string) error {
	if path == "" {
		return cli.Usagef("name a file, or - for stdout")
	} else if path == standardStream && isTerminal(cmd.OutOrStdout()) {
		return cli.Usagef("stdout is a terminal, which would alter the backup: redirect it, and do not pass -t to exec")
	}
	dir, err := a.findDataDir(cmd, a.loadConfigIfPresent)
	if err != nil {
		return err
	}
	ctx, bar, result, target := cmd.Context(), newByteProgress(cmd), backupResult{File: path}, path
	openDump := admin.NewDumpOpener(ctx, dir)
	if path == standardStream {
		result.Records, err = datadir.StreamBackup(ctx, openDump, io.MultiWriter(cmd.OutOrStdout(), bar))
		cmd.SetOut(cmd.ErrOrStderr())
		target = "stdout"
	} else {
		result.Records, err = datadir.WriteBackup(ctx, path, openDump, bar)
	}
	clearProgress(bar)
	if err != nil {
		return err
	}
	return a.printResult(cmd, result, func(w io.Writer) {
		fmt.Fprintf(w, "wrote %d records to %s\n", result.Records, target)
	})
}

func (a *app) newRestoreCommand() *cobra.Command {
	var isEmpty, shouldRenameStore bool
	cmd := &cobra.Command{
		Use:   "restore {FILE | - | --empty}",
		Short: "Build the store from a backup",
		Long: "Verify a backup, from a file or with - from stdin, and build the store from it.\n" +
			"A store that is there is never overwritten: move it aside first, or pass --move-aside.",
		Example: "  trestle restore --data-dir /var/lib/trestle monday.backup\n" +
			"  trestle restore --data-dir /var/lib/trestle --move-aside - < monday.backup\n" +
			"  trestle restore --data-dir /var/lib/trestle --empty",
		Args: func(cmd *cobra.Command, args []string) error {
			if isEmpty {
				return cobra.NoArgs(cmd, args)
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			cfg, err := a.loadConfigIfPresent()
			if err != nil {
				return err
			}
			var result backupResult
			restore := func() (err error) {
				if isEmpty {
					return datadir.RestoreEmpty(cfg.DataDir)
				}
				result.File = args[0]
				result.Records, err = restoreBackup(cmd, cfg, result.File)
				return err
			}
			if shouldRenameStore {
				result.PreviousStore, err = datadir.ReplaceStore(cfg.DataDir, restore)
			} else {
				err = restore()
			}
			if err != nil {
				return err
			}
			return a.printResult(cmd, result, func(w io.Writer) { printRestore(w, result, cfg.DataDir) })
		},
	}
	cmd.Flags().BoolVar(&isEmpty, "empty", false, "take no backup: make an empty store, and discard the signing record")
	cmd.Flags().BoolVar(&shouldRenameStore, "move-aside", false, "first rename the store that is there, and keep it")
	return cmd
}

// restoreBackup builds the store of cfg from the backup at path, which may be standardStream.
func restoreBackup(cmd *cobra.Command, cfg config.Config, path string) (recordCount int, err error) {
	source := cmd.InOrStdin()
	if path != standardStream {
		file, err := os.Open(path)
		if err != nil {
			return 0, err
		}
		defer file.Close()
		source = file
	} else if isTerminal(source) {
		return 0, cli.Usagef("stdin is a terminal: redirect it from the backup, and do not pass -t to run or attach")
	}
	// Closing stdin does not interrupt a read, so a signal closes this pipe instead.
	reader, writer := io.Pipe()
	defer reader.Close()
	defer context.AfterFunc(cmd.Context(), func() { _ = reader.Close() })() // never fails
	go func() {
		_, err := io.Copy(writer, source)
		writer.CloseWithError(err)
	}()
	bar := newByteProgress(cmd)
	recordCount, err = datadir.Restore(cfg.DataDir, cfg.Policy, io.TeeReader(reader, bar))
	clearProgress(bar)
	if err != nil {
		return 0, cmp.Or(cmd.Context().Err(), err)
	}
	return recordCount, nil
}

func printRestore(w io.Writer, result backupResult, dataDir string) {
	if storePath := datadir.StorePath(dataDir); result.File == "" {
		fmt.Fprintf(w, "made an empty store in %s: the worker will not know what it signed before\n", storePath)
	} else {
		fmt.Fprintf(w, "restored %d records to %s\n", result.Records, storePath)
	}
	if result.PreviousStore != "" {
		fmt.Fprintf(w, "the previous store is in %s\n", result.PreviousStore)
	}
}
