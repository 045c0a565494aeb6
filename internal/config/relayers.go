package config

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/relayers/casper"
	"github.com/trestle/trestle/messages"
)

// Limits of [relayers].
const (
	MaxRelayers     = 1024
	MaxRelayerPeers = 64
)

// RelayersSection is [relayers].
type RelayersSection struct {
	Refresh     string               `toml:"refresh,omitempty" default:"1m"`
	MaxAge      string               `toml:"max_age,omitempty" default:"15m"`
	MaxBlockAge string               `toml:"max_block_age,omitempty" default:"5m"`
	MaxRelayers uint16               `toml:"max_relayers,omitempty" default:"64"`
	Layout      LayoutSection        `toml:"layout,omitempty"`
	Registries  []RegistrySection    `toml:"registry,omitempty"`
	Peers       []RelayerPeerSection `toml:"peer,omitempty"`
}

// RegistrySection is one [[relayers.registry]].
type RegistrySection struct {
	Direction         string            `toml:"direction,omitempty"`
	Network           string            `toml:"network,omitempty"`
	Endpoint          string            `toml:"endpoint,omitempty"`
	Locker            string            `toml:"locker"`
	CasperURL         string            `toml:"casper_url,omitempty"`
	CasperURLFile     string            `toml:"casper_url_file,omitempty"`
	CasperHeaderFiles map[string]string `toml:"casper_header_files,omitempty,inline"`
	CasperCAFile      string            `toml:"casper_ca_file,omitempty"`
	CasperBudget      float64           `toml:"casper_budget,omitempty"`
	ChainName         string            `toml:"chain_name"`
	Package           string            `toml:"package"`
}

// LayoutSection is [relayers.layout].
type LayoutSection struct {
	Style       string `toml:"style,omitempty"`
	Count       string `toml:"count,omitempty"`
	Threshold   string `toml:"threshold,omitempty"`
	Addresses   string `toml:"addresses,omitempty"`
	Flags       string `toml:"flags,omitempty"`
	Processed   string `toml:"processed,omitempty"`
	IntegerType string `toml:"integer_type,omitempty"`
	AddressType string `toml:"address_type,omitempty"`
	AddressText string `toml:"address_text,omitempty"`
}

// RelayerPeerSection is one [[relayers.peer]].
type RelayerPeerSection struct {
	Label     string `toml:"label,omitempty"`
	URL       string `toml:"url,omitempty"`
	URLFile   string `toml:"url_file,omitempty"`
	Direction string `toml:"direction,omitempty"`
}

// Relayers is the resolved [relayers].
type Relayers struct {
	Refresh time.Duration
	// MaxAge is the staleness limit of a snapshot, or zero for none.
	MaxAge time.Duration
	Limits chains.ListLimits
	Layout casper.Layout
	// Registries has one entry if the directions share it, and otherwise two.
	Registries []Registry
	Peers      []RelayerPeer
}

// Registry is the pair of contracts, one on an EVM chain and one on Casper, that authorizes the relayers of Directions.
type Registry struct {
	// Name appears in logs and metrics, so it contains no part of a URL.
	Name       string
	Directions []messages.Direction
	Network    chains.Network
	EVM        chains.Endpoint
	Locker     common.Address
	Casper     chains.Endpoint
	ChainName  string
	Package    casper.Package
}

// RelayerPeer is an endpoint that receives attestations once it has proved an authorized relayer's address.
type RelayerPeer struct {
	Label      string
	URL        chains.Secret
	Directions []messages.Direction
}

// hasSameSources reports whether r and other read the same contracts through the same URLs.
func (r Registry) hasSameSources(other Registry) bool {
	return r.EVM.URL == other.EVM.URL && r.Network.ChainID == other.Network.ChainID && r.Locker == other.Locker &&
		r.Casper.URL == other.Casper.URL && r.ChainName == other.ChainName && r.Package.Hash == other.Package.Hash
}

func (s *RelayersSection) resolve(l *loader, cfg Config) *Relayers {
	relayers := &Relayers{
		Refresh: l.parseDuration(&s.Refresh),
		Limits:  chains.ListLimits{MaxRelayers: uint64(s.MaxRelayers), MaxBlockAge: l.parseDuration(&s.MaxBlockAge)},
	}
	// Zero, which parseDuration rejects, disables the staleness limit.
	if maxAge, err := time.ParseDuration(normalize(s.MaxAge)); err != nil || maxAge != 0 {
		relayers.MaxAge = l.parseDuration(&s.MaxAge)
	}
	layout, err := casper.Layout(s.Layout).Resolve()
	switch {
	case err != nil:
		l.locate(&s.Layout).fail("%v", err)
	case cfg.Observer:
		l.locate(s).fail("needs the validator's key, and an observer has none; remove the section")
	case s.MaxRelayers == 0 || s.MaxRelayers > MaxRelayers:
		l.locate(&s.MaxRelayers).fail("must be from 1 to %d", MaxRelayers)
	case relayers.MaxAge != 0 && relayers.MaxAge <= relayers.Refresh:
		l.locate(&s.MaxAge).fail(
			"would let every snapshot expire before the next; make it longer than relayers.refresh")
	case len(s.Peers) > MaxRelayerPeers:
		l.locate(&s.Peers).fail("lists %d endpoints; keep at most %d", len(s.Peers), MaxRelayerPeers)
	}
	relayers.Layout = layout
	relayers.Registries = s.resolveRegistries(l, cfg.Policy)
	relayers.Peers = s.resolvePeers(l)
	return relayers
}

