package config

import (
	"testing"

	"github.com/trestle/trestle/chains/agreement"
)

func TestEndpointsDetermineAgreementRule(t *testing.T) {
	const secondHubEndpointPrefix = hubEndpoint + "[[endpoint]]\nnetwork = 'xgr'\nurl = 'http://127.0.0.1:8546'\n"
	const paidEndpointConfig = hubEndpoint + "[[endpoint]]\nnetwork = 'base'\noperator = 'drpc'\n" +
		"url = 'https://lb.drpc.org/key'\n"
	for _, test := range []struct{ text, network, expected string }{
		{hubEndpoint, "base", "3 of 4"},
		{paidEndpointConfig, "base", "3 of 4, with drpc (own)"},
		{baseEndpointPrefix + "url = 'https://example.com'\nrequired = true", "base",
			"3 of 5, with mine (own), with mine (required)"},
		{secondHubEndpointPrefix + "label = 'spare'", "xgr", "1 of 1"},
		{secondHubEndpointPrefix + "operator = 'second'", "xgr", "2 of 2"},
	} {
		policy := newTestDirectory(t).mustLoad(test.text).Policy
		network, _ := policy.Network(test.network)
		assertEqual(t, agreement.NewRule(policy, network).Summarize().DescribeCondition(), test.expected)
	}
}
