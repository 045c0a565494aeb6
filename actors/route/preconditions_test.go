package route

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// signingInput holds both arguments of checkPreconditions.
type signingInput struct {
	batchFacts
	messageFacts
}

// newValidInput returns an input that satisfies every precondition. This validator is the second of two members.
func newValidInput() *signingInput {
	self, id := messages.Member{Address: common.Address{2}, Key: xita.PublicKey{2}}, common.Hash{7}
	status := messages.RouteStatus{Route: messages.Route{Gateway: common.Address{3}}, IsVerified: true, Epoch: 1}
	set := messages.ValidatorSet{ID: 5, Members: []messages.Member{{Address: common.Address{1}}, self}}
	return &signingInput{
		batchFacts{
			self: self, initialStatus: status, latestStatus: new(status), wasInSync: true,
			destination: messages.DestinationState{Set: set, ISM: common.Address{4}},
			eligibility: &messages.Eligibility{InSync: true, Eligible: []bool{true, true}},
		},
		messageFacts{
			id: id, evidenceState: evidenceVerified, evidenceEpoch: status.Epoch,
			evidence: &messages.Evidence{Route: status.Route, MessageID: id},
			delivery: messages.Undelivered, payload: xita.DirectMessage{MessageID: id, SetID: set.ID},
			signingRecord: &signingRecord{},
		},
	}
}

func TestCheckPreconditionsRefuses(t *testing.T) {
	type input = *signingInput
	tests := []struct {
		name     string
		modify   func(input)
		expected messages.Reason
	}{
		{"zero input", func(in input) { *in = signingInput{} }, messages.ReasonNone},
		{"1: no evidence", func(in input) { in.evidenceState = evidenceMissing }, messages.ReasonNone},
		{"1: refuted", func(in input) { in.evidenceState = evidenceRefuted }, messages.ReasonNone},
		{"1: earlier epoch", func(in input) { in.evidenceEpoch-- }, messages.ReasonNone},
		{"1: other route", func(in input) { in.evidence.Route.Gateway[0]++ }, messages.ReasonBadBinding},
		{"1: other message", func(in input) { in.evidence.MessageID[0]++ }, messages.ReasonBadBinding},
		{"2: delivered", func(in input) { in.delivery = messages.Delivered }, messages.ReasonNone},
		{"2: finally delivered", func(in input) { in.delivery = messages.FinallyDelivered }, messages.ReasonNone},
		{"2: delivery unknown", func(in input) { in.delivery = messages.DeliveryUnknown }, messages.ReasonDestination},
		{"2: set unknown", func(in input) { in.destination.Set.ID = 0 }, messages.ReasonDestination},
		{"2: ISM unknown", func(in input) { in.destination.ISM = common.Address{} }, messages.ReasonDestination},
		{"2: ISM unbound", func(in input) {
			in.destination.ISM, in.destination.IsUnbound = common.Address{}, true
		}, messages.ReasonNoISM},
		{"3: out of sync at the start", func(in input) { in.wasInSync = false }, messages.ReasonOutOfSync},
		{"3: out of sync now", func(in input) { in.eligibility.InSync = false }, messages.ReasonOutOfSync},
		{"3: not staked", func(in input) { in.eligibility.Eligible[1] = false }, messages.ReasonIneligible},
		{"3: no stakes", func(in input) { in.eligibility.Eligible = nil }, messages.ReasonIneligible},
		{"3: not a member", func(in input) { in.self.Address[0]++ }, messages.ReasonIneligible},
		{"3: member with another key", func(in input) { in.self.Key[0]++ }, messages.ReasonIneligible},
		{"3: halted", func(in input) { in.latestStatus.StopReason = messages.ReasonHalted }, messages.ReasonHalted},
		{"3: paused", func(in input) { in.latestStatus.StopReason = messages.ReasonPaused }, messages.ReasonPaused},
		{"3: route unverified", func(in input) { in.latestStatus.IsVerified = false }, messages.ReasonRouteUnverified},
		{"3: route changed", func(in input) { in.latestStatus.Route.Gateway[0]++ }, messages.ReasonRouteUnverified},
		{"3: epoch changed", func(in input) { in.latestStatus.Epoch++ }, messages.ReasonRouteUnverified},
		{"4: block unconfirmed", func(in input) { in.evidenceState = evidenceUnconfirmed }, messages.ReasonUnconfirmed},
		{"5: other payload signed", func(in input) {
			in.signingRecord = &signingRecord{exists: true, payloadID: common.Hash{9}}
		}, messages.ReasonConflict},
		{"first failure is reported", func(in input) {
			in.wasInSync, in.evidenceState = false, evidenceUnconfirmed
		}, messages.ReasonOutOfSync},
	}
	for _, test := range tests {
		in := newValidInput()
		test.modify(in)
		action, reason := checkPreconditions(in.batchFacts, in.messageFacts)
		if action != actionRefuse || reason != test.expected {
			t.Errorf("%s: got action %d and reason %q, expected a refusal with %q",
				test.name, action, reason, test.expected)
		}
	}
}

func TestCheckPreconditionsNextAction(t *testing.T) {
	type input = *signingInput
	tests := []struct {
		name     string
		modify   func(input)
		expected signingAction
	}{
		{"new evidence", func(input) {}, actionSign},
		{"confirmed evidence", func(in input) { in.evidenceState = evidenceConfirmed }, actionSign},
		{"other member not staked", func(in input) { in.eligibility.Eligible[0] = false }, actionSign},
		{"same payload signed", func(in input) {
			in.signingRecord = &signingRecord{exists: true, payloadID: in.payload.ID()}
		}, actionSign},
		{"eligibility not read yet", func(in input) { in.eligibility = nil }, actionReadEligibility},
		{"stored evidence", func(in input) { in.evidenceState = evidenceStored }, actionConfirmBlock},
		{"confirmation precedes the status", func(in input) {
			in.evidenceState, in.latestStatus = evidenceStored, nil
		}, actionConfirmBlock},
		{"status not read yet", func(in input) { in.latestStatus = nil }, actionReadRouteStatus},
		{"signing record not read yet", func(in input) { in.signingRecord = nil }, actionReadSigningRecord},
	}
	for _, test := range tests {
		in := newValidInput()
		test.modify(in)
		if action, reason := checkPreconditions(in.batchFacts, in.messageFacts); action != test.expected {
			t.Errorf("%s: got action %d and reason %q, expected action %d", test.name, action, reason, test.expected)
		}
	}
}
