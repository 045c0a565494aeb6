//go:build chaos

package chaos

import (
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/relay"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// invalidTraffic sends invalid input to the validators' listeners. It does not check the responses.
type invalidTraffic struct {
	*workload
	relayer devnet.Account
	sent    atomic.Int64
}

func (traffic *invalidTraffic) start() (stop func()) {
	stopBytes := runPeriodically(traffic.t, "invalid bytes", 200*time.Millisecond, traffic.sendBytes)
	stopRequests := runPeriodically(traffic.t, "invalid requests", 50*time.Millisecond, traffic.sendRequest)
	stopPeers := runPeriodically(traffic.t, "invalid peers", 500*time.Millisecond, traffic.runPeer)
	stopMessages := runPeriodically(
		traffic.t,
		"invalid messages",
		selectByRunLength(250*time.Millisecond, 6*time.Millisecond),
		traffic.sendMessage,
	)
	return func() {
		stopMessages()
		stopBytes()
		stopRequests()
		stopPeers()
	}
}

// sendBytes writes random bytes or a partial request to a listener. Some connections are left open.
func (traffic *invalidTraffic) sendBytes(_ context.Context, rng randomSource) error {
	node := pickRandom(rng, traffic.Validators)
	target := pickRandom(rng, [][2]string{
		{
			"tcp",
			node.File.Listen.RPC,
		},
		{"tcp", node.File.Listen.Ops},
		{"tcp", "127.0.0.1:" + strings.Split(node.Multiaddr, "/")[4]},
		{"unix", filepath.Join(node.Dir, ".admin", "admin.sock")},
	})
	conn, err := net.Dial(target[0], target[1])
	if err != nil {
		return err
	}
	traffic.sent.Add(1)
	_, _ = conn.Write(pickRandom(rng, [][]byte{ // The listener may close the connection first.
		nil, rng.bytes(rng.IntN(32 << 10)), []byte("\x13/multistream/1.0.0\n\x07/noise\n\xff\xff"),
		[]byte("POST / HTTP/1.1\r\nHost: x\r\n"), []byte("POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9999\r\n\r\n{"),
	}))
	time.AfterFunc(pickRandom(rng, []time.Duration{0, 0, 20 * time.Second}), func() { conn.Close() })
	return nil
}

func (traffic *invalidTraffic) sendRequest(ctx context.Context, rng randomSource) (err error) {
	node, payload := pickRandom(rng, traffic.Validators), traffic.newRandomPayload(rng)
	randomText := url.QueryEscape(string(rng.bytes(rng.IntN(64))))
	traffic.sent.Add(1)
	switch rng.IntN(4) {
	case 0:
		_, err = fetch(ctx, http.MethodGet, node.OpsURL+pickRandom(rng, []string{
			"/" + randomText,
			"/explain?id=" + randomText,
			"/explain?id=" + payload.MessageID.Hex(),
			"/actors?routes=" + randomText,
			"/actors?path=" + randomText,
		}), "")
	default:
		_, err = fetch(ctx, http.MethodPost, node.URL, mutateText(rng, pickRandom(rng, []string{
			formatRPCCall("xgr_requestILNQuorum", payload.Route, payload.MessageID, payload.SourceBlock),
			formatRPCCall("xgr_getILNQuorum", payload.Route, payload.MessageID),
			formatRPCCall("xgr_getILNQuorumAttestation", payload.Route, payload.MessageID, payload.SetID),
			formatRPCCall(
				"xgr_getInterchainValidators",
				randomText,
			),
			formatRPCCall("xgr_" + randomText),
			strings.Repeat("[", 20_000),
		})))
	}
	return err
}

// sendMessage posts occasionally as the relayer, and otherwise as an unauthorized sender, whose nonces fill a cache.
func (traffic *invalidTraffic) sendMessage(ctx context.Context, rng randomSource) error {
	key, body := traffic.Net.Accounts[1].Key, "{}"
	if rng.IntN(selectByRunLength(2, 40)) == 0 {
		key = pickRandom(rng, []*ecdsa.PrivateKey{key, traffic.relayer.Key})
		body = mutateText(rng, string(xita.MarshalEnvelope(traffic.newRandomFrame(rng))))
	}
	traffic.sent.Add(1)
	_, err := postMessage(ctx, pickRandom(rng, traffic.Validators), key, body)
	return err
}

// runPeer connects with a new identity, publishes fake frames for a few seconds, and disconnects.
func (traffic *invalidTraffic) runPeer(ctx context.Context, rng randomSource) error {
	peer, err := traffic.startPeer(p2p.Config{
		Peers:   []string{pickRandom(rng, traffic.Validators).Multiaddr},
		Deliver: func(messages.InboundFrames) bool { return true },
	})
	if err != nil {
		return err
	}
	defer peer.Close()
	for range 40 {
		time.Sleep(100 * time.Millisecond)
		frame := traffic.newRandomFrame(rng)
		if vote, ok := frame.(xita.Vote); ok && rng.IntN(2) == 0 {
			vote.Signer = traffic.Net.NonMembers[0].Address
			err = peer.PublishVotes(ctx, []xita.Vote{vote})
		} else {
			err = peer.Publish(ctx, frame)
		}
		if traffic.sent.Add(1); err != nil {
			return err
		}
	}
	return nil
}

// newRandomPayload returns the payload of a pending transfer, a nonexistent transfer or a nonexistent route.
func (traffic *invalidTraffic) newRandomPayload(rng randomSource) xita.DirectMessage {
	if pending := traffic.listPending(); len(pending) > 0 && rng.IntN(4) == 0 {
		t := pickRandom(rng, pending)
		return t.route.Payload(t.SentTransfer, 1)
	}
	sent := devnet.SentTransfer{Fee: xita.Wei{31: 1}}
	sent.MessageID = common.Hash(rng.bytes(common.HashLength))
	sent.Block = 1 + rng.Uint64N(pickRandom(rng, []uint64{50, 5000, 1 << 62}))
	payload := pickRandom(rng, traffic.Net.Routes()).Payload(sent, 1+rng.Uint64N(3))
	if rng.IntN(4) == 0 {
		payload.Route.ID = common.Hash(rng.bytes(common.HashLength))
	}
	return payload
}

// newRandomFrame returns a well-formed frame that no member has signed.
func (traffic *invalidTraffic) newRandomFrame(rng randomSource) xita.Frame {
	payload := traffic.newRandomPayload(rng)
	signature := traffic.Net.NonMembers[0].Sign(payload.Encode())
	return pickRandom(rng, []xita.Frame{
		xita.Vote{Message: payload, Signer: pickRandom(rng, traffic.Validators).Address, Signature: signature},
		xita.CompletedQuorum{
			Attestation: xita.Attestation{
				Message:   payload,
				Signers:   xita.NewBitmap([]int{0, 1, 2}),
				Signature: signature,
			},
			Destination: pickRandom(rng, traffic.Net.Chains).Name,
		},
		xita.QuorumRequest{Route: payload.Route, MessageID: payload.MessageID, SourceBlock: payload.SourceBlock},
		xita.RouteNotice{
			Network: pickRandom(rng, traffic.Net.Chains).Name,
			Route:   payload.Route,
			Gateway: payload.Gateway,
		},
	})
}

// mutateText returns text unchanged half of the time, and otherwise truncated or with one byte replaced.
func mutateText(rng randomSource, text string) string {
	offset := rng.IntN(len(text))
	return pickRandom(rng, []string{text, text, text[:offset], text[:offset] + string(rng.bytes(1)) + text[offset+1:]})
}

func formatRPCCall(method string, params ...any) string {
	encoded, err := json.Marshal(append([]any{}, params...))
	if err != nil {
		panic(err)
	}
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":%q,"params":%s}`, method, encoded)
}

func postMessage(ctx context.Context, node *testbed.Node, key *ecdsa.PrivateKey, body string) (reply, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, node.URL+"/message", strings.NewReader(body))
	if err != nil {
		return reply{}, err
	}
	relay.SignMessage(key, node.Address, []byte(body)).WriteHeaders(request.Header)
	return send(request)
}
