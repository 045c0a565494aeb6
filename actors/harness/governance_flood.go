package harness

import (
	"strconv"

	"github.com/trestle/trestle/actors/store"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// floodGovernance is the `petition` command: a burst of membership or fee frames from non-members. Each validator gets
// different frames.
func (g *governanceModel) floodGovernance(l *scenarioLine) {
	kind := parseChoice(l.takeWord("a frame type"), "joins", "removals", "proposals", "approvals")
	c := l.takeChain()
	count := l.parseCount(l.takeOption("count", "100"))
	peerCount := l.parseCount(l.takeOption("peers", "1"))
	member := l.takeSigners("as")[0].member
	ttlSeconds := l.parseInt(l.takeOption("lasts", "599"), 1, 600)
	for validatorIndex, v := range l.takeValidators() {
		for i := range count {
			setID := c.sets.latest().ID
			validUntil := uint64(v.wallTime().Unix()) + uint64(ttlSeconds-(validatorIndex*count+i)%ttlSeconds)
			var frame xita.Frame
			switch kind {
			case "joins":
				name := "junk " + strconv.FormatUint(l.rand.Uint64(), 16)
				key := l.newSigner(name)
				change := c.buildMembershipChange(xita.ActionAdd,
					messages.Member{Address: deriveAddress(name), Key: key.PublicKey()}, validUntil)
				frame = xita.MembershipRequest{
					Chain: c.Name, Change: change, CandidateSignature: key.Sign(l.scheme.Hash(change.Encode())),
				}
			case "removals":
				frame = xita.MembershipRequest{
					Chain: c.Name, Change: c.buildMembershipChange(xita.ActionRemove, member, validUntil), Forced: true,
				}
			case "proposals":
				frame = xita.FeeProposal{Fee: xita.SourceFee{
					SourceChainID: c.ChainID, SourceDomain: c.Domain, Registry: c.SourceRegistry,
					SetID: setID, Nonce: l.rand.Uint64(), ValidUntil: validUntil, Fee: memberReserve,
				}}
			default:
				// Without a stored proposal the vote is for a zero fee, which is also invalid.
				proposal, _, _ := store.New(&v.disk.Memory).LoadProposal(g.proposalID)
				frame = xita.FeeVote{
					Fee: proposal.Fee, Signer: member.Address, Signature: encodeSignature(l.rand.Uint64()),
				}
			}
			v.receiveFrames(messages.InboundFrames{
				Frames: []xita.Frame{frame}, Via: "peer " + strconv.Itoa(i%peerCount), IsDirect: true,
			})
		}
	}
}

// buildMembershipChange returns a change to the latest validator set.
func (c *chain) buildMembershipChange(action xita.Action, subject messages.Member, validUntil uint64) xita.Membership {
	keyEIP2537, _ := c.world.scheme.EncodeKeyEIP2537(subject.Key) // The harness generates only valid keys.
	return xita.Membership{
		OriginChainID:     c.world.hub().ChainID,
		DestinationDomain: c.Domain,
		SetID:             c.sets.latest().ID,
		ValidUntil:        validUntil,
		Action:            action,
		Validator:         subject.Address,
		Key:               subject.Key,
		KeyEIP2537:        keyEIP2537,
	}
}
