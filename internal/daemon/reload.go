package daemon

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/ops"
	"github.com/trestle/trestle/internal/textfile"
)

const (
	// chainIDTimeout bounds the delay that an unresponsive endpoint adds to a start or a reload.
	chainIDTimeout = 2 * time.Second
	// restartTimeout bounds the wait for the previous actors to stop. Exceeding it is fatal.
	restartTimeout = time.Minute
)

// Reload loads the configuration again, and restarts the actor tree with its endpoints, their secrets and its
// [relayers] section. If the configuration is rejected, the previous one stays in effect. It logs the result, and keeps
// it for LastReload.
func (d *Daemon) Reload(ctx context.Context) error {
	_, err := d.reloadWithResult(ctx)
	return err
}

// reloadWithResult is Reload, and also returns the result that it recorded.
func (d *Daemon) reloadWithResult(ctx context.Context) (ops.ReloadResult, error) {
	d.lifecycleMu.Lock()
	defer d.lifecycleMu.Unlock()
	if d.lifetimeCtx.Err() != nil {
		return ops.ReloadResult{}, errors.New("the worker is stopping")
	}
	restartKeys, err := d.applyConfig(ctx)
	result := ops.ReloadResult{Time: time.Now(), RestartKeys: append([]string{}, restartKeys...)}
	if err != nil {
		result.HasFailed, result.Error = true, err.Error()
	}
	d.lastReload.Store(&result)
	if err != nil {
		d.log.Error("not reloaded: the previous endpoints stay in effect", "error", err)
		return result, err
	}
	d.log.Info("reloaded the endpoints")
	if len(restartKeys) > 0 {
		d.log.Warn("changed keys take effect only after a restart", "keys", restartKeys)
	}
	return result, nil
}

// LastReload returns the result of the latest Reload, or the zero value if there has been none.
func (d *Daemon) LastReload() ops.ReloadResult {
	return *cmp.Or(d.lastReload.Load(), &ops.ReloadResult{})
}

// applyConfig implements Reload, and returns the changed keys that it cannot apply.
func (d *Daemon) applyConfig(ctx context.Context) (restartKeys []string, _ error) {
	loaded, err := config.Load(d.config.Path)
	if err != nil {
		return nil, err
	}
	restartKeys = d.listRestartKeys(loaded)
	if loaded.Policy.Digest() != d.config.Policy.Digest() {
		return restartKeys, fmt.Errorf("the policy has changed, which takes a restart: changed keys are %s",
			strings.Join(restartKeys, ", "))
	}
	cfg := d.config.WithReloadable(loaded)
	// On success and on failure, only the clients of the policy in effect stay open.
	defer func() { d.clients.Retain(d.Worker.Policy()) }()
	if err := cmp.Or(d.checkChainIDs(ctx, cfg.Policy), ctx.Err()); err != nil {
		return restartKeys, err
	}
	d.relayerSettings.Store(cfg.Relayers)
	// Not derived from ctx: an interrupted restart is fatal, and a client that disconnects must not cause one.
	restartCtx, cancel := context.WithTimeout(d.lifetimeCtx, restartTimeout)
	defer cancel()
	if err := d.Worker.Restart(restartCtx, d.buildDependencies(cfg.Policy)); err != nil {
		d.reportFatalError(err)
		return restartKeys, err
	}
	return restartKeys, nil
}

// listRestartKeys returns, in sorted order, the keys of loaded that differ from those at startup and that a reload does
// not apply. A key file counts as changed if its content has.
func (d *Daemon) listRestartKeys(loaded config.Config) []string {
	restartKeys := d.config.ListRestartKeys(loaded)
	for key, hash := range hashKeyFiles(loaded) {
		if startHash, wasInUse := d.keyFileHashes[key]; wasInUse && hash != startHash {
			restartKeys = append(restartKeys, key)
		}
	}
	slices.Sort(restartKeys)
	return slices.Compact(restartKeys)
}

type fileHash [sha256.Size]byte

// hashKeyFiles returns the hash of each key file that a worker with cfg reads, by configuration key.
func hashKeyFiles(cfg config.Config) map[string]fileHash {
	paths := map[string]string{"keys.network": cfg.Keys.Network}
	if !cfg.Observer {
		paths["keys.validator"], paths["keys.bls"] = cfg.Keys.Validator, cfg.Keys.BLS
	}
	if cfg.Delivery != nil {
		paths["delivery.key_file"] = cfg.Delivery.KeyFile
	}
	hashes := map[string]fileHash{}
	for key, path := range paths {
		// Reading a pipe would consume the key, or block.
		if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() {
			text, _ := textfile.Read(path, keys.MaxFileSize) // an unreadable file hashes as an empty one
			hashes[key] = sha256.Sum256(text)
		}
	}
	return hashes
}

// checkChainIDs returns an error if an endpoint of policy reports the wrong chain ID. An unresponsive endpoint passes:
// its reader actor repeats the check before it uses any response.
func (d *Daemon) checkChainIDs(ctx context.Context, policy chains.Policy) error {
	ctx, cancel := context.WithTimeout(ctx, chainIDTimeout)
	defer cancel()
	var group errgroup.Group
	for _, network := range policy.Networks {
		for _, endpoint := range network.Endpoints {
			group.Go(func() error {
				err := d.clients.GetReader(network, endpoint).CheckChainID(ctx)
				if rpcErr, ok := errors.AsType[*rpc.Error](err); ok && rpcErr.Class == rpc.WrongChain {
					return fmt.Errorf("endpoint %s of network %s is on another chain: %s",
						endpoint.Label, network.Name, rpcErr.Detail)
				}
				return nil
			})
		}
	}
	return group.Wait()
}
