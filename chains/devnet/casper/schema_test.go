package casper_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/devnet/casper"
	reader "github.com/trestle/trestle/chains/relayers/casper"
	"github.com/trestle/trestle/internal/shareddata"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func startNode(t *testing.T, options casper.Options) *casper.Node {
	options.Relayers, options.Threshold = []common.Address{{0xa1}, {0xb2}}, 2
	node := must(casper.Start(options))
	t.Cleanup(node.Close)
	return node
}

type rpcReply struct {
	Result json.RawMessage
	Error  struct{ Code int }
}

func callNode(t *testing.T, node *casper.Node, method, params string) (r rpcReply) {
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":"a","method":%q,"params":%s}`, method, params)
	response, err := http.Post(node.URL, "application/json", strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if err := json.NewDecoder(response.Body).Decode(&r); err != nil {
		t.Fatal(err)
	}
	return r
}

// The schema is that of API 2.0.0, so it knows neither the 1.x forms nor entity_addr.
func TestOpenRPCSchemaConformance(t *testing.T) {
	data := shareddata.Read(t, "casper/openrpc-schema.json")
	var document struct {
		Methods []struct {
			Name   string
			Params []struct {
				Name     string
				Required bool
			}
		}
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	if err := errors.Join(json.Unmarshal(data, &document),
		compiler.AddResource("urn:casper", must(jsonschema.UnmarshalJSON(bytes.NewReader(data))))); err != nil {
		t.Fatal(err)
	}
	validateSchema := func(pointer string, value json.RawMessage) {
		schema := must(compiler.Compile("urn:casper#/methods/" + pointer + "/schema"))
		if err := schema.Validate(must(jsonschema.UnmarshalJSON(bytes.NewReader(value)))); err != nil {
			t.Errorf("%s: %v", value, err)
		}
	}
	checkedCount := 0
	for _, options := range []casper.Options{{}, {Odra: true}, {Dialect: casper.Entities}} {
		node := startNode(t, options)
		node.Upgrade()
		node.Edit(func(c *casper.Contract) { c.Disabled = true })
		layout := reader.Layout{}
		if options.Odra {
			layout.Style = reader.Odra
		}
		must(reader.New(reader.Config{
			Endpoint: chains.Endpoint{URL: chains.Secret(node.URL), Budget: 1000}, ChainName: casper.ChainName,
			Package: must(reader.ParsePackage(node.Package())), Layout: must(layout.Resolve()),
			Limits: chains.ListLimits{MaxRelayers: 2, MaxBlockAge: time.Minute},
		}).FetchRelayers(t.Context()))

		for _, sent := range append(node.TakeCalls(),
			casper.Call{Method: "chain_get_state_root_hash", Params: []byte("{}")}) {
			var params map[string]json.RawMessage
			_ = json.Unmarshal(sent.Params, &params)
			for m, method := range document.Methods {
				if method.Name != sent.Method {
					continue
				}
				for p, param := range method.Params {
					if params[param.Name] != nil || param.Required {
						validateSchema(fmt.Sprintf("%d/params/%d", m, p), params[param.Name])
					}
					delete(params, param.Name)
				}
				if len(params) > 0 {
					t.Errorf("%s has unknown parameters: %s", sent.Method, sent.Params)
				}
				validateSchema(fmt.Sprintf("%d/result", m), callNode(t, node, sent.Method, string(sent.Params)).Result)
				checkedCount++
			}
		}
	}
	if checkedCount != 3*9 {
		t.Errorf("checked %d calls", checkedCount)
	}
}

func TestUnpinnedReadIsRecorded(t *testing.T) {
	node := startNode(t, casper.Options{})
	if r := callNode(t, node, "query_global_state", `{"key":"`+node.Package()+`"}`); r.Result == nil {
		t.Errorf("got %+v", r)
	}
	if calls := node.TakeCalls(); len(calls) != 1 || !calls[0].Unpinned {
		t.Errorf("got %+v", calls)
	}
}

func TestInvalidRequestsAreRejected(t *testing.T) {
	node := startNode(t, casper.Options{})
	for params, code := range map[string]int{
		`{"key":"hash-00","extra":1}`: -32602,
		`{"key":"hash-00"}`:           -32003,
		`{"key":"hash-00","state_identifier":{"StateRootHash":"00"}}`: -32012,
	} {
		if r := callNode(t, node, "query_global_state", params); r.Error.Code != code {
			t.Errorf("%s: got %+v", params, r)
		}
	}
	response, err := http.Post(node.URL, "application/json; charset=utf-8", strings.NewReader("{}"))
	if err != nil || response.Body.Close() != nil || response.StatusCode != http.StatusUnsupportedMediaType {
		t.Errorf("with a charset: %v, %v", response, err)
	}
}

func TestControlMethods(t *testing.T) {
	node := startNode(t, casper.Options{})
	callNode(t, node, "devnet_upgrade", "{}")
	callNode(t, node, "devnet_setRelayer", `{"address":"`+common.Address{0xa1}.Hex()+`","authorized":false}`)
	callNode(t, node, "devnet_setProcessed", `{"id":"`+common.Hash{1}.Hex()+`"}`)
	node.Change(func(v []casper.Contract) []casper.Contract {
		if len(v) != 2 || !v[0].Flags[common.Address{0xa1}] || v[1].Flags[common.Address{0xa1}] ||
			!v[1].Processed[common.Hash{1}] {
			t.Errorf("got %+v", v)
		}
		return v
	})
	callNode(t, node, "devnet_setFaults", `{"fail":"throttled"}`)
	if r := callNode(t, node, "info_get_status", "{}"); r.Error.Code != 429 {
		t.Errorf("got %+v", r)
	}
	if calls := string(callNode(t, node, "devnet_calls", "{}").Result); strings.Count(calls, `"method"`) != 1 {
		t.Errorf("got %s", calls)
	}
}
