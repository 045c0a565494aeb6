package config

import (
	"cmp"
	"net"
	"slices"
	"time"

	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/multiformats/go-multiaddr"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/logging"
	"github.com/trestle/trestle/messages"
)

// KeysSection is [keys]. The defaults are keys.DefaultPaths.
type KeysSection struct {
	Validator      string `toml:"validator,omitempty"`
	BLS            string `toml:"bls,omitempty"`
	Network        string `toml:"network,omitempty"`
	PassphraseFile string `toml:"passphrase_file,omitempty"`
}

func (s *KeysSection) resolve(l *loader, dataDir string) keys.Paths {
	defaults := keys.DefaultPaths(dataDir)
	return keys.Paths{
		Validator:  cmp.Or(l.parsePath(&s.Validator), defaults.Validator),
		BLS:        cmp.Or(l.parsePath(&s.BLS), defaults.BLS),
		Network:    cmp.Or(l.parsePath(&s.Network), defaults.Network),
		Passphrase: l.parsePath(&s.PassphraseFile),
	}
}

// Listen is [listen]: the addresses of the HTTP listeners, as host:port.
type Listen struct {
	RPC string `toml:"rpc,omitempty" default:"127.0.0.1:8645"`
	Ops string `toml:"ops,omitempty" default:"127.0.0.1:9645"`
}

func (s *Listen) resolve(l *loader) Listen {
	listen := Listen{RPC: l.parseHostPort(&s.RPC), Ops: l.parseHostPort(&s.Ops)}
	_, port, _ := net.SplitHostPort(listen.RPC) // parseHostPort has reported the error
	if listen.RPC == listen.Ops && port != "0" {
		l.locate(&s.Ops).fail("is the same as listen.rpc; use distinct ports")
	}
	return listen
}

// P2PSection is [p2p]. Pointers distinguish an explicit zero value from an absent key.
type P2PSection struct {
	Listen    *[]string `toml:"listen,omitempty" default:"[\"/ip4/0.0.0.0/tcp/1479\"]"`
	Peers     []string  `toml:"peers,omitempty"`
	Private   bool      `toml:"private,omitempty"`
	Discover  *bool     `toml:"discover,omitempty" default:"true"`
	Bootnodes *bool     `toml:"bootnodes,omitempty" default:"true"`
}

// P2P is the resolved [p2p]. Its lists hold multiaddrs; those of peers end in /p2p/<peer ID>.
type P2P struct {
	Listen []string
	Peers  []string
	// Bootnodes are the policy's, or nil if p2p.bootnodes is false.
	Bootnodes []string
	// Private restricts the mesh to the listed peers and to those that prove an authorized address.
	Private  bool
	Discover bool
}

func (s *P2PSection) resolve(l *loader, policy chains.Policy) P2P {
	for _, address := range *s.Listen {
		parsed, err := multiaddr.NewMultiaddr(address)
		if err == nil {
			_, err = parsed.ValueForProtocol(multiaddr.P_TCP)
		}
		if err != nil {
			l.locate(&s.Listen).fail(`must hold TCP multiaddrs, such as "/ip4/0.0.0.0/tcp/1479"`)
		}
	}
	p2p := P2P{Listen: *s.Listen, Peers: l.parsePeers(&s.Peers), Private: s.Private, Discover: *s.Discover}
	if *s.Bootnodes {
		p2p.Bootnodes = policy.Bootnodes
	}
	return p2p
}

// parsePeers validates a list of multiaddrs that end in a peer ID. An empty list yields nil.
func (l *loader) parsePeers(field *[]string) (peers []string) {
	if len(*field) > MaxPeers {
		l.locate(field).fail("lists %d peers; keep at most %d", len(*field), MaxPeers)
	}
	for i, address := range *field {
		if info, err := peer.AddrInfoFromString(address); err != nil || len(info.Addrs) == 0 {
			l.locate(field).fail(`entry %d must look like "/ip4/192.0.2.1/tcp/1479/p2p/<peer ID>"`, i+1)
		}
		peers = append(peers, address)
	}
	return peers
}

// LogSection is [log]. The defaults of the rotation settings are those of package logging.
type LogSection struct {
	Level     string `toml:"level,omitempty" default:"info"`
	Format    string `toml:"format,omitempty" default:"auto"`
	File      string `toml:"file,omitempty"`
	MaxSizeMB uint16 `toml:"max_size_mb,omitempty"`
	MaxFiles  uint16 `toml:"max_files,omitempty"`
}

func (s *LogSection) resolve(l *loader) logging.Options {
	options := logging.Options{
		Format:    logging.Format(normalize(s.Format)),
		File:      l.parsePath(&s.File),
		MaxSizeMB: cmp.Or(int(s.MaxSizeMB), logging.DefaultMaxSizeMB),
		MaxFiles:  cmp.Or(int(s.MaxFiles), logging.DefaultMaxFiles),
	}
	if options.Level.UnmarshalText([]byte(normalize(s.Level))) != nil {
		l.locate(&s.Level).fail("must be debug, info, warn or error")
	}
	if !slices.Contains([]logging.Format{logging.Auto, logging.Text, logging.JSON}, options.Format) {
		l.locate(&s.Format).fail("must be auto, text or json")
	}
	return options
}

// IntervalsSection is [intervals]: durations such as "500ms". The defaults are messages.DefaultIntervals.
type IntervalsSection struct {
	Local       string `toml:"local,omitempty"`
	HubScan     string `toml:"hub_scan,omitempty"`
	SpokeScan   string `toml:"spoke_scan,omitempty"`
	Discovery   string `toml:"discovery,omitempty"`
	Membership  string `toml:"membership,omitempty"`
	Retry       string `toml:"retry,omitempty"`
	Health      string `toml:"health,omitempty"`
	Rebroadcast string `toml:"rebroadcast,omitempty"`
	Maintenance string `toml:"maintenance,omitempty"`
}

type intervalField struct {
	text  *string
	value *time.Duration
}

// pairFields pairs each field of s with its field of intervals, for conversion in either direction.
func (s *IntervalsSection) pairFields(intervals *messages.Intervals) []intervalField {
	return []intervalField{
		{&s.Local, &intervals.Local},
		{&s.HubScan, &intervals.HubScan},
		{&s.SpokeScan, &intervals.SpokeScan},
		{&s.Discovery, &intervals.Discovery},
		{&s.Membership, &intervals.Membership},
		{&s.Retry, &intervals.Retry},
		{&s.Health, &intervals.Health},
		{&s.Rebroadcast, &intervals.Rebroadcast},
		{&s.Maintenance, &intervals.Maintenance},
	}
}

func (s *IntervalsSection) resolve(l *loader) messages.Intervals {
	intervals := messages.DefaultIntervals()
	for _, field := range s.pairFields(&intervals) {
		*field.value = cmp.Or(l.parseDuration(field.text), *field.value)
	}
	return intervals
}

// NewIntervalsSection returns the section that resolves to intervals.
func NewIntervalsSection(intervals messages.Intervals) (section IntervalsSection) {
	for _, field := range section.pairFields(&intervals) {
		*field.text = field.value.String()
	}
	return section
}
