package binary

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	gethrpc "github.com/ethereum/go-ethereum/rpc"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

// jsonObject is an undecoded result, so that the tests do not share the server's field names or types.
type jsonObject map[string]json.RawMessage

// expectedFields maps field names to their expected values. A nil value matches any.
type expectedFields map[string]any

func (o jsonObject) assertFields(t *testing.T, expected expectedFields) {
	t.Helper()
	if got, names := slices.Sorted(maps.Keys(o)), slices.Sorted(maps.Keys(expected)); !slices.Equal(got, names) {
		t.Errorf("the fields are %v, expected %v", got, names)
	}
	for name, value := range expected {
		text, err := json.Marshal(value)
		must(t, err)
		if got := string(o[name]); value != nil && got != string(text) && !isSameHex(got, string(text)) {
			t.Errorf("%s is %s, expected %s", name, got, text)
		}
	}
}

func isSameHex(a, b string) bool { return strings.HasPrefix(a, `"0x`) && strings.EqualFold(a, b) }

func callMethod(t *testing.T, node *testbed.Node, method string, params ...any) (result jsonObject) {
	t.Helper()
	must(t, node.Call(t.Context(), &result, method, params...))
	return result
}

func waitForField(t *testing.T, node *testbed.Node, field, expected, method string, params ...any) (result jsonObject) {
	t.Helper()
	must(t, testbed.WaitUntil(t.Context(), expected, func() error {
		result = nil
		if err := node.Call(t.Context(), &result, method, params...); err != nil ||
			string(result[field]) != `"`+expected+`"` {
			return errors.Join(err, fmt.Errorf("the result is %s", result))
		}
		return nil
	}))
	return result
}

func waitForQuorumStatus(t *testing.T, node *testbed.Node, sent devnet.SentTransfer, status string) jsonObject {
	t.Helper()
	return waitForField(t, node, "status", status, "xgr_getILNQuorum", sent.Route, sent.MessageID)
}

func waitForIndexerState(t *testing.T, node *testbed.Node, state string) jsonObject {
	t.Helper()
	return waitForField(t, node, "state", state, "xgr_getILNIndexerStatus")
}

func assertRPCError(t *testing.T, node *testbed.Node, code int, text, method string, params ...any) {
	t.Helper()
	err := node.Call(t.Context(), nil, method, params...)
	if rpcErr, isRPCError := errors.AsType[gethrpc.Error](err); !isRPCError || rpcErr.ErrorCode() != code ||
		text != "" && err.Error() != text {
		t.Errorf("%s%v gives %v, expected %d %q", method, params, err, code, text)
	}
}

func newQuorumFields(sent devnet.SentTransfer, block uint64, status string, extra expectedFields) expectedFields {
	expected := expectedFields{
		"route": sent.Route, "messageId": sent.MessageID, "sourceBlockNumber": block, "status": status,
	}
	maps.Copy(expected, extra)
	return expected
}

func TestXITAMethods(t *testing.T) {
	t.Parallel()
	env := newEnvironment(t, 2, testbed.Options{})
	node, route := env.Validators[0], env.Net.ERC20.FromHub
	startReadyWorker(t, node)
	sent := sendTransfer(t, route)

	t.Run("quorum statuses", func(t *testing.T) { testQuorumStatuses(t, env, sent) })
	startWorker(t, env.Validators[1])
	waitForQuorumStatus(t, node, sent, "AVAILABLE_UNVERIFIED").
		assertFields(t, newQuorumFields(sent, 0, "AVAILABLE_UNVERIFIED", nil))
	t.Run("validators", func(t *testing.T) { testValidators(t, env) })
	t.Run("transfers", func(t *testing.T) { testTransferMethods(t, node, route, sent) })
	t.Run("attestations", func(t *testing.T) { testAttestations(t, env, route, sent) })
	t.Run("indexer", func(t *testing.T) { testIndexerStatus(t, env) })
	t.Run("errors", func(t *testing.T) { testErrorMessages(t, node, sent) })
	t.Run("queue limits", func(t *testing.T) { testQueueLimits(t, env) })
	t.Run("listener limits", func(t *testing.T) { testListenerLimits(t, env) })
}

