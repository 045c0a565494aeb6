// Package xgrdata converts between the store and the file tree of an XGR node's interchain worker.
package xgrdata

import (
	"encoding/hex"
	"fmt"
	"path"
	"strings"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// The tree's directory in a data directory, and the paths within it.
const (
	treeName = "interchain"

	catalogDir      = "iln/route-catalog"
	votesDir        = "iln/local-votes"
	retriesDir      = "iln/observer-retries"
	attestationsDir = "attestations"
	cursorsDir      = "iln/cursors"
	registeredDir   = "iln/registered-routes"
	heartbeatFile   = "worker.heartbeat"
	latestFile      = "latest.json"
)

// catalogMarkerFiles are the one-line files without which a node discards its discovery cursor.
var catalogMarkerFiles = map[string]string{
	".v314":            "route-event-catalog-v1\n",
	".rpc-native-v324": "source-rpc-height-v1\n",
}

type routeFile struct {
	SourceNetwork     string               `json:"sourceNetwork"`
	SourceDomain      uint32               `json:"sourceDomain"`
	DestinationDomain uint32               `json:"destinationDomain"`
	RouteID           common.Hash          `json:"routeId"`
	Gateway           xita.ChecksumAddress `json:"gateway"`
}

type voteFile struct {
	Route     string               `json:"route"`
	Payload   []byte               `json:"payload"`
	Signer    xita.ChecksumAddress `json:"signer"`
	Signature []byte               `json:"signature"`
}

// retryFile has capitalised keys on disk too.
type retryFile struct {
	Source            string
	Route             xita.RouteKey
	RouteID           common.Hash
	Gateway           xita.ChecksumAddress
	DestinationDomain uint32
	MessageID         common.Hash
	SourceBlock       uint64
	SourceTxHash      common.Hash
	LogIndex          uint64
}

func buildCatalogPath(network string, registry common.Address) string {
	return path.Join(catalogDir, network, strings.ToLower(registry.Hex()))
}

func buildRoutePath(network string, registry common.Address, key xita.RouteKey) string {
	return path.Join(buildCatalogPath(network, registry), fmt.Sprintf("%d-%x.json", key.Destination, key.ID[:]))
}

func buildVotePath(m xita.DirectMessage) string { return path.Join(votesDir, m.ID().Hex()+".json") }

func buildRetryPath(network string, c messages.Candidate) string {
	return path.Join(retriesDir, network, c.Route.String(), hex.EncodeToString(c.MessageID[:])+".json")
}

// buildAttestationPaths returns the path of an attestation's own file, and those of the copies that hold the last
// attestation of its message and of its route.
func buildAttestationPaths(key store.ArchiveKey) (primaryPath, messageCopyPath, routeCopyPath string) {
	route := path.Join(attestationsDir, key.Route.String())
	message := path.Join(route, key.MessageID.Hex())
	return fmt.Sprintf("%s/%d.json", message, key.SetID), message + ".json", path.Join(route, latestFile)
}

// isCopyPath reports whether name is in a route's directory, as copies are, and not in a message's.
func isCopyPath(name string) bool { return path.Dir(path.Dir(name)) == attestationsDir }

// getPreviousBlock returns the block before block, or 0. For the activation height, that is the initial cursor.
func getPreviousBlock(block uint64) uint64 { return max(block, 1) - 1 }
