package governance

import (
	"slices"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/supervisor"
	"github.com/trestle/trestle/supervisor/sim"
)

type countingScheme struct {
	bls.Scheme
	hashCount int
}

func (c *countingScheme) Hash(payload []byte) bls.Digest {
	c.hashCount++
	return c.Scheme.Hash(payload)
}

func TestVoteSetCountsValidEligibleVotes(t *testing.T) {
	// vote is signed with the key at index key, and names the validator at index signer. Index 4 is not a member.
	type vote struct{ signer, key int }
	tests := map[string]struct {
		votes         []vote
		ineligible    []int
		expectedCount int
	}{
		"threshold":         {votes: []vote{{0, 0}, {1, 1}, {3, 3}}, expectedCount: 3},
		"below threshold":   {votes: []vote{{0, 0}, {1, 1}}, expectedCount: 2},
		"duplicate vote":    {votes: []vote{{0, 0}, {1, 1}, {1, 1}}, expectedCount: 2},
		"wrong key":         {votes: []vote{{0, 0}, {1, 1}, {2, 3}}, expectedCount: 2},
		"non-member":        {votes: []vote{{0, 0}, {1, 1}, {4, 4}}, expectedCount: 2},
		"ineligible member": {votes: []vote{{0, 0}, {1, 1}, {2, 2}}, ineligible: []int{2}, expectedCount: 2},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			payload, scheme := []byte("payload"), &countingScheme{Scheme: bls.New()}
			snapshot := SetSnapshot{Eligible: map[messages.Member]bool{}}
			var keys []bls.SecretKey
			var validators []messages.Member
			for index := range byte(5) {
				key := bls.GenerateKey(common.Hash{index}.Bytes())
				member := messages.Member{Address: common.Address{index}, Key: key.PublicKey()}
				keys, validators = append(keys, key), append(validators, member)
				snapshot.Eligible[member] = !slices.Contains(test.ineligible, int(index))
			}
			snapshot.Set.Members = validators[:4]
			env := &role.Env{Scheme: scheme, Intervals: messages.Intervals{Rebroadcast: time.Minute}}

			var votes *VoteSet
			newActor := func(ctx *supervisor.Context) supervisor.Actor {
				votes = NewService(ctx, env, nil).NewPayload(payload).NewVoteSet(snapshot)
				for _, v := range test.votes {
					signature := keys[v.key].Sign(scheme.Scheme.Hash(payload))
					votes.AddUnverified(validators[v.signer].Address, signature, "peer", func() {})
				}
				return nil
			}
			world := sim.New(1)
			options := world.StartProcess("worker").Options(func(_ string, value any, _ []byte) { t.Error(value) })
			supervisor.Start(options, supervisor.Spec{Name: "root", New: newActor})
			world.RunFor(time.Second)

			if votes.VoteCount() != test.expectedCount || votes.HasQuorum() != (test.expectedCount >= 3) {
				t.Errorf("%d votes, quorum=%t; expected %d", votes.VoteCount(), votes.HasQuorum(), test.expectedCount)
			}
			if scheme.hashCount != 1 {
				t.Errorf("payload hashed %d times, expected 1", scheme.hashCount)
			}
		})
	}
}
