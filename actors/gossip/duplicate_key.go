package gossip

import (
	"context"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
	"github.com/trestle/trestle/supervisor"
)

const maxQueuedOwnVotes = 16

// queueOwnVotes queues the inbound votes that name this validator as their signer.
func (g *gossip) queueOwnVotes(frames []xita.Frame) {
	for _, frame := range frames {
		if vote, isVote := frame.(xita.Vote); isVote && g.ownVoteQueue.QueuedCount() < maxQueuedOwnVotes {
			g.ownVoteQueue.Add(vote)
		} else {
			g.env.CountShed("vote under our address")
		}
	}
}

// checkOwnVote reports messages.KeyElsewhere if vote is valid under this validator's key but is not in the signing
// record.
//
// SECURITY: vote is untrusted. This worker records each vote before publishing it, so an echo or a replay cannot
// trigger the alert.
func (g *gossip) checkOwnVote(vote xita.Vote, done func()) {
	env := g.env
	work := func(context.Context) (isForeign bool, err error) {
		recorded, _, err := env.Store.LoadSignedPayloadID(vote.Message)
		if err != nil || recorded == vote.Message.ID() {
			return false, err
		}
		input := bls.VerifyInput{
			Digest:     env.Scheme.Hash(vote.Message.Encode()),
			Keys:       []xita.PublicKey{env.Self.Key},
			Signatures: []xita.Signature{vote.Signature},
		}
		return env.Scheme.Verify([]bls.VerifyInput{input})[0] != nil, nil
	}
	g.ctx.Do(supervisor.Effect{Name: "check own vote"}, work, func(isForeign bool, err error) {
		if err != nil {
			g.ctx.Log().Error("cannot read the signing record", "message", vote.Message.MessageID, "error", err)
		}
		if isForeign {
			g.ctx.Log().Error("our key signed a vote that this worker never recorded: it is running elsewhere",
				"route", vote.Message.Route, "message", vote.Message.MessageID, "set", vote.Message.SetID)
			env.Observe(messages.KeyElsewhere{Vote: vote})
		}
		done()
	})
}