func (s *RelayersSection) resolvePeers(l *loader) (peers []RelayerPeer) {
	for i := range s.Peers {
		section := &s.Peers[i]
		labelLoc := l.locate(&section.Label)
		peer := RelayerPeer{
			Label:      labelLoc.checkLabel(cmp.Or(normalize(section.Label), fmt.Sprint("relayer-", i+1))),
			URL:        l.parseHTTPURL(&section.URL, &section.URLFile),
			Directions: l.parseDirections(&section.Direction),
		}
		if slices.ContainsFunc(peers, func(other RelayerPeer) bool { return other.Label == peer.Label }) {
			labelLoc.fail("is another peer's; use distinct labels")
		}
		peers = append(peers, peer)
	}
	return peers
}

// resolveRegistries requires exactly one registry per direction, and merges two that read the same contracts.
func (s *RelayersSection) resolveRegistries(l *loader, policy chains.Policy) (registries []Registry) {
	var directions []messages.Direction
	for i := range s.Registries {
		registry := s.Registries[i].resolve(l, policy)
		directions = append(directions, registry.Directions...)
		if i > 0 && registries[0].hasSameSources(registry) {
			registries[0].Directions = messages.Directions()
			continue
		}
		if i > 0 && registries[0].Name == registry.Name {
			registry.Name += "-2"
		}
		registries = append(registries, registry)
	}
	if len(directions) != 2 || directions[0] == directions[1] {
		l.locate(&s.Registries).fail("write one [[relayers.registry]] for both directions, or one with each direction")
	}
	return registries
}

func (s *RegistrySection) resolve(l *loader, policy chains.Policy) Registry {
	registry := Registry{
		Directions: l.parseDirections(&s.Direction),
		Locker:     l.parseAddress(&s.Locker),
		ChainName:  l.locate(&s.ChainName).checkLabel(strings.TrimSpace(s.ChainName)),
		Casper: chains.Endpoint{
			Label:          "casper",
			URL:            casper.CanonicalURL(l.parseHTTPURL(&s.CasperURL, &s.CasperURLFile)),
			Headers:        l.readHeaders(&s.CasperHeaderFiles),
			CACertificates: l.readCertificates(&s.CasperCAFile),
			Budget:         cmp.Or(s.CasperBudget, casper.DefaultBudget),
		},
	}
	if len(registry.Directions) == 1 {
		registry.Casper.Label += "-" + string(registry.Directions[0])
	}
	network, isKnown := policy.Network(cmp.Or(normalize(s.Network), policy.Hub))
	casperPackage, err := casper.ParsePackage(normalize(s.Package))
	endpointIndex := slices.IndexFunc(network.Endpoints, func(endpoint chains.Endpoint) bool {
		return s.Endpoint == "" || endpoint.Label == normalize(s.Endpoint)
	})
	registry.Network, registry.Package = network, casperPackage
	switch {
	case !isKnown:
		l.locate(&s.Network).fail("must name the policy's network on which the locker is")
	case endpointIndex < 0:
		l.locate(&s.Endpoint).fail("must be the label of an endpoint of %s", network.Name)
	case registry.Locker == common.Address{}:
		l.locate(&s.Locker).fail("is missing; set it to the address of the locker contract")
	case err != nil:
		l.locate(&s.Package).fail("%v", err)
	case !(registry.Casper.Budget > 0) || math.IsInf(registry.Casper.Budget, 0): // the negation also rejects NaN
		l.locate(&s.CasperBudget).fail("must be a positive number of calls per second")
	default:
		registry.EVM = network.Endpoints[endpointIndex]
		registry.Name = registry.ChainName + "-" + casperPackage.Hash[:8]
	}
	return registry
}

// parseDirections returns both directions if field is empty.
func (l *loader) parseDirections(field *string) []messages.Direction {
	direction := messages.Direction(normalize(*field))
	if slices.Contains(messages.Directions(), direction) {
		return []messages.Direction{direction}
	}
	if *field != "" {
		l.locate(field).fail("must be %s or %s; leave it out for both", messages.SpokeToHub, messages.HubToSpoke)
	}
	return messages.Directions()
}

var labelPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,47}$`)

// checkLabel validates and returns label, which becomes part of actor paths and metric labels.
func (loc location) checkLabel(label string) string {
	if !labelPattern.MatchString(label) {
		loc.fail("must be a name of at most 48 letters, digits, dots, dashes and underscores")
	}
	return label
}

// parseHTTPURL returns the URL in urlField, or in the file that fileField names. Exactly one of them must be set.
func (l *loader) parseHTTPURL(urlField, fileField *string) chains.Secret {
	loc, secretURL := l.locate(urlField), chains.Secret(strings.TrimSpace(*urlField))
	if (*urlField == "") == (*fileField == "") {
		key := loc.name[strings.LastIndex(loc.name, ".")+1:]
		loc.fail("set exactly one of %s and %s_file", key, key)
	} else if *fileField != "" {
		loc = l.locate(fileField)
		secretURL = loc.readSecret(*fileField)
	}
	if err := chains.CheckURLText(secretURL); err != nil {
		loc.fail("%v", err)
	}
	parsed, err := url.Parse(secretURL.Reveal())
	if err != nil || parsed.Hostname() == "" || parsed.Scheme != "http" && parsed.Scheme != "https" {
		loc.fail("must be a URL that starts with https:// or http://")
	}
	return secretURL
}
