package membership

import (
	"slices"
	"time"

	"github.com/trestle/trestle/actors/internal/governance"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/bls"
	"github.com/trestle/trestle/messages/xita"
)

// rules decides which membership requests of one network are valid. Its methods are pure, and take the wall clock as
// now, in Unix seconds.
type rules struct {
	networkName string
	domain      uint32
	hubChainID  uint64
	scheme      bls.Scheme
	self        messages.Member
	hasStaking  bool
	// allowedKeys may join if hasStaking is false.
	allowedKeys []xita.PublicKey
}

// getSubject returns the validator that change adds or removes.
func getSubject(change xita.Membership) messages.Member {
	return messages.Member{Address: change.Validator, Key: change.Key}
}

// newBootstrap returns the proof-of-possession payload of the subject of change.
func newBootstrap(change xita.Membership) xita.Bootstrap {
	return xita.Bootstrap{
		OriginChainID: change.OriginChainID, DestinationDomain: change.DestinationDomain,
		Validator: change.Validator, Key: change.Key, KeyEIP2537: change.KeyEIP2537,
	}
}

// buildChange returns the payload that applies action to subject in set setID. It fails if subject's key is invalid.
func (r rules) buildChange(
	action xita.Action, subject messages.Member, setID, validUntil uint64,
) (xita.Membership, error) {
	keyEIP2537, err := r.scheme.EncodeKeyEIP2537(subject.Key)
	return xita.Membership{
		OriginChainID: r.hubChainID, DestinationDomain: r.domain, SetID: setID, ValidUntil: validUntil,
		Action: action, Validator: subject.Address, Key: subject.Key, KeyEIP2537: keyEIP2537,
	}, err
}

// isWellFormed applies the checks that need no chain state. The caller must still verify the signature of a request
// that is not forced.
func (r rules) isWellFormed(request xita.MembershipRequest, now uint64) bool {
	change := request.Change
	if change.ValidUntil < now || change.ValidUntil > now+uint64(messages.MaxValidity/time.Second) {
		return false
	}
	expected, err := r.buildChange(change.Action, getSubject(change), change.SetID, change.ValidUntil)
	return err == nil && expected == change && (!request.Forced || change.Action == xita.ActionRemove)
}

// checkRequest returns nil if this validator may vote for request under snapshot, and otherwise a permanent error.
//
// SECURITY: these are all the conditions on chain state for a membership vote.
func (r rules) checkRequest(request xita.MembershipRequest, snapshot governance.SetSnapshot, now uint64) error {
	switch change := request.Change; {
	case change.ValidUntil < now:
		return messages.NewPermanentError("the request has expired: validUntil=%d now=%d", change.ValidUntil, now)
	case change.SetID != snapshot.Set.ID:
		return messages.NewPermanentError("the request is for set %d, but %s has set %d",
			change.SetID, r.networkName, snapshot.Set.ID)
	case change.Action == xita.ActionAdd:
		return r.checkJoin(getSubject(change), snapshot)
	default:
		return r.checkRemoval(getSubject(change), request.Forced, snapshot)
	}
}

func (r rules) checkJoin(subject messages.Member, snapshot governance.SetSnapshot) error {
	isDuplicate := func(m messages.Member) bool { return m.Address == subject.Address || m.Key == subject.Key }
	switch {
	case slices.ContainsFunc(snapshot.Set.Members, isDuplicate):
		return messages.NewPermanentError("the set of %s already contains the address %s or its BLS key",
			r.networkName, subject.Address)
	case !snapshot.Eligible[subject]:
		return messages.NewPermanentError("%s is not active in the hub's staking contract with this BLS key",
			subject.Address)
	case !r.hasStaking && subject != r.self && !slices.Contains(r.allowedKeys, subject.Key):
		// SECURITY: without staking, an identity costs nothing, so one party could add any number of validators.
		return messages.NewPermanentError("committee.admit does not list %s", subject.Key)
	}
	return nil
}

func (r rules) checkRemoval(subject messages.Member, isForced bool, snapshot governance.SetSnapshot) error {
	switch {
	case !snapshot.IsMember(subject):
		return messages.NewPermanentError("%s is not in the set of %s with this BLS key", subject.Address,
			r.networkName)
	case len(snapshot.Set.Members) == 1:
		return messages.NewPermanentError("the only member of the set of %s cannot leave", r.networkName)
	case isForced == snapshot.Eligible[subject]:
		return messages.NewPermanentError("a removal must be forced exactly if %s is ineligible: forced=%t eligible=%t",
			subject.Address, isForced, snapshot.Eligible[subject])
	}
	return nil
}
