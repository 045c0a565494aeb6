package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/daemon"
)

// configSummary is the output of config check. It names endpoints by label, and holds no URL.
type configSummary struct {
	Config       string      `json:"config"`
	DataDir      string      `json:"dataDir"`
	PolicyDigest common.Hash `json:"policyDigest"`
	IsObserver   bool        `json:"observer"`
	// Validator is zero for an observer, and if the keys were not checked.
	Validator      common.Address   `json:"validator,omitzero"`
	AreKeysChecked bool             `json:"keysChecked"`
	Networks       []networkSummary `json:"networks"`
}

type networkSummary struct {
	Name      string   `json:"name"`
	Endpoints []string `json:"endpoints"`
}

func (a *app) newConfigCommand() *cobra.Command {
	var shouldSkipKeys bool
	checkCommand := &cobra.Command{
		Use:   "check",
		Short: "Check the configuration, offline",
		Long: "Load the configuration, its policy, its secret files and its keys, as `trestle run` does, " +
			"and exit 1 at the first error.\n" +
			"It opens no connection, writes nothing and needs no worker. `trestle doctor` checks the endpoints.",
		Example: "  trestle config check --data-dir /var/lib/trestle\n" +
			"  trestle config check --config trestle.toml --skip-keys",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cfg, err := a.loadConfig()
			if err != nil {
				return err
			}
			summary := summarizeConfig(cfg)
			if !shouldSkipKeys {
				summary.Validator, err = daemon.CheckKeys(cfg)
				if err != nil {
					return fmt.Errorf("%w (the rest is valid, and passes with --skip-keys)", err)
				}
				summary.AreKeysChecked = true
			}
			return a.printResult(cmd, summary, summary.printText)
		},
	}
	checkCommand.Flags().BoolVar(&shouldSkipKeys, "skip-keys", false, "read no key file, for a machine that has none")
	command := &cobra.Command{Use: "config", Short: "Work with the configuration"}
	command.AddCommand(checkCommand)
	return command
}

func summarizeConfig(cfg config.Config) configSummary {
	summary := configSummary{
		Config: cfg.Path, DataDir: cfg.DataDir, PolicyDigest: cfg.Policy.Digest(), IsObserver: cfg.Observer,
	}
	for _, network := range cfg.Policy.Networks {
		var labels []string
		for _, endpoint := range network.Endpoints {
			labels = append(labels, endpoint.Label)
		}
		summary.Networks = append(summary.Networks, networkSummary{network.Name, labels})
	}
	return summary
}

func (s configSummary) printText(w io.Writer) {
	validator := s.Validator.Hex()
	if s.IsObserver {
		validator = "none: an observer never signs"
	} else if !s.AreKeysChecked {
		validator = "unknown: the keys were not read"
	}
	fmt.Fprintf(w, "%s is valid\n\ndata directory\t%s\npolicy\t%s\nvalidator\t%s\n\nNETWORK\tENDPOINTS\n",
		s.Config, s.DataDir, s.PolicyDigest, validator)
	for _, network := range s.Networks {
		fmt.Fprintf(w, "%s\t%s\n", network.Name, strings.Join(network.Endpoints, ", "))
	}
}
