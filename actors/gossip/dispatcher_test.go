package gossip

import (
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/actors/internal/role"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

func TestFindRecipient(t *testing.T) {
	self, route := common.Address{1}, xita.RouteKey{Source: 1, Destination: 2}
	message, quorumPath := xita.DirectMessage{Route: route}, messages.PathsOf("hub", route).Quorum
	dispatcher := Dispatcher{Env: &role.Env{
		Self:   messages.Member{Address: self},
		Policy: chains.Policy{Networks: []chains.Network{{Name: "hub", Domain: 1}, {Name: "spoke", Domain: 2}}},
	}}
	tests := map[string]struct {
		frame    xita.Frame
		expected string
	}{
		"peer's vote":     {xita.Vote{Message: message}, quorumPath},
		"own vote":        {xita.Vote{Message: message, Signer: self}, messages.GossipPath},
		"unknown route":   {xita.Vote{}, ""},
		"attestation":     {xita.CompletedQuorum{Message: message}, quorumPath},
		"quorum request":  {xita.QuorumRequest{}, messages.RequestsPath},
		"membership vote": {xita.MembershipVote{}, messages.MembershipPath},
		"fee proposal":    {xita.FeeProposal{}, messages.FeesPath},
	}
	for name, test := range tests {
		if actual := dispatcher.findRecipient(test.frame); actual != test.expected {
			t.Errorf("%s: path %q, expected %q", name, actual, test.expected)
		}
	}
}
