package config

import (
	_ "embed"
	"errors"
	"os"

	"github.com/ethereum/go-ethereum/common"
	"github.com/pelletier/go-toml/v2"

	"github.com/trestle/trestle/chains"
)

// Template is the commented trestle.toml that `trestle init` writes.
//
//go:embed template.toml
var Template string

// Write creates a file of mode 0600 at path, which must not exist.
func (f File) Write(path string) error { return writeTOML(path, f) }

// Write creates a file of mode 0600 at path, which must not exist.
func (f PolicyFile) Write(path string) error { return writeTOML(path, f) }

func writeTOML[F File | PolicyFile](path string, file F) error {
	text, err := toml.Marshal(file)
	if err != nil {
		return err
	}
	return createFile(path, text)
}

func createFile(path string, text []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(text)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = os.Remove(path) // best effort: the write error is the one to report
	}
	return err
}

// NewPolicyFile returns the file that resolves to policy, without its endpoints: see NewEndpointSections.
func NewPolicyFile(policy chains.Policy) PolicyFile {
	file := PolicyFile{Hub: policy.Hub, UpstreamPeers: policy.UpstreamPeers, Bootnodes: policy.Bootnodes}
	if policy.Staking != (common.Address{}) {
		file.Staking = policy.Staking.Hex()
	}
	for _, network := range policy.Networks {
		section := NetworkSection{
			Name: network.Name, Aliases: network.Aliases, ChainID: network.ChainID, Domain: network.Domain,
			Finality: network.Finality.Tag, Depth: network.Finality.Depth,
			ValidatorRegistry: network.ValidatorRegistry.Hex(), SourceRegistry: network.SourceRegistry.Hex(),
			Activation: network.Activation, LegacyGas: network.LegacyGas,
		}
		if network.Finality == (chains.Finality{Tag: "latest"}) {
			section.Finality = "instant"
		} else if network.Finality.Tag == "latest" {
			section.Finality = "depth"
		}
		for name, format := range formatsByName {
			if format == network.Format {
				section.Format = name
			}
		}
		if network.BlockTime != 0 {
			section.BlockTime = network.BlockTime.String()
		}
		file.Networks = append(file.Networks, section)
	}
	return file
}

// NewEndpointSections returns the endpoints of policy as [[endpoint]] sections, with plaintext URLs and no headers.
func NewEndpointSections(policy chains.Policy) []EndpointSection {
	var sections []EndpointSection
	for _, network := range policy.Networks {
		for _, endpoint := range network.Endpoints {
			sections = append(sections, EndpointSection{
				Network: network.Name, Label: endpoint.Label, Provider: endpoint.Provider, URL: endpoint.URL.Reveal(),
				Budget:   endpoint.Budget,
				Required: endpoint.IsRequired, AllowHTTP: endpoint.IsHTTPAllowed,
			})
		}
	}
	return sections
}
