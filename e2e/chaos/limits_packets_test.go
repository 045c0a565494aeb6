//go:build chaos

package chaos

import (
	"bytes"
	encoding "encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	ethcrypto "github.com/ethereum/go-ethereum/crypto"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	pb "github.com/libp2p/go-libp2p-pubsub/pb"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/network"
	"github.com/libp2p/go-libp2p/core/peer"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages/xita"
)

// packetPeer is an unauthorized peer that writes raw gossipsub packets. It blocks when the worker does, so it drops
// nothing.
type packetPeer struct {
	*floodFixture
	host     host.Host
	stream   network.Stream
	key      crypto.PrivKey
	author   peer.ID
	sequence uint64
	// padding is added to each message in an unknown field.
	padding []byte
}

// newPacketPeer connects a peer that reads just fast enough to keep its stream open.
func (fx *floodFixture) newPacketPeer() *packetPeer {
	remote, connect := fx.newUnauthorizedHost(fx.node)
	remote.SetStreamHandler(pubsub.GossipSubID_v11, func(s network.Stream) {
		for range time.Tick(time.Second) {
			if _, err := io.CopyN(io.Discard, s, 32*kibibyte); err != nil {
				return
			}
		}
	})
	requireNoError(fx.t, connect())
	p := &packetPeer{floodFixture: fx, host: remote, key: remote.Peerstore().PrivKey(remote.ID()), author: remote.ID()}
	var err error
	p.stream, err = remote.NewStream(fx.t.Context(), remote.Network().Peers()[0], pubsub.GossipSubID_v11)
	requireNoError(fx.t, err)
	requireNoError(fx.t, p.write([]byte{0})) // The first write negotiates the protocol, and must occur within 10 s.
	return p
}

// useRelayedAuthor signs subsequent messages as an author that is not connected.
func (p *packetPeer) useRelayedAuthor() {
	var err error
	p.key, _, err = crypto.GenerateEd25519Key(newRandomSource(p.host.ID().String()))
	requireNoError(p.t, err)
	p.author, err = peer.IDFromPrivateKey(p.key)
	requireNoError(p.t, err)
}

// write sends packet, which includes its length prefix, so that a large one is built once for all peers.
func (p *packetPeer) write(packet []byte) error {
	_ = p.stream.SetWriteDeadline(time.Now().Add(waitTimeout))
	_, err := p.stream.Write(packet)
	return err
}

func (p *packetPeer) send(rpc *pb.RPC) error {
	packet, err := proto.Marshal(rpc)
	return errors.Join(err, p.write(protowire.AppendBytes(nil, packet)))
}

func (p *packetPeer) publish(topic string, data []byte) {
	p.sequence++
	m := &pb.Message{
		From:  []byte(p.author),
		Topic: &topic,
		Data:  data,
		Seqno: encoding.BigEndian.AppendUint64(nil, p.sequence),
	}
	if p.padding != nil {
		m.ProtoReflect().SetUnknown(encodeField(15, p.padding))
	}
	signed, err := proto.Marshal(m)
	requireNoError(p.t, err)
	m.Signature, err = p.key.Sign(append([]byte(pubsub.SignPrefix), signed...))
	requireNoError(p.t, err)
	requireNoError(p.t, p.send(&pb.RPC{Publish: []*pb.Message{m}}))
}

func encodeField(number protowire.Number, content []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), content)
}

// drain waits until the worker has processed all messages sent so far.
func (p *packetPeer) drain() {
	before := p.fetchShedCount(p2p.ShedMalformed)
	p.publish(xita.Topic, []byte("the end"))
	p.waitForShed(p2p.ShedMalformed, before+1)
}

// newCompactFrame returns a full frame of votes for nonexistent transfers, with invalid BLS signatures.
func (p *packetPeer) newCompactFrame(signer devnet.Validator) []byte {
	votes := slices.Repeat([]xita.Vote{{Signer: signer.Address, Signature: signer.Sign(nil)}}, xita.MaxCompactVotes)
	for i := range votes {
		votes[i].Message = p.getRoute().Payload(p.newFakeTransfer(), 1)
	}
	committee := p.Net.Policy().CommitteeID()
	frame, err := xita.EncodeCompact(ethcrypto.Keccak256Hash(committee[:], []byte(p.author)), signer.Key, votes)
	requireNoError(p.t, err)
	return frame
}

func (fx *floodFixture) getRoute() devnet.Route { return fx.Net.ERC20.ToHub }

