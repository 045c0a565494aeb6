package main

import (
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/admin"
	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/keys"
)

// app holds the global flags.
type app struct {
	configFile string
	dataDir    string
	json       bool
	// csv is --csv, which only some commands have.
	csv bool
}

// getConfigPath returns the configuration file that --config or --data-dir selects. If neither is given, it first sets
// a.dataDir from TRESTLE_DATA_DIR.
func (a *app) getConfigPath() (string, error) {
	if a.configFile == "" && a.dataDir == "" {
		a.dataDir = os.Getenv("TRESTLE_DATA_DIR")
	}
	if err := cli.CheckPaths(a.configFile, a.dataDir); err != nil {
		return "", err
	}
	switch {
	case a.configFile != "" && a.dataDir != "":
		return "", cli.Usagef("specify --config or --data-dir, not both")
	case a.configFile != "":
		if info, err := os.Stat(a.configFile); err == nil && info.IsDir() || strings.HasSuffix(a.configFile, "/") {
			return "", cli.Usagef("--config takes a file: pass the directory %s as --data-dir", a.configFile)
		}
		return a.configFile, nil
	case a.dataDir != "":
		if info, err := os.Stat(a.dataDir); err == nil && !info.IsDir() {
			return "", cli.Usagef("--data-dir takes a directory: pass the file %s as --config", a.dataDir)
		}
		return filepath.Join(a.dataDir, config.FileName), nil
	}
	return "", cli.Usagef("specify --config FILE or --data-dir DIR, or set TRESTLE_DATA_DIR")
}

func (a *app) loadConfig() (config.Config, error) {
	path, err := a.getConfigPath()
	if err != nil {
		return config.Config{}, err
	}
	return config.Load(path)
}

// loadOrDefault calls load on the configuration file. If --data-dir names a directory without one, it returns
// newDefault of that directory instead.
func (a *app) loadOrDefault[T config.Config | keys.Paths](
	load func(path string) (T, error), newDefault func(dataDir string) T,
) (zero T, _ error) {
	path, err := a.getConfigPath()
	if err != nil {
		return zero, err
	}
	if _, err := os.Lstat(path); a.dataDir != "" && errors.Is(err, fs.ErrNotExist) {
		dataDir, err := filepath.Abs(a.dataDir)
		return newDefault(dataDir), err
	}
	return load(path)
}

// findDataDir returns the data directory of the configuration that load returns. If that is invalid, it falls back to
// the first of listFallbackDataDirs: a worker keeps running while its file is invalid, and must stay reachable.
func (a *app) findDataDir(cmd *cobra.Command, load func() (config.Config, error)) (string, error) {
	cfg, err := load()
	if err == nil {
		return cfg.DataDir, nil
	}
	dirs := a.listFallbackDataDirs()
	if len(dirs) == 0 {
		return "", err
	}
	cmd.PrintErrf("warning: ignoring the invalid configuration: %v\n", err)
	return filepath.Abs(dirs[0])
}

// listFallbackDataDirs returns the candidate data directories of a worker whose configuration file has changed since
// its start. Each contains a store.
func (a *app) listFallbackDataDirs() (dirs []string) {
	path, err := a.getConfigPath()
	if err != nil {
		return nil
	}
	for _, dir := range []string{config.FindDataDir(path), a.dataDir} {
		if _, err := os.Stat(datadir.StorePath(dir)); err == nil && dir != "" {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

// callWorker calls method on the running worker's admin socket.
func (a *app) callWorker[Request, Response any](
	cmd *cobra.Command, method admin.Method[Request, Response], request Request,
) (Response, error) {
	dir, err := a.findDataDir(cmd, a.loadConfig)
	if err != nil {
		var zero Response
		return zero, err
	}
	return method.Call(cmd.Context(), dir, request)
}

// printResult writes result to stdout as JSON if --json is set. Otherwise it calls printText, and aligns the
// tab-separated columns.
func (a *app) printResult[Result any](cmd *cobra.Command, result Result, printText func(io.Writer)) error {
	if a.json {
		encoder := json.NewEncoder(cmd.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(result)
	}
	table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	printText(table)
	return table.Flush()
}
