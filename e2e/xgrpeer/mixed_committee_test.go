package xgrpeer_test

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"go/build"
	"math/big"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/libp2p/go-libp2p"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/e2e/xgrpeer"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// committee has workers at validator indexes 0 and 1, and peers at 2 and 3. A quorum of three requires both kinds.
type committee struct {
	*devnet.Net
	t       *testing.T
	ctx     context.Context
	workers []*testbed.Node
	peers   []*xgrpeer.Peer
	// shedCount counts the peer frames that the workers dropped.
	shedCount atomic.Int64
}

func (c *committee) requireNoError(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *committee) waitUntil(description string, done func() bool) {
	c.t.Helper()
	c.requireNoError(testbed.WaitUntil(c.ctx, description, func() error {
		if done() {
			return nil
		}
		return errors.New("not yet")
	}))
}

type committeeOptions struct {
	withholdVotes bool
	// intervals are the workers'. The zero value selects the testbed's short ones.
	intervals messages.Intervals
}

// listNetworks returns the chains of net. The peers look a spoke's transfers up only by transaction hash.
func listNetworks(net *devnet.Net) (networks []xgrpeer.Network) {
	for _, chain := range net.Chains {
		networks = append(networks, xgrpeer.Network{
			Name:              chain.Name,
			ChainID:           chain.ChainID,
			Domain:            chain.Domain,
			SourceRegistry:    chain.SourceRegistry,
			ValidatorRegistry: chain.ValidatorRegistry,
			Client:            chain.Client.Client,
			FinalityTag:       chain.Finality.Tag,
			IsLookupOnly:      chain != net.Hub,
		})
	}
	return networks
}

func startCommittee(t *testing.T, options committeeOptions) *committee {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	net, err := devnet.Start(devnet.Options{})
	c := &committee{Net: net, t: t, ctx: ctx}
	c.requireNoError(err)
	t.Cleanup(func() { c.requireNoError(net.Close()) })

	for _, v := range net.Validators[2:] {
		c.peers = append(c.peers, c.startPeer(xgrpeer.Config{
			Networks: listNetworks(net), Address: v.Address, Secret: v.BLS.Bytes(),
			WithholdVotes: options.withholdVotes,
		}))
	}
	// The workers dial one peer, and the other peer dials them. All traffic between the workers is relayed by a peer.
	env, err := testbed.New(t.TempDir(), net, testbed.Options{
		UpstreamPeers: true,
		Intervals:     options.intervals,
		Configure: func(_ *testbed.Node, file *config.File) {
			file.P2P.Peers, file.P2P.Discover = []string{c.peers[0].Multiaddr()}, new(false)
		},
		Observe: func(_ *testbed.Node, event messages.Event) {
			if _, isShed := event.(messages.Shed); isShed {
				c.shedCount.Add(1)
			}
		},
	})
	c.requireNoError(err)
	t.Cleanup(func() { c.requireNoError(env.Close()) })
	c.workers = env.Validators[:2]
	for _, worker := range c.workers {
		c.requireNoError(worker.Start(ctx))
		c.requireNoError(c.peers[1].Dial(ctx, worker.Multiaddr))
	}
	for _, p := range c.peers {
		c.waitUntil("the handshakes", func() bool { return len(p.Log().Accepted) >= 2 && len(p.Subscribers()) == 2 })
	}
	return c
}

func (c *committee) startPeer(config xgrpeer.Config) *xgrpeer.Peer {
	p, err := xgrpeer.Start(config)
	c.requireNoError(err)
	c.t.Cleanup(func() { c.requireNoError(p.Close()) })
	return p
}

// sendBothDirections sends a transfer to the hub, which verifies compressed points, and one to a spoke, which verifies
// EIP-2537 points.
func (c *committee) sendBothDirections() (all []devnet.SentTransfer) {
	for _, route := range []devnet.Route{c.ERC20.ToHub, c.ERC20.FromHub} {
		sent, err := route.Send(c.ctx, common.Address{1}, big.NewInt(1))
		c.requireNoError(err)
		all = append(all, sent)
	}
	c.requireNoError(c.Finalize())
	return all
}

// deliver submits attestation to the destination's contracts, which verify it.
func (c *committee) deliver(attestation xita.Attestation, sent devnet.SentTransfer) {
	c.t.Helper()
	_, err := c.Deliver(c.ctx, attestation, sent.Message)
	c.requireNoError(err)
}

func (c *committee) waitForFrames(kinds ...string) {
	c.t.Helper()
	for _, p := range c.peers {
		for _, kind := range kinds {
			c.waitUntil(kind, func() bool { log := p.Log(); return log.Frames[kind] > 0 || len(log.Errors) > 0 })
		}
		if log := p.Log(); len(log.Errors)+len(log.Dropped) > 0 {
			c.t.Fatalf("the peer logged errors %v and dropped %v", log.Errors, log.Dropped)
		}
	}
}

