package binary

import (
	"encoding/json"
	"strings"
	"testing"

	gethrpc "github.com/ethereum/go-ethereum/rpc"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/testbed"
)

// testTransferMethods requires that sent is attested and undelivered, and is the only transfer.
func testTransferMethods(t *testing.T, node *testbed.Node, route devnet.Route, sent devnet.SentTransfer) {
	transfer := callMethod(t, node, "trestle_getTransfer", sent.MessageID)
	transfer.assertFields(t, expectedFields{
		"messageId": sent.MessageID, "txHash": sent.TxHash, "block": sent.Block, "route": sent.Route, "routeLabel": nil,
		"source": route.Source.Name, "destination": route.Destination.Name, "stage": "attested", "token": nil,
		"symbol": nil, "decimals": 18, "amount": devnet.EtherToWei(1).String(), "sender": nil, "fee": nil,
		"recipient": "0x000000000000000000000000000000000000beef", "times": nil, "attestations": nil,
		"deliveryTxHash": json.RawMessage("null"),
	})
	callMethod(t, node, "trestle_getDelivery", sent.MessageID).assertFields(t, expectedFields{
		"chainId": route.Destination.ChainID, "to": route.Destination.Mailbox, "data": nil, "setId": 1,
	})

	client, err := gethrpc.DialContext(t.Context(), strings.Replace(node.URL, "http", "ws", 1))
	must(t, err)
	defer client.Close()
	events := make(chan struct{ Transfer jsonObject })
	options := map[string]string{"cursor": "oldest"}
	subscription, err := client.Subscribe(t.Context(), "trestle", events, "attestations", options)
	must(t, err)
	select {
	case event := <-events:
		if actual := string(event.Transfer["messageId"]); actual != string(transfer["messageId"]) {
			t.Errorf("the first event is of message %s, expected %s", actual, sent.MessageID)
		}
	case err := <-subscription.Err():
		t.Fatal(err)
	}

	assertResultsMatchSchemas(t, node, map[string][]any{
		"eth_chainId":                     nil,
		"trestle_listTransfers":           {map[string]string{"network": route.Source.Name}},
		"trestle_getTransfer":             {sent.TxHash},
		"trestle_getDelivery":             {sent.MessageID},
		"xgr_getILNQuorum":                {sent.Route, sent.MessageID},
		"xgr_getILNInterchainAttestation": {sent.Route, sent.MessageID},
		"xgr_getInterchainValidators":     {route.Destination.Name},
		"xgr_getILNIndexerStatus":         nil,
	})
}

// assertResultsMatchSchemas calls each method of paramsByMethod, and validates its result with rpc.discover's schema.
func assertResultsMatchSchemas(t *testing.T, node *testbed.Node, paramsByMethod map[string][]any) {
	var document struct {
		Methods []struct {
			Name   string
			Result struct{ Schema *jsonschema.Schema }
		}
	}
	must(t, node.Call(t.Context(), &document, "rpc.discover"))
	for _, method := range document.Methods {
		params, isListed := paramsByMethod[method.Name]
		if !isListed {
			continue
		}
		delete(paramsByMethod, method.Name)
		schema, err := method.Result.Schema.Resolve(nil)
		must(t, err)
		var result any
		must(t, node.Call(t.Context(), &result, method.Name, params...))
		if err := schema.Validate(result); err != nil || result == nil {
			t.Errorf("%s: result %v does not match its schema: %v", method.Name, result, err)
		}
	}
	if len(paramsByMethod) > 0 {
		t.Errorf("rpc.discover lacks %v", paramsByMethod)
	}
}
