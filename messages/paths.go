package messages

import (
	"strings"

	"github.com/trestle/trestle/messages/xita"
)

// The addresses of the actors that a worker has one of.
const (
	WorkerPath     = "worker"
	HubPath        = WorkerPath + "/hub"
	GossipPath     = WorkerPath + "/gossip"
	RequestsPath   = WorkerPath + "/requests"
	HealthPath     = WorkerPath + "/health"
	MembershipPath = WorkerPath + "/membership"
	FeesPath       = WorkerPath + "/fees"
)

// NetworkPath is the address of a network's supervisor.
func NetworkPath(network string) string { return WorkerPath + "/network/" + network }

// NetworkOf returns the name of the network under which the actor at path runs, or "".
func NetworkOf(path string) string {
	relativePath, found := strings.CutPrefix(path, WorkerPath+"/network/")
	if !found {
		return ""
	}
	network, _, _ := strings.Cut(relativePath, "/")
	return network
}

// SourcePath is the address of a network's source actor.
func SourcePath(network string) string { return NetworkPath(network) + "/source" }

// EvidencePath is the address of a network's evidence actor.
func EvidencePath(network string) string { return NetworkPath(network) + "/evidence" }

// DestinationPath is the address of a network's destination actor.
func DestinationPath(network string) string { return NetworkPath(network) + "/destination" }

// ReaderPath is the address of the actor that reads one endpoint.
func ReaderPath(network, label string) string { return NetworkPath(network) + "/reader/" + label }

// RoutePaths holds the addresses of one route's actors.
type RoutePaths struct{ Route, Journal, Quorum string }

// PathsOf returns the addresses of a route's actors, given the name of its source network.
func PathsOf(network string, key xita.RouteKey) RoutePaths {
	groupPath := NetworkPath(network) + "/route/" + key.String()
	return RoutePaths{Route: groupPath + "/route", Journal: groupPath + "/journal", Quorum: groupPath + "/quorum"}
}
