package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/trestle/trestle/chains"
)

// EndpointSection is one [[endpoint]] of trestle.toml: one of the node operator's own endpoints.
type EndpointSection struct {
	Network     string            `toml:"network"`
	Label       string            `toml:"label,omitempty"`
	Provider    string            `toml:"operator,omitempty"`
	URL         string            `toml:"url,omitempty"`
	URLFile     string            `toml:"url_file,omitempty"`
	HeaderFiles map[string]string `toml:"header_files,omitempty,inline"`
	Budget      float64           `toml:"budget,omitempty"`
	Required    bool              `toml:"required,omitempty"`
	AllowHTTP   bool              `toml:"allow_http,omitempty"`
	CAFile      string            `toml:"ca_file,omitempty"`
}

// defaultHubProvider is the provider of a hub endpoint that names none.
const defaultHubProvider = "own"

func (s *EndpointSection) resolve(l *loader, isHub bool) chains.Endpoint {
	provider := s.Provider
	if isHub {
		provider = cmp.Or(provider, defaultHubProvider)
	}
	endpoint := newEndpoint(s.Label, provider, s.URL, s.Budget)
	endpoint.IsOwn, endpoint.IsRequired, endpoint.IsHTTPAllowed = true, s.Required, s.AllowHTTP
	if (s.URL == "") == (s.URLFile == "") {
		l.locate(&s.URL).fail("an endpoint takes exactly one of url and url_file")
	} else if s.URLFile != "" {
		endpoint.URL = l.locate(&s.URLFile).readSecret(s.URLFile)
	}
	endpoint.Headers = l.readHeaders(&s.HeaderFiles)
	endpoint.CACertificates = l.readCertificates(&s.CAFile)
	return endpoint
}

func newEndpoint(label, provider, url string, budget float64) chains.Endpoint {
	return chains.Endpoint{
		Label:    normalize(cmp.Or(label, provider)),
		Provider: normalize(provider),
		URL:      chains.Secret(strings.TrimSpace(url)),
		Budget:   budget,
	}
}

// locatedPolicy is a policy with the locations of its parts, so that a chains.PolicyError can be given a line number.
type locatedPolicy struct {
	chains.Policy
	// root is the location of the policy file, or of trestle.toml if the policy is the compiled one.
	root location
	// endpointLocations[i][j] is the location of Networks[i].Endpoints[j].
	endpointLocations [][]location
}

// resolvePolicy returns the compiled or the named policy, with the own endpoints before each network's public ones.
func (f *File) resolvePolicy(l *loader) chains.Policy {
	policy, endpointsLoc := f.loadBasePolicy(l), l.locate(&f.Endpoints)
	// Endpoints refer to networks by name, so the networks are validated first. Too few endpoints is not yet an error.
	if policyErr, ok := errors.AsType[*chains.PolicyError](policy.Validate()); ok && policyErr.Key != "endpoint" {
		policy.locateError(policyErr, endpointsLoc).fail("%s", policyErr.Problem)
	}
	if l.err != nil {
		return chains.Policy{}
	}
	for _, name := range f.OwnEndpointsOnly {
		if i := policy.findNetworkIndex(l.locate(&f.OwnEndpointsOnly), name); i >= 0 {
			policy.Networks[i].Endpoints, policy.endpointLocations[i] = nil, nil
		}
	}
	ownCounts := make([]int, len(policy.Networks))
	for sectionIndex := range f.Endpoints {
		section := &f.Endpoints[sectionIndex]
		if i := policy.findNetworkIndex(l.locate(&section.Network), section.Network); i >= 0 {
			network := &policy.Networks[i]
			endpoint := section.resolve(l, network.Name == policy.Hub)
			network.Endpoints = slices.Insert(network.Endpoints, ownCounts[i], endpoint)
			policy.endpointLocations[i] = slices.Insert(policy.endpointLocations[i], ownCounts[i], l.locate(section))
			ownCounts[i]++
		}
	}
	if policyErr, ok := errors.AsType[*chains.PolicyError](policy.Validate()); ok {
		policy.locateError(policyErr, endpointsLoc).fail("%s", policyErr.Problem)
	} else if hub, _ := policy.Network(policy.Hub); len(hub.Endpoints) == 0 {
		endpointsLoc.fail("the hub is read only through your own node; "+
			"add an [[endpoint]] with network = %q and its url", policy.Hub)
	}
	return policy.Policy
}

// loadBasePolicy returns the policy without the own endpoints. It is not yet validated.
func (f *File) loadBasePolicy(l *loader) locatedPolicy {
	if f.Policy == "" {
		extraNetworks := chains.DefaultExtraNetworks()
		if l.locate(&f.ExtraNetworks).isPresent() {
			extraNetworks = normalizeAll(f.ExtraNetworks)
		}
		compiled, err := chains.NewCompiledPolicy(extraNetworks...)
		if err != nil {
			l.locate(&f.ExtraNetworks).fail("%v", err)
		}
		policy := locatedPolicy{Policy: compiled, root: l.locate(f)}
		for _, network := range compiled.Networks {
			locations := slices.Repeat([]location{policy.root}, len(network.Endpoints))
			policy.endpointLocations = append(policy.endpointLocations, locations)
		}
		return policy
	}
	if len(f.ExtraNetworks) > 0 {
		l.locate(&f.ExtraNetworks).fail("belongs to the compiled policy; add the networks to your policy file instead")
	}
	text := l.locate(&f.Policy).readReferencedFile(f.Policy, MaxFileSize)
	return l.decode[PolicyFile](l.parsePath(&f.Policy), text).resolve(l)
}

// findNetworkIndex returns the index of the network with the given name or alias. If there is none, it records an
// error at loc and returns -1.
func (p locatedPolicy) findNetworkIndex(loc location, name string) int {
	var names []string
	for _, network := range p.Networks {
		names = append(names, network.Name)
	}
	network, ok := p.Network(normalize(name))
	if !ok {
		loc.fail("must name one of the policy's networks, %q; extra_networks or a policy file adds others", names)
		return -1
	}
	return slices.Index(names, network.Name)
}

// locateError returns the location of the key that err refers to. endpointsLoc is [[endpoint]] in trestle.toml.
func (p locatedPolicy) locateError(err *chains.PolicyError, endpointsLoc location) location {
	switch {
	case err.Endpoint >= 0:
		loc := p.endpointLocations[err.Network][err.Endpoint]
		if fileLoc := loc.withKey("url_file"); err.Key == "url" && fileLoc.isPresent() {
			return fileLoc
		}
		return loc.withKey(err.Key)
	case err.Key == "endpoint":
		return endpointsLoc
	case err.Network >= 0:
		return p.root.withKey("network").withIndex(err.Network).withKey(err.Key)
	}
	return p.root.withKey(err.Key)
}
