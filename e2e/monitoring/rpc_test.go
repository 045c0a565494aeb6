package monitoring

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/internal/testbed"
)

// testDocumentedMethods checks docs/rpc.md against a running server. internal/api tests that no other method is served.
func testDocumentedMethods(t *testing.T, env *testbed.Environment) {
	node, reference := env.Validators[0], readRepoFile(t, "docs/rpc.md")
	sent := sendAndAttest(t, node, env.Net.ERC20.ToHub)
	route, id, documentedNames := sent.Route.String(), sent.MessageID, findMatches(t, "`(\\w+)`", reference)
	for method, params := range map[string][]any{
		"xgr_requestILNQuorum":            {route, id, 1},
		"xgr_getILNQuorum":                {route, id},
		"xgr_getILNQuorumAttestation":     {route, id, 1},
		"xgr_getILNInterchainAttestation": {" " + strings.ToUpper(route), id},
		"xgr_getInterchainAttestation":    {route},
		"xgr_getInterchainValidators":     {"alpha"},
		"xgr_getILNIndexerStatus":         {},
	} {
		var result json.RawMessage
		must(t, node.Call(t.Context(), &result, method, params...))
		assertSubset(t, findMatches(t, `"(\w+)":`, string(result)), documentedNames, "of "+method+" is not documented")
	}

	unknownRoute := "iln_1_2_" + id.Hex()[2:]
	for _, c := range []struct {
		method   string
		params   []any
		expected string
	}{
		{"xgr_getILNQuorum", []any{"", id}, "interchain route is required"},
		{"xgr_getILNQuorum", []any{"a/b", id}, "invalid interchain route"},
		{"xgr_getILNQuorum", []any{route, "0x1"}, "invalid message ID"},
		{"xgr_getILNQuorum", []any{route, common.Hash{}}, "zero message ID"},
		{"xgr_requestILNQuorum", []any{route, id, 0}, "source block is required for bounded ILN quorum lookup"},
		{"xgr_requestILNQuorum", []any{unknownRoute, id, 1}, "route is not configured or discovered locally"},
		{"xgr_getILNQuorumAttestation", []any{route, id, 0}, "ILN destination set ID required"},
		{"xgr_getILNQuorumAttestation", []any{route, id, 9}, "interchain attestation not found"},
		{"xgr_getILNInterchainAttestation", []any{route, "0x1"}, "ILN message id must be a 32-byte 0x-prefixed hash"},
		{"xgr_getInterchainValidators", []any{"x"}, `interchain destination "x" is not configured on this node`},
	} {
		err := node.Call(t.Context(), nil, c.method, c.params...)
		if err == nil || err.Error() != c.expected || !strings.Contains(reference, "`"+c.expected+"`") {
			t.Errorf("%s%v: got %v, expected %q, which must be documented", c.method, c.params, err, c.expected)
		}
	}
}