func TestMixedCommitteeQuorum(t *testing.T) {
	t.Parallel()
	c := startCommittee(t, committeeOptions{})

	for _, sent := range c.sendBothDirections() {
		var attestation xita.Attestation
		for _, worker := range c.workers {
			var err error
			attestation, err = worker.WaitForAttestation(c.ctx, sent, 0)
			c.requireNoError(err)
		}
		c.deliver(attestation, sent)
	}
	for _, sent := range c.sendBothDirections() {
		p := c.peers[0]
		c.waitUntil("the peer's own quorum", func() bool { return p.Log().Quorums[sent.MessageID].Version != "" })
		var document xita.AttestationDocument
		data, err := json.Marshal(p.Log().Quorums[sent.MessageID])
		c.requireNoError(errors.Join(err, json.Unmarshal(data, &document)))
		attestation, err := document.Attestation()
		c.requireNoError(err)
		c.deliver(attestation, sent)
	}
	c.waitForFrames("iln_checkpoint_vote", "iln_quorum_request", "iln_completed_quorum", "iln_route_notice")
}

func TestQuorumImportSkipsUnknownFrames(t *testing.T) {
	t.Parallel()
	c := startCommittee(t, committeeOptions{withholdVotes: true})
	ecdsa := base64.StdEncoding.EncodeToString(append([]byte("XITA_DIRECT_MESSAGE_ECDSA_V1"), make([]byte, 268)...))
	encode, ecdsaSignature := base64.StdEncoding.EncodeToString, make([]byte, 65)
	signed := fmt.Sprintf(`"signer":"%s","signature":%q`, c.Validators[2].Address, encode(ecdsaSignature))
	xdcChange := encode(append([]byte("XITA_ECDSA_MEMBERSHIP_V2"), make([]byte, 69)...))
	xdcFee := encode(xita.SourceFee{
		SourceChainID: 50, SourceDomain: 50, Registry: common.Address{1}, SetID: 1, Nonce: 1, ValidUntil: 1,
		Fee: xita.Wei{31: 1},
	}.Encode())
	for _, envelope := range []string{
		fmt.Sprintf(`{"type":"request","request":{"chain":"xdc","payload":%q}}`, xdcChange),
		fmt.Sprintf(`{"type":"vote","vote":{"chain":"xdc","payload":%q,%s}}`, xdcChange, signed),
		fmt.Sprintf(`{"type":"governance_proposal","governanceProposal":{"payload":%q}}`, xdcFee),
		fmt.Sprintf(`{"type":"governance_vote","governanceVote":{"payload":%q,%s}}`, xdcFee, signed),
		`{"type":"iln_next_year","ilnCheckpointVote":7,"ilnNextYear":{}}`,
		`{"type":"checkpoint_vote","checkpointVote":{}}`,
		fmt.Sprintf(`{"type":"iln_checkpoint_vote",`+
			`"ilnCheckpointVote":{"route":"%s","payload":%q,"signer":"%s","signature":%q}}`,
			c.ERC20.ToHub.Key, ecdsa, c.Validators[2].Address, base64.StdEncoding.EncodeToString(make([]byte, 65))),
		`{"type":"iln_completed_quorum","ilnCompletedQuorum":{"version":"XITA_DIRECT_MESSAGE_ECDSA_V1"}}`,
	} {
		c.requireNoError(c.peers[0].Publish(c.ctx, []byte(envelope)))
	}

	// The workers receive two votes, so an attestation must be an import. It follows the frames above, from the same
	// sender.
	c.requireNoError(c.peers[1].Close())
	for _, sent := range c.sendBothDirections() {
		var attestation xita.Attestation
		for _, worker := range c.workers {
			var err error
			attestation, err = worker.WaitForAttestation(c.ctx, sent, 0)
			c.requireNoError(err)
			if expected := c.peers[0].Log().Quorums[sent.MessageID]; !slices.Equal(
				attestation.Signature.EIP2537(),
				expected.AggregateSignature,
			) {
				t.Errorf("%s serves another aggregate than the peer's", worker.Name)
			}
		}
		c.deliver(attestation, sent)
	}
	if shed := c.shedCount.Load(); shed > 0 {
		t.Errorf("the workers shed %d peer frames", shed)
	}
}

func TestFailedHandshakeDisconnects(t *testing.T) {
	c := &committee{t: t, ctx: t.Context()}
	p := c.startPeer(xgrpeer.Config{Networks: []xgrpeer.Network{{ChainID: 1}}})
	otherChain := c.startPeer(xgrpeer.Config{Networks: []xgrpeer.Network{{ChainID: 2}}})
	_ = otherChain.Dial(c.ctx, p.Multiaddr()) // A dial may be dropped before it returns.

	noHandshake, err := libp2p.New(libp2p.NoListenAddrs)
	c.requireNoError(err)
	defer noHandshake.Close()
	address, err := peer.AddrInfoFromString(p.Multiaddr())
	c.requireNoError(err)
	_ = noHandshake.Connect(c.ctx, *address)

	c.waitUntil("both to be dropped", func() bool { return len(p.Log().Dropped)+len(p.Log().Accepted) == 2 })
	if accepted := p.Log().Accepted; len(accepted) > 0 {
		t.Errorf("the peer kept %v", accepted)
	}
}

func TestNoWorkerImports(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	if err != nil ||
		slices.ContainsFunc(pkg.Imports, func(path string) bool { return strings.Contains(path, "/trestle/") }) {
		t.Errorf("it imports %v (%v)", pkg.Imports, err)
	}
}
