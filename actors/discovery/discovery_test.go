package discovery_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/discovery"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

var toHub, toSpoke = xita.RouteKey{Source: 2, Destination: 1}, xita.RouteKey{Source: 1, Destination: 2}

func (f *fixture) sendAttested(routes ...xita.RouteKey) {
	var attested messages.Attested
	for _, route := range routes {
		attested.Attestations = append(attested.Attestations, xita.Attestation{
			Message: xita.DirectMessage{Route: route},
		})
	}
	f.send(inbound, attested)
}

func (f *fixture) getSummary() messages.DiscoverySummary {
	return f.getStatus(inbound).Summary.(messages.DiscoverySummary)
}

func TestAuthenticatedRelayerReceivesItsDirection(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.casper.latency = 10 * s
		f.startDiscovery(messages.SpokeToHub)
		f.sendAttested(toHub, toSpoke)
		f.runUntil(9*s).expect(f.peer.sendTimes == nil, "no send before authentication")
		f.runUntil(10 * s).sendAttested(toHub)
		f.expect(len(f.peer.received) == 2 && f.peer.received[0].Destination == "hub" &&
			f.peer.received[1].Destination == "hub", "two attestations", f.peer.received)
	})
}

func TestUnauthorizedEndpointReceivesNothing(t *testing.T) {
	for _, address := range []common.Address{bob, carol, {}} {
		runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
			f.peer.address = address
			f.startDiscovery(messages.SpokeToHub)
			f.sendAttested(slices.Repeat([]xita.RouteKey{toHub}, discovery.MaxQueued+3)...)
			peer := f.runUntil(200 * s).getSummary().Peers[0]
			f.expect(f.peer.sendTimes == nil && !peer.IsAuthenticated() && peer.Queued == discovery.MaxQueued &&
				peer.Dropped == 3, "a bounded queue", peer)
		})
	}
}

func TestRevocationPrecedesChallengeResult(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.casper.list.Relayers, f.peer.latency = []common.Address{carol}, 9*s
		f.runUntil(60 * s).sendAttested(toHub)
		f.runUntil(100*s).expect(f.peer.sendTimes == nil && f.getSummary().CountAuthenticated() == 0,
			"nothing sent", f.getSummary())
	})
}

func TestRetriesAreBounded(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.peer.isRejecting = true
		f.sendAttested(toHub)
		f.runUntil(300 * s)
		f.expect(slices.Equal(f.peer.sendTimes, []time.Duration{0, s, 3 * s, 7 * s, 15 * s, 31 * s}), "six attempts",
			f.peer.sendTimes)
		f.expect(f.getSummary().Peers[0].Dropped == 1 && f.getSummary().Peers[0].Queued == 0, "one dropped frame",
			f.getSummary())
	})
}

func TestOutboxIsFlushedAfterOutage(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.peer.isDown = true
		f.runUntil(70*s).sendAttested(toHub, toHub)
		f.runUntil(170 * s).peer.isDown = false
		f.runUntil(180*s).expect(len(f.peer.received) == 2, "both attestations", f.getSummary())
	})
}

func TestSendingContinuesAfterSnapshotExpiry(t *testing.T) {
	runWithSeeds(t, maxSnapshotAge, func(f *fixture) {
		f.startDiscovery(messages.SpokeToHub)
		f.casper.isDown = true
		f.runUntil(960 * s).sendAttested(toHub)
		summary := f.getSummary()
		f.expect(len(f.peer.received) == 1 && summary.SnapshotAgeMs == 960_000 &&
			strings.Contains(summary.LastError, "expired"), "one sent frame and an expired snapshot", summary)
		f.casper.isDown = false
		f.runUntil(1020*s).expect(f.getSummary().LastError == "" && f.getSummary().SnapshotAgeMs == 0,
			"recovery at the next tick", f.getSummary())
	})
}
