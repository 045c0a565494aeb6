package rpc

import (
	"errors"
	"fmt"
	"testing"
)

func TestWithSentence(t *testing.T) {
	refused := []Cause{{Name: "RequestError"}, {Name: "NetworkError"}, {Name: "SystemError", Code: "ECONNREFUSED"}}
	for expected, failure := range map[string]Error{
		"the connection was refused":               {Class: Transient, Kind: KindTransport, Causes: refused},
		"the connection failed":                    {Class: Transient, Kind: KindTransport, Causes: refused[:2]},
		"it did not answer in time":                {Class: Transient, Kind: KindTimeout},
		"it answered with an error (HTTP 502)":     {Class: Transient, Kind: KindHTTP, HTTPStatus: 502},
		"it refuses the credentials (HTTP 401)":    {Class: Auth, Kind: KindHTTP, HTTPStatus: 401},
		"its quota is exhausted (JSON-RPC code 7)": {Class: RateLimited, Kind: KindRPC, RPCCode: 7, Quota: true},
		"it serves another chain: chain ID 1":      {Class: WrongChain, Kind: KindUnusableResult, Detail: "chain ID 1"},
		`the call reverted: "paused"`:              {Class: Reverted, Kind: KindRPC, RevertReason: "paused"},
	} {
		failure.Endpoint, failure.Method = "main", "eth_call"
		err := WithSentence(fmt.Errorf("read the set: %w", &failure))
		if err.Error() != "read the set: endpoint main failed: "+expected || ClassOf(err) != failure.Class {
			t.Errorf("got %q of class %s, expected %q", err, ClassOf(err), expected)
		}
	}
	for _, other := range []error{nil, errors.New("another error")} {
		if actual := WithSentence(other); !errors.Is(actual, other) {
			t.Errorf("got %v, expected %v", actual, other)
		}
	}
}