func testQuorumStatuses(t *testing.T, env *testbed.Environment, sent devnet.SentTransfer) {
	node := env.Validators[0]
	waitForQuorumStatus(t, node, sent, "PARTIAL_QUORUM").
		assertFields(t, newQuorumFields(sent, sent.Block, "PARTIAL_QUORUM",
			expectedFields{"votes": 1, "quorumThreshold": 2, "updatedUnix": nil}))

	requested := sent
	requested.Route.ID = common.Hash{1}
	callMethod(t, node, "xgr_getILNQuorum", requested.Route, requested.MessageID).
		assertFields(t, newQuorumFields(requested, 0, "NOT_FOUND", nil))
	denormalize := func(text fmt.Stringer) string { return " " + strings.ToUpper(text.String()) + " " }
	for range 2 {
		callMethod(t, node, "xgr_requestILNQuorum", denormalize(requested.Route), denormalize(requested.MessageID), 7).
			assertFields(t, newQuorumFields(requested, 7, "PENDING", nil))
	}
	callMethod(t, node, "xgr_getILNQuorum", denormalize(requested.Route), denormalize(requested.MessageID)).
		assertFields(t, newQuorumFields(requested, 7, "PENDING", nil))
	assertRPCError(t, node, -32603, "ILN request exists with a different source block or invalid content",
		"xgr_requestILNQuorum", requested.Route, requested.MessageID, 8)

	requested.MessageID = common.Hash{7}
	const withSourceTx = "xgr_requestILNQuorumWithSourceTx"
	for range 2 {
		callMethod(t, node, withSourceTx, requested.Route, requested.MessageID, 7, denormalize(sent.TxHash)).
			assertFields(t, newQuorumFields(requested, 7, "PENDING", nil))
	}
	for text, txHash := range map[string]string{
		"ILN request exists with a different source block or invalid content":    common.Hash{1}.Hex(),
		"invalid source transaction hash: it must be a 32-byte 0x-prefixed hash": "0x1",
		"invalid source transaction hash: it must not be zero":                   common.Hash{}.Hex(),
	} {
		assertRPCError(t, node, -32603, text, withSourceTx, requested.Route, requested.MessageID, 7, txHash)
	}

	nonexistent := sent
	nonexistent.MessageID = common.Hash{2}
	callMethod(t, node, "xgr_requestILNQuorum", nonexistent.Route, nonexistent.MessageID, sent.Block)
	waitForQuorumStatus(t, node, nonexistent, "RETRYING_VALIDATION").
		assertFields(t, newQuorumFields(nonexistent, sent.Block, "RETRYING_VALIDATION",
			expectedFields{"failureCategory": "SOURCE_FEE_NOT_VERIFIED", "updatedUnix": nil}))
}

func testValidators(t *testing.T, env *testbed.Environment) {
	alpha := env.Net.Alpha
	set := callMethod(t, env.Validators[0], "xgr_getInterchainValidators", " Alpha ")
	set.assertFields(t, expectedFields{
		"destination": "alpha", "chainId": alpha.ChainID, "domain": alpha.Domain, "registry": alpha.ValidatorRegistry,
		"signatureScheme": "bls", "setId": 1, "count": 2, "quorumThreshold": 2, "validators": nil,
	})
	var members []jsonObject
	must(t, json.Unmarshal(set["validators"], &members))
	for i, validator := range env.Validators {
		key := validator.BLS.PublicKey()
		members[i].assertFields(t,
			expectedFields{"address": validator.Address, "blsPublicKey": hexutil.Bytes(key[:48])})
	}
}

