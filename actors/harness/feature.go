package harness

import (
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/actors/worker"
	"github.com/trestle/trestle/messages/xita"
)

// feature is the harness's support for one part of the worker: its dependencies, scenario commands and facts,
// randomized faults and invariant checkers. Every field is optional. monitor.go is a small example.
type feature struct {
	// configure modifies a validator's dependencies at each boot.
	configure func(*validator, *worker.Dependencies)

	commands map[string]command
	facts    map[string]factParser
	// faults generate the commands that a randomized run may inject.
	faults []faultGenerator

	// onCommit and onPublish are safety checkers, called for each durable commit and each published frame. They report
	// failures with reportViolation.
	onCommit  func(*validator, []kv.Op)
	onPublish func(*validator, xita.Frame)

	// clearFaults ends the feature's faults.
	clearFaults func()
	// describePending is a liveness check: after clearFaults it must return "" for every validator within the timeout.
	describePending func(*validator) string
}

// featureConstructors are called once per run, so a feature can keep its state in a closure.
var featureConstructors = []func(*world) feature{
	newControlFeature,
	newChainFeature,
	newProviderFeature,
	newHostFeature,
	newGossipFeature,
	newAdminFeature,
	newMonitorFeature,
	newTransferStatusFeature,
	newLatencyFeature,
	newRelayerFeature,
	newGovernanceFeature,
}
