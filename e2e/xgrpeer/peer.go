// Package xgrpeer implements the wire protocol of an XGR node's interchain worker, as of v3.5.15. It is an independent
// implementation to test the worker against, and so imports nothing from this module.
//
// It signs only on a quorum request, as a node does in the 10 minutes between its scans.
package xgrpeer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p"
	pubsub "github.com/libp2p/go-libp2p-pubsub"
	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/host"
	"github.com/libp2p/go-libp2p/core/peer"
	"github.com/libp2p/go-libp2p/p2p/security/noise"
	"github.com/libp2p/go-libp2p/p2p/transport/tcp"
	blst "github.com/supranational/blst/bindings/go"
	"golang.org/x/time/rate"
	"google.golang.org/protobuf/encoding/protowire"
)

const topicName = "/xgr/interchain/direct-bls/1.0.0"

// Config describes a peer.
type Config struct {
	// Networks starts with the hub.
	Networks []Network
	Address  common.Address
	// Secret is the BLS scalar, big-endian.
	Secret []byte
	// WithholdVotes counts the peer's own votes without publishing them, so that others must import its quorums.
	WithholdVotes bool
}

// Log records a peer's activity.
type Log struct {
	// Frames counts the frames that passed every check, by type.
	Frames map[string]int
	// Errors has an entry for each frame that failed a check.
	Errors []error
	// Accepted and Dropped are the peers that passed and failed the handshake.
	Accepted, Dropped []peer.ID
	// Signed lists the messages that the peer has voted for.
	Signed []common.Hash
	// Quorums holds the attestations that it has aggregated itself, by message.
	Quorums map[common.Hash]Quorum
}

// Peer is a running peer.
type Peer struct {
	Config
	host    host.Host
	topic   *pubsub.Topic
	secret  *blst.SecretKey
	stop    context.CancelFunc
	running sync.WaitGroup

	// workMu is held while a frame or a client's request is handled, and guards the three maps below.
	workMu sync.Mutex
	// votes holds signatures by payload and validator index.
	votes map[string]map[int]*blst.P2Affine
	// retryAt holds the end of each message's back-off.
	retryAt        map[common.Hash]time.Time
	quorumLimiters map[peer.ID]*rate.Limiter

	mu  sync.Mutex
	log Log
}

// Start listens on a free loopback port.
func Start(config Config) (*Peer, error) {
	identity, _, err := crypto.GenerateKeyPair(crypto.Secp256k1, 0)
	if err != nil {
		return nil, err
	}
	h, err := libp2p.New(
		libp2p.Identity(identity),
		libp2p.ListenAddrStrings("/ip4/127.0.0.1/tcp/0"),
		libp2p.Transport(
			tcp.NewTCPTransport,
		),
		libp2p.Security(noise.ID, noise.New),
		libp2p.DisableRelay(),
		libp2p.DisableMetrics(),
	)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Peer{
		Config: config, host: h, secret: new(blst.SecretKey).Deserialize(config.Secret), stop: stop,
		votes:   map[string]map[int]*blst.P2Affine{},
		retryAt: map[common.Hash]time.Time{}, quorumLimiters: map[peer.ID]*rate.Limiter{},
		log: Log{Frames: map[string]int{}, Quorums: map[common.Hash]Quorum{}},
	}
	if err := errors.Join(p.serveHandshake(ctx), p.joinTopic(ctx)); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Peer) joinTopic(ctx context.Context) error {
	router, err := pubsub.NewGossipSub(ctx, p.host)
	if err != nil {
		return err
	}
	p.topic, err = router.Join(topicName)
	if err != nil {
		return err
	}
	subscription, err := p.topic.Subscribe(pubsub.WithBufferSize(1024))
	if err != nil {
		return err
	}
	p.running.Go(func() {
		for {
			message, err := subscription.Next(ctx)
			if err != nil {
				return
			}
			if message.GetFrom() == p.host.ID() {
				continue
			}
			kind, err := p.handleFrame(ctx, message.GetFrom(), message.Data)
			p.updateLog(func(log *Log) {
				if err == nil {
					log.Frames[kind]++
				} else if ctx.Err() == nil {
					log.Errors = append(log.Errors, fmt.Errorf("frame %q of %s: %w", kind, message.GetFrom(), err))
				}
			})
		}
	})
	return nil
}

// Close stops the peer.
func (p *Peer) Close() error {
	p.stop()
	err := p.host.Close()
	p.running.Wait()
	return err
}

// Multiaddr returns the address that others dial.
func (p *Peer) Multiaddr() string { return fmt.Sprintf("%s/p2p/%s", p.host.Addrs()[0], p.host.ID()) }

// Dial connects to multiaddr. It does not wait for the handshake.
func (p *Peer) Dial(ctx context.Context, multiaddr string) error {
	other, err := peer.AddrInfoFromString(multiaddr)
	if err != nil {
		return err
	}
	return p.host.Connect(ctx, *other)
}

// Subscribers lists the connected peers that listen to the topic.
func (p *Peer) Subscribers() []peer.ID { return p.topic.ListPeers() }

// Publish sends the JSON envelope unchanged.
func (p *Peer) Publish(ctx context.Context, envelope []byte) error {
	return p.topic.Publish(ctx, protowire.AppendBytes([]byte{0x0a}, envelope))
}

// Log returns a copy of the peer's log.
func (p *Peer) Log() (copied Log) {
	p.updateLog(func(l *Log) {
		copied = Log{
			maps.Clone(l.Frames),
			slices.Clone(l.Errors),
			slices.Clone(l.Accepted),
			slices.Clone(l.Dropped),
			slices.Clone(l.Signed),
			maps.Clone(l.Quorums),
		}
	})
	return copied
}

func (p *Peer) updateLog(change func(*Log)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change(&p.log)
}
