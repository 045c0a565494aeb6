//go:build chaos

package chaos

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/internal/datadir"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// voteMonitor is a peer that records every vote, so that a false signature is detected even without a quorum. It has no
// member list, so it forwards nothing and bridges no partition.
type voteMonitor struct {
	validators []*testbed.Node
	mu         sync.Mutex
	votes      map[voteKey]bool
}

type voteKey struct {
	signer  common.Address
	message xita.DirectMessage
}

// startVoteMonitor starts a monitor, and adds it to each validator's peers.
func (fx *fixture) startVoteMonitor() *voteMonitor {
	m := &voteMonitor{validators: fx.Validators, votes: map[voteKey]bool{}}
	peer, err := fx.startPeer(p2p.Config{Listen: []string{"/ip4/127.0.0.1/tcp/0"}, Deliver: m.recordVotes})
	requireNoError(fx.t, err)
	fx.t.Cleanup(func() { peer.Close() })
	for _, node := range fx.Validators {
		node.File.P2P.Peers = append(node.File.P2P.Peers, peer.Addrs()...)
	}
	return m
}

func (m *voteMonitor) recordVotes(inbound messages.InboundFrames) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, frame := range inbound.Frames {
		if vote, ok := frame.(xita.Vote); ok && !m.votes[voteKey{vote.Signer, vote.Message}] && m.isAuthentic(vote) {
			m.votes[voteKey{vote.Signer, vote.Message}] = true
		}
	}
	return true
}

func (m *voteMonitor) hasVoteFor(message common.Hash) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.ContainsFunc(
		slices.Collect(maps.Keys(m.votes)),
		func(b voteKey) bool { return b.message.MessageID == message },
	)
}

// isAuthentic reports whether a validator signed vote. BLS signatures are deterministic, so it compares them.
func (m *voteMonitor) isAuthentic(vote xita.Vote) bool {
	return slices.ContainsFunc(m.validators, func(node *testbed.Node) bool {
		return node.Address == vote.Signer &&
			bytes.Equal(
				node.Sign(vote.Message.Encode()).EncodeAs(xita.FormatCompressed),
				vote.Signature.EncodeAs(xita.FormatCompressed),
			)
	})
}

// verifyVotes stops the validators, and checks that each received vote matches a transfer and is in its signer's
// signing record.
func (m *voteMonitor) verifyVotes(w *workload) {
	t, sent := w.t, map[common.Hash]*transfer{}
	for _, transfer := range w.listAll() {
		sent[transfer.MessageID] = transfer
	}
	records := map[common.Address]*store.Store{}
	for _, node := range w.Validators {
		requireNoError(t, w.processes[node].Stop())
		db, err := kv.Open(datadir.StorePath(node.Dir), kv.Options{ReadOnly: true})
		requireNoError(t, err)
		defer db.Close()
		records[node.Address] = store.New(db)
		requireNoError(t, records[node.Address].VerifyRecords())
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for vote := range m.votes {
		if expected := sent[vote.message.MessageID]; expected == nil ||
			vote.message != expected.route.Payload(expected.SentTransfer, vote.message.SetID) {
			t.Fatalf("%s signed a nonexistent transfer: %+v", vote.signer, vote.message)
		}
		if err := checkSigningRecord(records[vote.signer], vote.message); err != nil {
			t.Fatalf("%s: %v", vote.signer, err)
		}
	}
	if len(m.votes) < len(sent) {
		t.Errorf("only %d votes were received for %d transfers", len(m.votes), len(sent))
	}
	t.Logf("%d distinct votes received, each correct and recorded", len(m.votes))
}

func checkSigningRecord(records *store.Store, vote xita.DirectMessage) error {
	if id, _, err := records.LoadSignedPayloadID(vote); id != vote.ID() {
		return errors.Join(err, fmt.Errorf("the signing record lacks the published vote for %s", vote.MessageID))
	}
	return nil
}
