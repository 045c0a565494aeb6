package daemon

import (
	"errors"
	"fmt"
	"io/fs"
	"math"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/delivery"
	"github.com/trestle/trestle/actors/sender"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// CheckKeys reads and decrypts every key that a worker with cfg reads at startup, and returns the validator's address,
// which is zero for an observer.
func CheckKeys(cfg config.Config) (common.Address, error) {
	d := &Daemon{config: cfg}
	if err := d.loadKeys(); err != nil {
		return common.Address{}, err
	}
	if err := d.loadAccounts(); err != nil || cfg.Observer {
		return common.Address{}, err
	}
	return d.keys.Address(), nil
}

// loadAccounts sets d.committee, with the accounts that pay for transactions. It must follow loadKeys.
func (d *Daemon) loadAccounts() error {
	d.committee = worker.CommitteeDependencies{
		AllowedKeys: d.config.Committee.AllowedKeys,
		Delivery:    delivery.Config{AccountRole: messages.AccountValidator},
	}
	if !d.config.Observer {
		d.committee.Accounts = []sender.Account{{
			Role: messages.AccountValidator, Key: d.keys.Validator,
			MaxPrice: clampToUint64(d.config.Committee.MaxGasPrice),
		}}
	}
	settings := d.config.Delivery
	if settings == nil {
		return nil
	}
	key, err := keys.ReadAccount(settings.KeyFile, d.config.Keys.Passphrase)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("delivery.key_file: %s does not exist; make a key with `openssl rand -hex 32`, "+
			"or correct the path", settings.KeyFile)
	case err != nil:
		return fmt.Errorf("delivery.key_file: %w", err)
	case !d.config.Observer && key.Equal(d.keys.Validator): // two senders would race for the account's nonces
		return errors.New("delivery.key_file holds the validator's key: use a separate key for delivery")
	}
	d.committee.Accounts = append(d.committee.Accounts, sender.Account{
		Role: messages.AccountDelivery, Key: key,
		MaxPrice: clampToUint64(settings.MaxGasPrice), LowBalance: settings.LowBalance,
	})
	d.committee.Delivery = delivery.Config{
		AccountRole: messages.AccountDelivery, Automatic: true,
		GasCap: settings.GasCap, DelayPerRank: settings.DelayPerRank, Rank: settings.Rank,
	}
	return nil
}

func clampToUint64(amount xita.Wei) uint64 {
	if n := amount.Big(); n.IsUint64() {
		return n.Uint64()
	}
	return math.MaxUint64
}