// newFakeTransfer returns a unique transfer that does not exist on chain.
func (fx *floodFixture) newFakeTransfer() devnet.SentTransfer {
	fx.frameCount++
	sent := devnet.SentTransfer{Fee: xita.Wei{31: 1}}
	sent.Route, sent.MessageID, sent.Block = fx.getRoute().Key, common.BigToHash(
		new(big.Int).SetUint64(fx.frameCount),
	), fx.Net.Alpha.Activation+1
	return sent
}

func (fx *floodFixture) newVote(signer devnet.Validator) xita.Vote {
	payload := fx.getRoute().Payload(fx.newFakeTransfer(), 1)
	return xita.Vote{Message: payload, Signer: signer.Address, Signature: signer.Sign(payload.Encode())}
}

// testRateLimits sends one burst of each gossip rate limit, then nine more as fast as the worker reads.
func testRateLimits(t *testing.T) {
	fx := newFloodFixture(t, 2, 0, veryLongInterval)
	member, nonMember := fx.Validators[1].Validator, fx.Net.NonMembers[0]
	forgedVote := fx.newVote(nonMember)
	forgedVote.Signer = member.Address
	type rateLimit struct{ perSecond, burst int }
	for _, input := range []struct {
		name            string
		direct, relayed *rateLimit
		// frame is sent repeatedly. If it is nil, a compact frame of signer is sent instead.
		frame  xita.Frame
		signer devnet.Validator
	}{
		{name: "quorums", direct: &rateLimit{10, 64}, relayed: &rateLimit{20, 128}, frame: fx.newMismatchedQuorum()},
		{name: "requests", direct: &rateLimit{20, 256}, relayed: &rateLimit{50, 512}, frame: fx.newQuorumRequest()},
		{name: "notices", direct: &rateLimit{4, 4}, frame: fx.newRouteNotice()},
		{name: "fee frames", direct: &rateLimit{20, 200}, relayed: &rateLimit{200, 2000}, frame: fx.newProposal()},
		{name: "forged votes", direct: &rateLimit{2000, 25_000}, frame: forgedVote},
		{
			name:   "a non-member's compact votes",
			direct: &rateLimit{2000, 25_000}, relayed: &rateLimit{4000, 250_000}, signer: nonMember,
		},
		{
			name:   "a member's compact votes",
			direct: &rateLimit{10_000, 50_000}, relayed: &rateLimit{100_000, 500_000}, signer: member,
		},
	} {
		for direction, limit := range map[string]*rateLimit{"direct": input.direct, "relayed": input.relayed} {
			if limit == nil {
				continue
			}
			p, name := fx.newPacketPeer(), input.name+", "+direction
			if direction == "relayed" {
				p.useRelayedAuthor()
			}
			topic, encodeFrame, tokensPerFrame := xita.CompactTopic, p.newCompactFrame, xita.MaxCompactVotes
			if input.frame != nil {
				topic, tokensPerFrame = xita.Topic, 1
				encodeFrame = func(devnet.Validator) []byte { return xita.EncodeFrame(input.frame) }
			}
			frame, before, start := encodeFrame(input.signer), fx.fetchShedCount(p2p.ShedRateLimited), time.Now()
			sendFrames := func(frames int) {
				for range frames {
					p.publish(topic, frame)
				}
				p.drain()
			}
			countShed := func() int { return tokensPerFrame * (fx.fetchShedCount(p2p.ShedRateLimited) - before) }
			frames := limit.burst / tokensPerFrame
			sendFrames(frames)
			fx.assertEqual(name+": shed of one burst", countShed(), 0)
			sendFrames(9 * frames)
			elapsed, sentCount := time.Since(start), 10*frames*tokensPerFrame
			// A limiter refills slightly more when its callers run concurrently.
			allowed := limit.burst + int(1.05*elapsed.Seconds()*float64(limit.perSecond))
			fx.waitUntil(name+" to be shed", func() error { return checkAtLeast(countShed(), sentCount-allowed) })
			fx.logPeakMemory(
				fx.node,
				fmt.Sprintf("%s: %d of %d shed in %s", name, countShed(), sentCount, elapsed.Round(time.Millisecond)),
			)
		}
	}
	p := fx.newPacketPeer()
	p.useRelayedAuthor()
	for range 40 {
		p.publish(xita.Topic, xita.EncodeFrame(fx.newRouteNotice()))
	}
	fx.waitForShed(p2p.ShedRelayedNotice, 40)
	fx.startProcess(fx.Validators[1])
	fx.completeTransfer(fx.node)
}

