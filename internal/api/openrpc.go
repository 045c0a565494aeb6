package api

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"
	gethrpc "github.com/ethereum/go-ethereum/rpc"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

// openRPCJSONBytes is the approximate length of the OpenRPC document.
const openRPCJSONBytes = 32 << 10

// discoverMethodPattern matches OpenRPC's method name. go-ethereum routes only names with an underscore.
var discoverMethodPattern = regexp.MustCompile(`"method"\s*:\s*"rpc\.discover"`)

// methodDescription holds a method's summary and parameter names, which reflection does not provide.
type methodDescription struct {
	summary string
	params  []string
}

// methodDescriptions has an entry for each served method.
var methodDescriptions = map[string]methodDescription{
	"eth_chainId":           {"The hub's chain ID", nil},
	"trestle_listTransfers": {"One page of the transfers that match a filter", []string{"filter"}},
	"trestle_getTransfer":   {"The transfer of a message ID or source transaction hash, or null", []string{"id"}},
	"trestle_getDelivery":   {"The transaction that delivers a message", []string{"messageId"}},
	"trestle_subscribe": {
		"WebSocket only: sends each attestation as a trestle_subscription notification", []string{"topic", "options"},
	},
	"trestle_unsubscribe":  {"WebSocket only: ends a subscription", []string{"subscription"}},
	"xgr_requestILNQuorum": {"Hints that a transfer exists", []string{"route", "messageId", "sourceBlockNumber"}},
	"xgr_requestILNQuorumWithSourceTx": {
		"Hints that a transfer exists in a transaction",
		[]string{"route", "messageId", "sourceBlockNumber", "sourceTxHash"},
	},
	"xgr_getILNQuorum":                {"A message's quorum status", []string{"route", "messageId"}},
	"xgr_getILNQuorumAttestation":     {"A message's attestation under a set", []string{"route", "messageId", "setId"}},
	"xgr_getILNInterchainAttestation": {"A message's last attestation", []string{"route", "messageId"}},
	"xgr_getInterchainAttestation":    {"A route's last attestation", []string{"route"}},
	"xgr_getInterchainValidators":     {"A network's validator set", []string{"network"}},
	"xgr_getILNGovernanceQuorum":      {"The quorum of a fee proposal", []string{"proposalId"}},
	"xgr_getILNIndexerStatus":         {"The state of each route's scan, and of each endpoint", nil},
}

// listSignatures returns the function type of each served method, by name.
func listSignatures() map[string]reflect.Type {
	signatures := map[string]reflect.Type{}
	services := map[string]reflect.Value{
		"xgr": reflect.ValueOf(&xgrService{}), "trestle": reflect.ValueOf(&trestleService{}),
		"eth": reflect.ValueOf(ethService{}),
	}
	for namespace, service := range services {
		for method, value := range service.Methods() {
			signatures[namespace+"_"+strings.ToLower(method.Name[:1])+method.Name[1:]] = value.Type()
		}
	}
	// Reflection misses these: GetILNIndexerStatus returns encoded JSON, and socket implements the subscription
	// methods.
	signatures["xgr_getILNIndexerStatus"] = reflect.TypeFor[func() messages.IndexerStatus]()
	signatures["trestle_subscribe"] = reflect.TypeFor[func(string, *subscribeOptions) gethrpc.ID]()
	signatures["trestle_unsubscribe"] = reflect.TypeFor[func(gethrpc.ID) bool]()
	return signatures
}

// OpenRPCDocument is the result of rpc.discover.
type OpenRPCDocument struct {
	Version string `json:"openrpc"`
	Info    struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	} `json:"info"`
	Methods    []openRPCMethod `json:"methods"`
	Components struct {
		Schemas map[string]*jsonschema.Schema `json:"schemas"`
	} `json:"components"`
}

type openRPCMethod struct {
	Name           string              `json:"name"`
	Summary        string              `json:"summary"`
	ParamStructure string              `json:"paramStructure"`
	Params         []contentDescriptor `json:"params"`
	Result         contentDescriptor   `json:"result"`
}

type contentDescriptor struct {
	Name       string             `json:"name"`
	IsRequired bool               `json:"required,omitempty"`
	Schema     *jsonschema.Schema `json:"schema"`
}

// mustBuildSchema returns the JSON schema of goType. It panics for a type that JSON cannot encode.
func mustBuildSchema(goType reflect.Type) *jsonschema.Schema {
	options := jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{}}
	for _, textType := range []reflect.Type{
		reflect.TypeFor[common.Hash](), reflect.TypeFor[common.Address](), reflect.TypeFor[hexutil.Bytes](),
		reflect.TypeFor[hexutil.Uint64](), reflect.TypeFor[xita.RouteKey](), reflect.TypeFor[xita.Wei](),
		reflect.TypeFor[xita.PublicKey](), reflect.TypeFor[xita.ChecksumAddress](), reflect.TypeFor[xita.Recipient](),
	} {
		options.TypeSchemas[textType] = &jsonschema.Schema{Type: "string"}
	}
	schema, err := jsonschema.ForType(goType, &options)
	if err != nil {
		panic(fmt.Sprintf("api: no JSON schema for %s: %v", goType, err))
	}
	return schema
}

func describeMethod(name string, signature reflect.Type) openRPCMethod {
	description := methodDescriptions[name]
	method := openRPCMethod{
		Name: name, Summary: description.summary, ParamStructure: "by-position", Params: []contentDescriptor{},
		Result: contentDescriptor{Name: "result", Schema: mustBuildSchema(signature.Out(0))},
	}
	for param := range signature.Ins() {
		if param != reflect.TypeFor[context.Context]() {
			method.Params = append(method.Params, contentDescriptor{
				description.params[len(method.Params)], param.Kind() != reflect.Pointer, mustBuildSchema(param),
			})
		}
	}
	return method
}

var getOpenRPCDocument = sync.OnceValue(func() *OpenRPCDocument {
	document, signatures := &OpenRPCDocument{Version: "1.3.2"}, listSignatures()
	document.Info.Title, document.Info.Version = "Trestle", "1.0.0"
	for _, name := range slices.Sorted(maps.Keys(signatures)) {
		document.Methods = append(document.Methods, describeMethod(name, signatures[name]))
	}
	document.Components.Schemas = map[string]*jsonschema.Schema{
		"AttestationEvent": mustBuildSchema(reflect.TypeFor[AttestationEvent]()),
	}
	return document
})

// discoveryService adds rpc_discover to go-ethereum's rpc namespace.
type discoveryService struct{}

// Discover returns the OpenRPC document.
func (discoveryService) Discover(ctx context.Context) (*OpenRPCDocument, error) {
	if !reserveResponseBytes(ctx, openRPCJSONBytes) {
		return nil, errResponseLimit
	}
	return getOpenRPCDocument(), nil
}
