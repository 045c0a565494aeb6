// Package votecost measures one member's CPU time per attestation: signing and encoding its own vote, decoding and
// authenticating the others, and the production quorum actor's work up to a verified, archived aggregate. It uses real
// BLS and the real runtime, and excludes libp2p and the disk.
package votecost

import (
	"context"
	"crypto/ecdsa"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/ethereum/go-ethereum/common"
	ethcrypto "github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/actors/quorum"
	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/actors/store/kv"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

// VotesPerFrame is the size of the compact frames.
const VotesPerFrame = 64

// Options describes a measurement.
type Options struct {
	Validators int
	// Frames is the number of batches of VotesPerFrame messages to attest.
	Frames int
	// XITA sends each vote in a frame of its own, compressed and in JSON.
	XITA bool
	// BadMember makes the second member sign the wrong bytes throughout.
	BadMember bool
}

type member struct {
	account *ecdsa.PrivateKey
	key     bls.SecretKey
	address common.Address
}

type measurement struct {
	Options
	scheme       bls.Scheme
	route        role.ResolvedRoute
	members      []member
	trackRequest messages.TrackPayloads
}

// voteBatch holds VotesPerFrame payloads, and the other members' frames with votes for them.
type voteBatch struct {
	payloads []xita.DirectMessage
	frames   [][]byte
}

var committeeID = common.Hash{1}

// Measure returns the process's CPU time for each attestation.
func Measure(ctx context.Context, options Options) (time.Duration, error) {
	run, err := newMeasurement(options)
	if err != nil {
		return 0, err
	}
	batches := make([]voteBatch, options.Frames)
	for i := range batches {
		batches[i], err = run.prepareBatch(i)
		if err != nil {
			return 0, err
		}
	}
	attested := make(chan struct{}, VotesPerFrame)
	env := &role.Env{
		Intervals: messages.DefaultIntervals(),
		Store:     store.New(&kv.Memory{}),
		Scheme:    run.scheme,
		Self:      run.trackRequest.Set.Members[0],
		Observe: func(event messages.Event) {
			if progress, ok := event.(messages.Progress); ok && progress.Stage == messages.StageAttested {
				attested <- struct{}{}
			}
		},
	}
	newQuorumActor := func(ctx *supervisor.Context) supervisor.Actor { return quorum.New(ctx, env, &run.route) }
	system := supervisor.Start(supervisor.Options{}, supervisor.Spec{Name: "quorum", New: newQuorumActor})
	defer func() { _ = system.Stop(ctx) }() // Only a cancelled ctx can fail it, which is reported below.

	runtime.GC()
	startCPUTime := CPU()
	for _, batch := range batches {
		if err := run.processBatch(system, batch); err != nil {
			return 0, err
		}
		for range batch.payloads {
			select {
			case <-attested:
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
	}
	return (CPU() - startCPUTime) / time.Duration(options.Frames*VotesPerFrame), nil
}

// CPU returns the user and system time of this process, over all cores.
func CPU() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only for a wrong argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func newMeasurement(options Options) (*measurement, error) {
	run := &measurement{
		Options: options, scheme: bls.New(), trackRequest: messages.TrackPayloads{Set: messages.ValidatorSet{ID: 1}},
	}
	run.route = role.ResolvedRoute{
		Key:         xita.RouteKey{Source: 1, Destination: 2, ID: common.Hash{1}},
		Source:      &chains.Network{ChainID: 1, SourceRegistry: common.Address{1}},
		Destination: &chains.Network{ValidatorRegistry: common.Address{2}},
	}
	for range options.Validators {
		account, err := ethcrypto.GenerateKey()
		if err != nil {
			return nil, err
		}
		m := member{
			account, bls.GenerateKey(ethcrypto.FromECDSA(account)), ethcrypto.PubkeyToAddress(account.PublicKey),
		}
		run.members, run.trackRequest.Eligible = append(run.members, m), append(run.trackRequest.Eligible, true)
		run.trackRequest.Set.Members = append(run.trackRequest.Set.Members,
			messages.Member{Address: m.address, Key: m.key.PublicKey()})
	}
	return run, nil
}

func (run *measurement) prepareBatch(index int) (batch voteBatch, err error) {
	placeholder := common.Address{3}
	route := messages.Route{
		Gateway: placeholder, Router: placeholder, Mailbox: placeholder, DestinationRouter: placeholder,
	}
	var digests []bls.Digest
	for i := range VotesPerFrame {
		id := ethcrypto.Keccak256Hash(fmt.Append(nil, index, i))
		payload := run.route.BuildPayload(messages.Evidence{
			Route: route, MessageID: id, Block: 1, Fee: xita.Wei{31: 1},
		},
			1, placeholder)
		batch.payloads, digests = append(batch.payloads, payload), append(digests, run.scheme.Hash(payload.Encode()))
	}
	for index, m := range run.members[1:] {
		signedDigests := digests
		if run.BadMember && index == 0 {
			signedDigests = slices.Concat(digests[1:], digests[:1])
		}
		_, frames, err := run.signVotes(m, batch.payloads, signedDigests)
		if err != nil {
			return batch, err
		}
		batch.frames = append(batch.frames, frames...)
	}
	return batch, nil
}

func (run *measurement) signVotes(
	m member, payloads []xita.DirectMessage, digests []bls.Digest,
) (votes []xita.Vote, frames [][]byte, err error) {
	for i, payload := range payloads {
		votes = append(votes, xita.Vote{Message: payload, Signer: m.address, Signature: m.key.Sign(digests[i])})
		if run.XITA {
			frames = append(frames, xita.EncodeFrame(votes[i]))
		}
	}
	if run.XITA {
		return votes, frames, nil
	}
	frame, err := xita.EncodeCompact(committeeID, m.account, votes)
	return votes, [][]byte{frame}, err
}

// processBatch is the measured part: the work of the route actor and the p2p node that feeds the quorum actor.
func (run *measurement) processBatch(system *supervisor.System, batch voteBatch) error {
	digests := make([]bls.Digest, len(batch.payloads))
	for i, payload := range batch.payloads {
		digests[i] = run.scheme.Hash(payload.Encode())
	}
	votes, _, err := run.signVotes(run.members[0], batch.payloads, digests)
	if err != nil {
		return err
	}
	trackRequest := run.trackRequest
	for i, vote := range votes {
		trackRequest.Payloads = append(trackRequest.Payloads,
			messages.Payload{Message: vote.Message, OwnSignature: vote.Signature, Digest: (*[192]byte)(&digests[i])})
	}
	system.TrySend("quorum", trackRequest, math.MaxInt)
	for i, frame := range batch.frames {
		inbound, err := run.decodeFrame(frame)
		if err != nil {
			return err
		}
		inbound.Via, inbound.IsDirect = strconv.Itoa(i*(run.Validators-1)/len(batch.frames)), true
		system.TrySend("quorum", inbound, math.MaxInt)
	}
	return nil
}

func (run *measurement) decodeFrame(frame []byte) (inbound messages.InboundFrames, err error) {
	if run.XITA {
		vote, err := xita.DecodeFrame(frame)
		return messages.InboundFrames{Frames: []xita.Frame{vote}}, err
	}
	votes, err := xita.DecodeCompact(committeeID, frame)
	for _, vote := range votes {
		inbound.Frames, inbound.Sender = append(inbound.Frames, vote), vote.Signer
	}
	return inbound, err
}