// testPacketLimits writes from all unauthorized peers at once. A packet of empty entries is many times larger once
// decoded.
func testPacketLimits(t *testing.T) {
	const peerCount, packetLimit, entryLimit = 128, mebibyte, 4096
	encodeMessages := func(n int) []byte { return bytes.Repeat(encodeField(2, nil), n) }
	encodeIHave := func(n int) []byte { return encodeField(3, bytes.Repeat(encodeField(1, nil), n-1)) }
	encodeOneMessage := func(size int) []byte { return encodeField(2, encodeField(2, make([]byte, size-8))) }
	for _, input := range []struct {
		name   string
		limit  int
		packet func(n int) []byte
	}{
		{"bytes", packetLimit, encodeOneMessage},
		{"messages", entryLimit, encodeMessages},
		{"IHAVE entries", entryLimit, encodeIHave},
		{"IDs", 4 * (entryLimit - 2), func(n int) []byte { return encodeField(3, encodeField(1, encodeMessages(n))) }},
	} {
		for _, size := range []int{input.limit, 10 * input.limit} {
			t.Run(fmt.Sprint(size, " ", input.name), func(t *testing.T) {
				fx := newFloodFixture(t, 1, 0, veryLongInterval)
				packetPeers, packet := make([]*packetPeer, peerCount), protowire.AppendBytes(nil, input.packet(size))
				for i := range packetPeers {
					packetPeers[i] = fx.newPacketPeer()
				}
				var writers sync.WaitGroup
				for _, p := range packetPeers {
					writers.Go(func() {
						for range 4 {
							_ = p.write(packet) // A packet over the limit ends the stream.
						}
					})
				}
				writers.Wait()
				if size == input.limit {
					for _, p := range packetPeers {
						p.drain()
					}
					fx.assertEqual("packets shed at the limit", fx.fetchShedCount(p2p.ShedTooLarge), 0)
				} else {
					fx.waitForShed(p2p.ShedTooLarge, peerCount)
				}
				fx.completeTransfer(fx.node)
				fx.logPeakMemory(fx.node, "packets")
			})
		}
	}
	t.Run("overhead", func(t *testing.T) {
		const overheadLimit, unpaddedOverhead = 2 * kibibyte, 160
		p := newFloodFixture(t, 1, 0, veryLongInterval).newPacketPeer()
		p.padding = make([]byte, overheadLimit-unpaddedOverhead)
		p.drain()
		p.padding = make([]byte, 10*overheadLimit)
		p.publish(xita.Topic, xita.EncodeFrame(p.newQuorumRequest()))
		p.waitForShed(p2p.ShedTooLarge, 1)
	})
}

// testSendQueueLimits has slow readers join the mesh in turn, so that each one's queue holds other frames. The frames
// are as large as may be forwarded.
func testSendQueueLimits(t *testing.T) {
	const queueLimit, forwardedLimit = 16_384, 4 * kibibyte
	fx := newFloodFixture(t, 1, 0, veryLongInterval)
	frame, topic := encodePaddedFrame(fx.newVote(fx.Net.NonMembers[0]), forwardedLimit-3), new(xita.Topic)
	for range 10 {
		reader, writer := fx.newPacketPeer(), fx.newPacketPeer()
		requireNoError(
			t,
			reader.send(&pb.RPC{Subscriptions: []*pb.RPC_SubOpts{{Subscribe: new(true), Topicid: topic}}}),
		)
		fx.waitUntil("a subscription", func() error {
			status, err := fx.node.FetchStatus(t.Context())
			if !slices.ContainsFunc(
				status.Peers,
				func(p p2p.PeerInfo) bool { return p.ID == reader.author.String() && p.Subscribed },
			) {
				return errors.Join(err, errors.New("the peer is not subscribed"))
			}
			return nil
		})
		requireNoError(
			t,
			reader.send(&pb.RPC{Control: &pb.ControlMessage{Graft: []*pb.ControlGraft{{TopicID: topic}}}}),
		)
		reader.drain()
		for range queueLimit {
			writer.publish(xita.Topic, frame)
		}
		writer.drain()
		prune := &pb.ControlMessage{Prune: []*pb.ControlPrune{{TopicID: topic, Backoff: new(uint64(3600))}}}
		_ = reader.send(&pb.RPC{Control: prune}) // It may have been disconnected.
	}
	requireNoError(t, checkAtLeast(fx.fetchShedCount(p2p.ShedUnsent), 1))
	fx.completeTransfer(fx.node)
	fx.logPeakMemory(fx.node, "ten queues of frames for slow readers")
}