func testAttestations(t *testing.T, env *testbed.Environment, route devnet.Route, sent devnet.SentTransfer) {
	node, from, to := env.Validators[0], route.Source, route.Destination
	assertResult := func(got jsonObject, setID uint64, extra expectedFields) {
		t.Helper()
		payload := route.Payload(sent, setID)
		expected := expectedFields{
			"version": "XITA_DIRECT_MESSAGE_V1", "chain": sent.Route, "destination": to.Name,
			"originChainId": from.ChainID, "originDomain": from.Domain, "destinationDomain": to.Domain,
			"routeId": sent.Route.ID, "setId": setID, "sourceBlockNumber": sent.Block,
			"authorizedMessageId": sent.MessageID, "validatorFeeWei": new(big.Int).SetBytes(sent.Fee[:]).String(),
			"registry": from.SourceRegistry, "gateway": route.Gateway, "sourceRouter": route.Router,
			"mailbox": from.Mailbox, "destinationRouter": route.DestinationRouter, "destinationIsm": to.ISM,
			"destinationRegistry": to.ValidatorRegistry, "payload": hexutil.Bytes(payload.Encode()),
			"signerBitmap": "0x03", "aggregateSignature": nil, "aggregateSignatureCompressed": nil,
		}
		maps.Copy(expected, extra)
		got.assertFields(t, expected)
		for name, size := range map[string]int{"aggregateSignature": 256, "aggregateSignatureCompressed": 96} {
			var signature hexutil.Bytes
			if err := json.Unmarshal(got[name], &signature); err != nil || len(signature) != size {
				t.Errorf("%s is %s", name, got[name])
			}
		}
	}
	assertNewestAttestation := func(setID uint64) {
		assertResult(callMethod(t, node, "xgr_getILNQuorumAttestation", sent.Route, sent.MessageID, setID), setID, nil)
		assertResult(callMethod(t, node, "xgr_getILNInterchainAttestation", sent.Route, sent.MessageID), setID, nil)
		assertResult(callMethod(t, node, "xgr_getInterchainAttestation", sent.Route), setID, nil)
	}
	assertNewestAttestation(1)

	must(t, env.Net.RotateSet(t.Context(), to))
	set, err := to.ValidatorSet(t.Context())
	must(t, err)
	_, err = node.WaitForAttestation(t.Context(), sent, set.ID)
	must(t, err)
	assertNewestAttestation(set.ID)
	assertResult(callMethod(t, node, "xgr_getILNQuorumAttestation", sent.Route, sent.MessageID, 1), 1,
		expectedFields{"stale": true})
	deliverTransfer(t, env, node, sent)
}

func testIndexerStatus(t *testing.T, env *testbed.Environment) {
	node := env.Validators[0]
	routes := slices.SortedFunc(slices.Values(env.Net.Routes()), func(a, b devnet.Route) int {
		return strings.Compare(a.Key.String(), b.Key.String())
	})
	for _, state := range []string{"ok", "degraded"} {
		setFaults(provider.Faults{Dead: state == "degraded"}, env.Net.Beta)
		var status jsonObject
		var entries []jsonObject
		// A route is "ok" while a scan is under way too.
		must(t, testbed.WaitUntil(t.Context(), "the end of the scans", func() error {
			status, entries = waitForIndexerState(t, node, state), nil
			must(t, json.Unmarshal(status["routes"], &entries))
			if state == "ok" &&
				slices.ContainsFunc(entries, func(e jsonObject) bool { return string(e["blockLag"]) != "0" }) {
				return errors.New("a route lags")
			}
			return nil
		}))
		status.assertFields(t,
			expectedFields{"version": 2, "updatedUnix": nil, "workerAlive": true, "state": state, "routes": nil,
				"rpcProviders": nil})
		assertRPCProviders(t, env, status["rpcProviders"], state == "degraded")
		for i, route := range routes {
			expected := expectedFields{
				"route": route.Key, "source": route.Source.Name, "destination": route.Destination.Name, "state": nil,
				"sourceHead": nil, "scanCursor": nil, "blockLag": nil, "sourceHeadKnown": true, "scanCursorKnown": true,
				"lastSuccessfulScanUnix": nil, "updatedUnix": nil,
			}
			if state == "ok" {
				expected["state"], expected["blockLag"], expected["scanCursor"] = "ok", 0, entries[i]["sourceHead"]
			} else if route.Source == env.Net.Beta {
				expected["state"], expected["error"] = "unavailable", nil
			}
			entries[i].assertFields(t, expected)
		}
	}
	setFaults(provider.Faults{}, env.Net.Beta)
}

