//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// testGossipLimits simulates the second of two members, so a transfer is attested only if the worker accepts its vote.
func testGossipLimits(t *testing.T) {
	const envelopeLimit, compactLimit, requestBurst = 128 * kibibyte, 256, 256
	fx := newMemoryCappedFixture(t, 2)
	node, member, route := fx.Validators[0], fx.Validators[1], fx.Net.Native.FromHub
	node.File.P2P.Peers = nil
	fx.startProcess(node)
	fx.waitUntil("the worker", func() error { return testbed.WaitUntilReady(t.Context(), node) })
	newVote := func() (devnet.SentTransfer, xita.Vote) {
		sent, err := route.Send(t.Context(), common.Address{1}, big.NewInt(1))
		requireNoError(t, err)
		payload := route.Payload(sent, 1)
		return sent, xita.Vote{Message: payload, Signer: member.Address, Signature: member.Sign(payload.Encode())}
	}
	// Gossip does not guarantee delivery, so each frame is repeated until check passes.
	repeatUntil := func(description string, publish, check func() error) {
		var sentAt time.Time
		fx.waitUntil(description, func() error {
			fx.assertRunning(node)
			if time.Since(sentAt) > time.Second {
				requireNoError(t, publish())
				sentAt = time.Now()
			}
			return check()
		})
	}
	newAttestedCheck := func(sent devnet.SentTransfer) func() error {
		return func() error {
			_, err := node.FetchAttestation(t.Context(), sent, 0)
			return err
		}
	}
	newShedCheck := func(reason string) func() error {
		series := `trestle_shed_total{reason="` + reason + `"}`
		before, err := scrapeMetrics(t.Context(), node)
		requireNoError(t, err)
		return func() error {
			now, err := scrapeMetrics(t.Context(), node)
			return errors.Join(err, checkAtLeast(int(now[series]), int(before[series])+1))
		}
	}

	oversized, vote := newVote()
	publish := fx.connectRawPeer(node, xita.Topic)
	repeatUntil(
		"a frame just over the limit to be shed",
		func() error { return publish(encodePaddedFrame(vote, envelopeLimit+1)) },
		newShedCheck(p2p.ShedTooLarge),
	)
	repeatUntil(
		"a frame at ten times the limit to be shed",
		func() error { return publish(encodePaddedFrame(vote, 10*envelopeLimit)) },
		newShedCheck(p2p.ShedTooLarge),
	)
	sent, vote := newVote()
	publish = fx.connectRawPeer(node, xita.Topic)
	repeatUntil(
		"a frame at the limit to be accepted",
		func() error { return publish(encodePaddedFrame(vote, envelopeLimit)) },
		newAttestedCheck(sent),
	)

	repeatUntil("ten bursts of requests to be shed", func() (err error) {
		for i := range 10 * requestBurst {
			request := xita.QuorumRequest{
				Route:       route.Key,
				MessageID:   common.BigToHash(big.NewInt(int64(i + 1))),
				SourceBlock: sent.Block,
			}
			err = errors.Join(err, publish(xita.EncodeFrame(request)))
		}
		return err
	}, newShedCheck(p2p.ShedRateLimited))

	sent, vote = newVote()
	votes := slices.Repeat([]xita.Vote{vote}, compactLimit)
	for i := range votes[1:] {
		votes[i].Message.MessageID = common.Hash{1, byte(i)}
	}
	fullFrame, err := xita.EncodeCompact(common.Hash{}, member.Key, votes)
	requireNoError(t, err)
	publish = fx.connectRawPeer(node, xita.CompactTopic)
	repeatUntil(
		"two compact frames in one to be shed",
		func() error { return publish(slices.Repeat(fullFrame, 2)) },
		newShedCheck(p2p.ShedTooLarge),
	)
	requireNoError(t, publish(slices.Repeat(fullFrame, 10)))
	memberPeer, err := fx.startPeer(p2p.Config{
		Peers:     []string{node.Multiaddr},
		Validator: member.Key,
		Deliver:   func(messages.InboundFrames) bool { return true },
	})
	requireNoError(t, err)
	defer memberPeer.Close()
	repeatUntil(
		"a full compact frame to be accepted",
		func() error { return memberPeer.PublishVotes(t.Context(), votes) },
		newAttestedCheck(sent),
	)

	if err := newAttestedCheck(oversized)(); err == nil {
		t.Error("a vote was accepted from a frame over the limit")
	}
	fx.logPeakMemory(node, "gossip")
}

func encodePaddedFrame(frame xita.Frame, size int) []byte {
	return encodeField(1, []byte(padText(string(xita.MarshalEnvelope(frame)), size)))
}

// connectRawPeer connects a plain gossipsub host to a node. It publishes any bytes, of any size.
func (fx *fixture) connectRawPeer(node *testbed.Node, topicName string) (publish func([]byte) error) {
	ctx := fx.t.Context()
	remote, connect := fx.newUnauthorizedHost(node)
	router, err := pubsub.NewGossipSub(ctx, remote,
		pubsub.WithFloodPublish(true), pubsub.WithMaxMessageSize(16*mebibyte), pubsub.WithPeerOutboundQueueSize(4096))
	requireNoError(fx.t, err)
	topic, err := router.Join(topicName)
	requireNoError(fx.t, err)
	requireNoError(fx.t, connect())
	return func(data []byte) error { return topic.Publish(ctx, data) }
}

func (fx *fixture) newUnauthorizedHost(node *testbed.Node) (remote host.Host, connect func() error) {
	remote, err := libp2p.New(
		libp2p.NoListenAddrs,
		libp2p.Transport(tcp.NewTCPTransport),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	)
	requireNoError(fx.t, err)
	fx.t.Cleanup(func() { remote.Close() })
	target, err := peer.AddrInfoFromString(node.Multiaddr)
	requireNoError(fx.t, err)
	return remote, func() error { return remote.Connect(fx.t.Context(), *target) }
}

func (fx *fixture) waitForNoPeers(node *testbed.Node) {
	fx.waitUntil("all peers to disconnect", func() error {
		status, err := node.FetchStatus(fx.t.Context())
		return errors.Join(err, checkAtLeast(0, len(status.Peers)))
	})
}

func testUnauthorizedPeerLimits(t *testing.T) {
	const unauthorizedPeerLimit = 128
	fx := newMemoryCappedFixture(t, 2)
	node, member := fx.Validators[0], fx.Validators[1]
	// The member is not configured, so it must be accepted although the unauthorized peer limit is reached.
	node.File.P2P.Peers = nil
	fx.startProcess(node)
	fx.waitUntil("the worker", func() error { return testbed.WaitUntilReady(t.Context(), node) })
	waitForPeers := func(minCount int) {
		fx.waitUntil("the peer count to be within the limit", func() error {
			status, err := node.FetchStatus(t.Context())
			return errors.Join(
				err,
				checkAtLeast(len(status.Peers), minCount),
				checkAtLeast(unauthorizedPeerLimit, len(status.Peers)),
			)
		})
	}
	for range unauthorizedPeerLimit {
		_, connect := fx.newUnauthorizedHost(node)
		requireNoError(t, connect())
	}
	waitForPeers(unauthorizedPeerLimit)
	attemptCount := selectByRunLength(2, 10) * unauthorizedPeerLimit
	for range attemptCount - unauthorizedPeerLimit {
		_, connect := fx.newUnauthorizedHost(node)
		_ = connect() // It may be disconnected immediately.
	}
	waitForPeers(1)
	fx.startProcess(member)
	fx.completeTransfer(node)
	fx.logPeakMemory(node, fmt.Sprint(attemptCount, " unauthorized peers"))
}
