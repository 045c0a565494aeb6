package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"github.com/trestle/trestle/internal/cli"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
)

// initOptions holds the flags of init.
type initOptions struct {
	isObserver                bool
	importDir, passphraseFile string
}

// initResult is the output of init: the public identity of the new worker. For an observer it has no keys.
type initResult struct {
	Config       string         `json:"config"`
	Observer     bool           `json:"observer"`
	Address      common.Address `json:"address,omitzero"`
	BLSPublicKey hexutil.Bytes  `json:"blsPublicKey,omitempty"`
	PeerID       peer.ID        `json:"peerId,omitempty"`
}

func (a *app) newInitCommand() *cobra.Command {
	var options initOptions
	command := &cobra.Command{
		Use:   "init",
		Short: "Make a configuration and keys",
		Long: "Write a commented trestle.toml and, beside it, keys that only their owner can read.\n" +
			"Nothing is ever overwritten, and a failure leaves nothing behind.",
		Example: "  trestle init --data-dir /var/lib/trestle\n" +
			"  trestle init --data-dir /var/lib/trestle --import /var/lib/xgr " +
			"--passphrase-file /etc/trestle/passphrase\n" +
			"  trestle init --data-dir ./watcher --observer",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			path, err := a.getConfigPath()
			if err != nil {
				return err
			}
			if options.isObserver && options.importDir+options.passphraseFile != "" {
				return cli.Usagef("an observer has no keys to import or encrypt")
			}
			result, err := options.createFiles(path)
			if err != nil {
				return err
			}
			return a.printResult(cmd, result, func(w io.Writer) { options.printText(w, result) })
		},
	}
	flags := command.Flags()
	flags.BoolVar(&options.isObserver, "observer", false, "make no keys: verify and serve attestations, and never sign")
	flags.StringVar(&options.importDir, "import", "",
		"copy the validator and BLS keys from the data `DIR` of an XGR node or a worker")
	flags.StringVar(&options.passphraseFile, "passphrase-file", "", "encrypt the keys under the passphrase in `FILE`")
	cobra.CheckErr(command.MarkFlagDirname("import"))
	return command
}

// createFiles writes the keys and then the configuration at path, so that a configuration never exists without its
// keys. On failure it removes everything that it created.
func (options initOptions) createFiles(path string) (result initResult, err error) {
	path, err = filepath.Abs(path)
	if err != nil {
		return result, err
	}
	result = initResult{Config: path, Observer: options.isObserver}
	paths := keys.DefaultPaths(filepath.Dir(path))
	files := []string{path}
	if !options.isObserver {
		files = append(files, paths.Validator, paths.BLS, paths.Network)
	}
	for _, file := range files {
		if _, err := os.Lstat(file); err == nil {
			return result, fmt.Errorf("%s exists, and init never overwrites: "+
				"choose another directory, with --import to copy the keys", file)
		}
	}
	if options.passphraseFile != "" {
		paths.Passphrase, err = filepath.Abs(options.passphraseFile)
		if err != nil {
			return result, err
		}
	}
	text, err := options.renderConfig(paths.Passphrase)
	if err != nil {
		return result, err
	}

	createdPaths := findMissingDirs(files)
	defer func() {
		for i := len(createdPaths) - 1; i >= 0 && err != nil; i-- {
			_ = os.Remove(createdPaths[i]) // it may not have been created yet
		}
	}()
	if !options.isObserver {
		if err := options.writeKeys(paths, &result); err != nil {
			return result, err
		}
		createdPaths = append(createdPaths, files[1:]...)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return result, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return result, err
	}
	createdPaths = append(createdPaths, path)
	_, err = file.WriteString(text)
	return result, errors.Join(err, file.Sync(), file.Close())
}

// findMissingDirs returns the ancestor directories of files that do not exist, parents first.
func findMissingDirs(files []string) (dirs []string) {
	for _, file := range files {
		for dir := filepath.Dir(file); ; dir = filepath.Dir(dir) {
			if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
				break
			}
			dirs = append(dirs, dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

var passphraseExamplePattern = regexp.MustCompile(`(?m)^# Example.*\n#passphrase_file.*\n`)

func (options initOptions) renderConfig(passphraseFile string) (string, error) {
	if options.isObserver {
		return strings.Replace(config.Template, "#observer = false", "observer = true", 1), nil
	}
	if passphraseFile == "" {
		return config.Template, nil
	}
	setting, err := toml.Marshal(config.KeysSection{PassphraseFile: passphraseFile})
	return passphraseExamplePattern.ReplaceAllLiteralString(config.Template, string(setting)), err
}

// writeKeys generates or imports the keys, and records their public parts in result. It never imports the network key:
// two hosts with one peer ID would displace each other's connections.
func (options initOptions) writeKeys(paths keys.Paths, result *initResult) error {
	set, err := keys.Generate()
	if err != nil {
		return err
	}
	if options.importDir != "" {
		importPaths := keys.DefaultPaths(options.importDir)
		set.Validator, err = keys.ReadAccount(importPaths.Validator, paths.Passphrase)
		if err == nil {
			set.BLS, err = keys.ReadBLS(importPaths.BLS, paths.Passphrase)
		}
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("--import needs %s and %s: name the directory that holds consensus/",
				importPaths.Validator, importPaths.BLS)
		} else if err != nil {
			return err
		}
	}
	publicKey := set.BLS.PublicKey()
	result.Address, result.BLSPublicKey = set.Address(), publicKey[:]
	result.PeerID, err = peer.IDFromPrivateKey(set.Network)
	if err != nil {
		return err
	}
	return set.Write(paths)
}

func (options initOptions) printText(w io.Writer, result initResult) {
	fmt.Fprintf(w, "configuration\t%s\n", result.Config)
	if options.isObserver {
		fmt.Fprintln(w, "identity\tnone: an observer never signs")
	} else {
		fmt.Fprintf(w, "validator\t%s\nBLS public key\t%s\npeer ID\t%s\n",
			result.Address, result.BLSPublicKey, result.PeerID)
		fmt.Fprintf(w, "\nKeep a copy of %s offline: `trestle backup` leaves keys out.\n",
			filepath.Join(filepath.Dir(result.Config), "consensus"))
	}
	if options.importDir != "" {
		fmt.Fprintln(w, "Stop the bridge signer that used these keys before you start this one: "+
			"a key must never sign in two places.")
	}
	fmt.Fprintf(w, "\nNext, put your hub node's URL in the configuration, and check it:\n"+
		"  trestle doctor --config '%s'\n",
		strings.ReplaceAll(result.Config, "'", `'\''`))
}