// assertRPCProviders checks that encoded lists every endpoint by its label, and shows a failure if isBetaDown.
func assertRPCProviders(t *testing.T, env *testbed.Environment, encoded json.RawMessage, isBetaDown bool) {
	t.Helper()
	var entries []messages.RPCProvider
	must(t, json.Unmarshal(encoded, &entries))
	var actual, expected []string
	for _, e := range entries {
		actual = append(actual, fmt.Sprint(e.ChainID, " ", e.Host, " ", e.Operator, " ", e.Role))
	}
	for _, network := range env.Net.Policy().Networks {
		for _, e := range network.Endpoints {
			expected = append(expected, fmt.Sprint(network.ChainID, " ", e.Label, " ", e.Provider, " own"))
		}
	}
	hasFailure := slices.ContainsFunc(entries, func(e messages.RPCProvider) bool {
		return e.ChainID == env.Net.Beta.ChainID && e.State != messages.ProviderHealthy &&
			e.State != messages.ProviderUnknown
	})
	if !slices.Equal(actual, expected) || isBetaDown && !hasFailure || strings.Contains(string(encoded), "127.0.0.1") {
		t.Errorf("rpcProviders is %s, expected %q; beta is down: %t", encoded, expected, isBetaDown)
	}
}

func testErrorMessages(t *testing.T, node *testbed.Node, sent devnet.SentTransfer) {
	const (
		requestQuorum, getQuorum = "xgr_requestILNQuorum", "xgr_getILNQuorum"
		getBySet, getByMessage   = "xgr_getILNQuorumAttestation", "xgr_getILNInterchainAttestation"
		getByRoute               = "xgr_getInterchainAttestation"
		getValidators            = "xgr_getInterchainValidators"
	)
	route, id, notHex := sent.Route, sent.MessageID, "0x"+strings.Repeat("z", 64)
	assertRejected := func(text, method string, params ...any) {
		t.Helper()
		assertRPCError(t, node, -32603, text, method, params...)
	}
	for method, otherParams := range map[string][]any{
		requestQuorum: {id, 1}, getQuorum: {id}, getBySet: {id, 1}, getByMessage: {id}, getByRoute: {},
	} {
		assertRejected("interchain route is required", method, append([]any{" "}, otherParams...)...)
		assertRejected("invalid interchain route", method, append([]any{"../x"}, otherParams...)...)
		assertRPCError(t, node, -32602, "", method)
	}
	for method, otherParams := range map[string][]any{requestQuorum: {1}, getQuorum: {}, getBySet: {1}} {
		assertRejected("invalid message ID", method, append([]any{route, notHex}, otherParams...)...)
		assertRejected("zero message ID", method, append([]any{route, common.Hash{}}, otherParams...)...)
	}
	assertRejected("ILN message id must be a 32-byte 0x-prefixed hash", getByMessage, route, id.Hex()[2:])
	assertRejected("ILN message id must be hexadecimal", getByMessage, route, notHex)
	assertRejected("route is not configured or discovered locally", requestQuorum, "some-route", id, 1)
	assertRejected("source block is required for bounded ILN quorum lookup", requestQuorum, route, id, 0)
	assertRejected("ILN destination set ID required", getBySet, route, id, 0)
	assertRejected("interchain attestation not found", getBySet, route, id, 99)
	assertRejected("interchain attestation not found", getByMessage, route, common.Hash{3})
	assertRejected("interchain attestation not found", getByRoute, "some-route")
	assertRejected("interchain destination name is required", getValidators, "")
	assertRejected(`interchain destination "gamma" is not configured on this node`, getValidators, "gamma")
	assertRPCError(t, node, -32602, "", requestQuorum, route, id, "0x1")
	assertRPCError(t, node, -32602, "", requestQuorum, route, id, -1)
	assertRPCError(t, node, -32601, "", "xgr_nothing")
}

func testQueueLimits(t *testing.T, env *testbed.Environment) {
	const queueCapacity = 128
	node, route := env.Validators[1], env.Net.ERC20.ToHub.Key
	must(t, testbed.WaitUntilReady(t.Context(), node))
	unknown := route
	for i := range byte(queueCapacity) {
		unknown.ID = common.Hash{1, i}
		callMethod(t, node, "xgr_requestILNQuorum", route, unknown.ID, 1)
		callMethod(t, node, "xgr_requestILNQuorum", unknown, unknown.ID, 1)
	}
	unknown.ID = common.Hash{2}
	assertRPCError(t, node, -32603, "ILN request queue full; retry later", "xgr_requestILNQuorum", route, unknown.ID, 1)
	assertRPCError(t, node, -32603, "ILN discovery hint queue full", "xgr_requestILNQuorum", unknown, unknown.ID, 1)
	deliverTransfer(t, env, node, sendTransfer(t, env.Net.ERC20.ToHub))
}
