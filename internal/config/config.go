// Package config loads trestle.toml and the policy file that it may name. No environment variable has any effect.
//
// A setting is declared once, as a field of a section struct: the toml tag is its key, and the default tag its default.
// Decoding, unknown-key suggestions and error locations derive from that field. Each section's resolve method then
// validates its fields and converts them to the types that the worker uses.
package config

import (
	"cmp"
	"path/filepath"
	"time"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/logging"
	"github.com/trestle/trestle/messages"
)

// FileName is the name of the configuration file in a data directory.
const FileName = "trestle.toml"

// Limits of the files and their values. Sizes are in bytes.
const (
	MaxFileSize   = 256 << 10
	MaxSecretSize = 16 << 10
	MaxCAFileSize = 1 << 20
	MaxPeers      = 256
	MinInterval   = 10 * time.Millisecond
	MaxInterval   = 24 * time.Hour
)

// File is the schema of trestle.toml. docs/configuration.md describes each key.
type File struct {
	DataDir          string            `toml:"data_dir,omitempty"`
	Policy           string            `toml:"policy,omitempty"`
	ExtraNetworks    []string          `toml:"extra_networks,omitempty"`
	OwnEndpointsOnly []string          `toml:"own_endpoints_only,omitempty"`
	Observer         bool              `toml:"observer,omitempty"`
	Keys             KeysSection       `toml:"keys,omitempty"`
	Listen           Listen            `toml:"listen,omitempty"`
	API              API               `toml:"api,omitempty"`
	P2P              P2PSection        `toml:"p2p,omitempty"`
	Log              LogSection        `toml:"log,omitempty"`
	Committee        CommitteeSection  `toml:"committee,omitempty"`
	Delivery         *DeliverySection  `toml:"delivery,omitempty"`
	Relayers         *RelayersSection  `toml:"relayers,omitempty"`
	History          HistorySection    `toml:"history,omitempty"`
	Intervals        IntervalsSection  `toml:"intervals,omitempty"`
	Endpoints        []EndpointSection `toml:"endpoint,omitempty"`
}

// Config is a validated File, with defaults applied and absolute paths.
type Config struct {
	// Path is the file that was loaded.
	Path    string
	DataDir string
	// Policy is valid, and lists the node operator's own endpoints first.
	Policy chains.Policy
	// Observer is set for a worker that verifies and serves attestations, and never signs.
	Observer  bool
	Keys      keys.Paths
	Listen    Listen
	API       API
	P2P       P2P
	Log       logging.Options
	Committee Committee
	// Delivery is nil unless automatic delivery is enabled.
	Delivery *Delivery
	// Relayers is nil unless relayer authorization is enabled.
	Relayers  *Relayers
	Intervals messages.Intervals

	isPolicyCompiled bool
}

// Load reads the configuration at path, its policy and its endpoints' secrets. It opens no key file and writes nothing.
//
// SECURITY: an error is one line with the file, line, key and remedy. It never quotes a value, which may be a secret.
func Load(path string) (Config, error) {
	l := newLoader()
	file, cfg := l.loadPaths(path)
	if file == nil {
		return Config{}, l.err
	}
	cfg.Listen = file.Listen.resolve(l)
	cfg.API = file.API.resolve(l)
	cfg.Log = file.Log.resolve(l)
	cfg.Intervals = file.Intervals.resolve(l)
	cfg.Intervals.HistoryRetention = file.History.resolve(l)
	cfg.Policy, cfg.isPolicyCompiled = file.resolvePolicy(l), file.Policy == ""
	cfg.Committee = file.Committee.resolve(l)
	cfg.P2P = file.P2P.resolve(l, cfg.Policy)
	if file.Delivery != nil {
		cfg.Delivery = file.Delivery.resolve(l, cfg.Keys)
	}
	if file.Relayers != nil {
		cfg.Relayers = file.Relayers.resolve(l, cfg)
	}
	if l.err != nil {
		return Config{}, l.err
	}
	return cfg, nil
}

// LoadKeyPaths reads only the key paths of the configuration at path. Its policy and endpoints need not exist yet.
func LoadKeyPaths(path string) (keys.Paths, error) {
	l := newLoader()
	_, cfg := l.loadPaths(path)
	return cfg.Keys, l.err
}

// FindDataDir returns the data directory that the configuration at path names, even if another of its keys is invalid.
// It returns "" if the file cannot be read or names none.
func FindDataDir(path string) string {
	l := newLoader()
	if file := l.readFile(path); file != nil {
		return l.parsePath(&file.DataDir)
	}
	return ""
}

// loadPaths decodes the configuration at path, and resolves its data directory and key paths. The File is nil if it
// could not be decoded.
func (l *loader) loadPaths(path string) (*File, Config) {
	path, err := filepath.Abs(path)
	if err != nil {
		l.err = err
		return nil, Config{}
	}
	file := l.readFile(path)
	if l.err != nil {
		return nil, Config{}
	}
	dataDir := cmp.Or(l.parsePath(&file.DataDir), filepath.Dir(path))
	return file, Config{Path: path, DataDir: dataDir, Observer: file.Observer, Keys: file.Keys.resolve(l, dataDir)}
}
