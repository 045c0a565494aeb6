package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	ethcrypto "github.com/ethereum/go-ethereum/crypto"
	"github.com/google/renameio/v2"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/messages/xita"
)

const manifestFileName = "devnet.json"

// manifest is the content of devnet.json. External programs depend on its format.
type manifest struct {
	Accounts   []accountEntry   `json:"accounts"`
	Chains     []chainEntry     `json:"chains"`
	Routes     []routeEntry     `json:"routes"`
	Validators []validatorEntry `json:"validators"`
	Relayers   relayersEntry    `json:"relayers"`
	// OldTransfers lists the transfers in the history of the mainnet profile.
	OldTransfers []transferOutput `json:"oldTransfers,omitempty"`
}

type accountEntry struct {
	Address    common.Address `json:"address"`
	PrivateKey hexutil.Bytes  `json:"privateKey"`
}

type chainEntry struct {
	Name              string          `json:"name"`
	ChainID           uint64          `json:"chainId"`
	Domain            uint32          `json:"domain"`
	RPC               string          `json:"rpc"`
	Providers         []providerEntry `json:"providers"`
	Mailbox           common.Address  `json:"mailbox"`
	ISM               common.Address  `json:"ism"`
	SourceRegistry    common.Address  `json:"sourceRegistry"`
	ValidatorRegistry common.Address  `json:"validatorRegistry"`
	RouteFactory      common.Address  `json:"routeFactory"`
}

type providerEntry struct {
	Name string `json:"operator"`
	URL  string `json:"url"`
}

type routeEntry struct {
	Name        xita.RouteKey  `json:"name"`
	Source      string         `json:"source"`
	Destination string         `json:"destination"`
	Gateway     common.Address `json:"gateway"`
	Token       common.Address `json:"token"`
}

type validatorEntry struct {
	Address      common.Address `json:"address"`
	BLSPublicKey xita.PublicKey `json:"blsPublicKey"`
	Config       string         `json:"config"`
	RPC          string         `json:"rpc"`
	Ops          string         `json:"ops"`
}

func (n *network) buildManifest() manifest {
	m := manifest{Routes: newRouteEntries(n.Net.Routes()...), Relayers: n.relayers.buildManifestEntry()}
	for _, account := range n.Net.Accounts {
		m.Accounts = append(m.Accounts, accountEntry{account.Address, ethcrypto.FromECDSA(account.Key)})
	}
	for _, c := range n.Net.Chains {
		entry := chainEntry{
			Name: c.Name, ChainID: c.ChainID, Domain: c.Domain, RPC: c.URL,
			Mailbox: c.Mailbox, ISM: c.ISM, SourceRegistry: c.SourceRegistry, ValidatorRegistry: c.ValidatorRegistry,
			RouteFactory: c.RouteFactory,
		}
		for _, p := range c.Providers {
			entry.Providers = append(entry.Providers, providerEntry{p.Name, p.URL()})
		}
		m.Chains = append(m.Chains, entry)
	}
	for _, sent := range n.Net.OldTransfers {
		m.OldTransfers = append(m.OldTransfers, newTransferOutput(sent))
	}
	for _, v := range n.Validators {
		m.Validators = append(m.Validators, validatorEntry{v.Address, v.BLS.PublicKey(), v.ConfigPath, v.URL, v.OpsURL})
	}
	return m
}

func newRouteEntries(routes ...devnet.Route) (entries []routeEntry) {
	for _, r := range routes {
		entries = append(entries, routeEntry{r.Key, r.Source.Name, r.Destination.Name, r.Gateway, r.Token})
	}
	return entries
}

// write replaces devnet.json in dir atomically, so that a reader never sees a partial file.
func (m manifest) write(dir string) error {
	data, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, manifestFileName), append(data, '\n'), 0o600)
}

func readManifest(dir string) (m manifest, err error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFileName))
	if errors.Is(err, fs.ErrNotExist) {
		return m, newNotRunningError(dir)
	} else if err != nil {
		return m, err
	}
	if err := json.Unmarshal(data, &m); err != nil || len(m.Accounts) == 0 {
		return m, fmt.Errorf("%s is not what `trestle-devnet up` writes", filepath.Join(dir, manifestFileName))
	}
	return m, nil
}

func newNotRunningError(dir string) error {
	return fmt.Errorf("no devnet is running in %s: start one with `trestle-devnet up --dir %[1]s`", dir)
}
