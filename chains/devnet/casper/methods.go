package casper

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"golang.org/x/crypto/blake2b"
)

// rpcError is a JSON-RPC error.
type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    string `json:"data,omitempty"`
}

var (
	errInvalidParams     = &rpcError{-32602, "Invalid params", "Failed to parse 'params' field"}
	errMethodNotFound    = &rpcError{-32601, "Method not found", ""}
	errStateRootNotFound = &rpcError{
		-32012, "No such state root",
		"request for global state item has failed: could not find the provided state root hash",
	}
	errDictionaryNotFound = &rpcError{
		-32018, "Node request failure", "request for dictionary item has failed: dictionary URef not found",
	}
	errThrottled = &rpcError{429, "Request throttled", "retry-after 0.0873s"}
)

func (d Dialect) newNotFoundError(key string) *rpcError {
	text := fmt.Sprintf("ValueNotFound(%q)", "Failed to find base key at path: "+key)
	switch d {
	case V14:
		return &rpcError{-32003, "state query failed: " + text, ""}
	case V15:
		return &rpcError{-32003, "Query failed", text}
	}
	return &rpcError{-32003, "Query failed", "value was not found in the global state"}
}

// decodeStrict decodes params into target, and reports success. Like a real node, it rejects unknown fields.
func decodeStrict(params json.RawMessage, target any) bool {
	decoder := json.NewDecoder(bytes.NewReader(params))
	decoder.DisallowUnknownFields()
	return decoder.Decode(target) == nil
}

// serveCall runs a method of the Casper API.
func (n *Node) serveCall(call Call) (result object, failure *rpcError) {
	n.mu.Lock()
	defer n.mu.Unlock()
	switch call.Method {
	case "info_get_status":
		result = n.buildStatus()
	case "chain_get_state_root_hash":
		result = object{"state_root_hash": n.tip().root}
	case "query_global_state":
		result, failure = n.queryGlobalState(call)
	case "state_get_dictionary_item":
		result, failure = n.getDictionaryItem(call)
	default:
		failure = errMethodNotFound
	}
	if failure != nil {
		return nil, failure
	}
	result["api_version"] = "2.0.0"
	if n.options.Dialect.isLegacy() {
		result["api_version"] = string(n.options.Dialect) + ".8"
	}
	return result, nil
}

func (n *Node) buildStatus() object {
	tip := n.tip()
	timestamp := time.Now().Add(-time.Duration(n.faults.StalledSeconds) * time.Second).UTC().
		Format("2006-01-02T15:04:05.000Z")
	key := "01" + deriveHash("validator", 0)
	return object{
		"protocol_version":         "2.0.0",
		"build_version":            "stand-in",
		"chainspec_name":           ChainName,
		"peers":                    []object{},
		"starting_state_root_hash": n.blocks[0].root,
		"our_public_signing_key":   key,
		"round_length":             "8s",
		"next_upgrade":             nil,
		"uptime":                   "1s",
		"reactor_state":            "Validate",
		"last_progress":            timestamp,
		"block_sync":               object{"historical": nil, "forward": nil},
		"available_block_range":    object{"low": 0, "high": tip.height},
		"latest_switch_block_hash": deriveHash("block", 0),
		"last_added_block_info": object{
			"hash": deriveHash("block", tip.height), "timestamp": timestamp, "era_id": 1, "height": tip.height,
			"state_root_hash": tip.root, "creator": key,
		},
	}
}

// findBlock returns the block of root. Like a real node, it uses the tip if root is empty.
func (n *Node) findBlock(root string) (block, bool) {
	if root == "" {
		return n.tip(), true
	}
	if i := slices.IndexFunc(n.blocks, func(b block) bool { return b.root == root }); i >= 0 {
		return n.blocks[i], true
	}
	return block{}, false
}

func (n *Node) queryGlobalState(call Call) (object, *rpcError) {
	var params struct {
		State *struct{ StateRootHash string } `json:"state_identifier"`
		Key   string                          `json:"key"`
		Path  []string                        `json:"path"`
	}
	if !decodeStrict(call.Params, &params) || params.Key == "" {
		return nil, errInvalidParams
	}
	block, isKnown := n.findBlock(call.Root)
	if !isKnown {
		return nil, errStateRootNotFound
	}
	var stored object
	if contract, found := n.findContract(block, params.Key); found && len(params.Path) == 1 {
		stored = contract.encodeStorage(n.options.Odra).namedKeys[params.Path[0]]
	} else if pkg, found := n.findPackage(block, params.Key); found && len(params.Path) == 0 {
		stored = pkg
	}
	if stored == nil {
		return nil, n.options.Dialect.newNotFoundError("Key::Hash(" + params.Key + ")")
	}
	return object{"block_header": nil, "stored_value": stored, "merkle_proof": "00000000"}, nil
}

func (n *Node) getDictionaryItem(call Call) (object, *rpcError) {
	var params struct {
		Root       string `json:"state_root_hash"`
		Identifier map[string]struct {
			Key  string `json:"key"`
			Name string `json:"dictionary_name"`
			Item string `json:"dictionary_item_key"`
		} `json:"dictionary_identifier"`
	}
	if !decodeStrict(call.Params, &params) || params.Root == "" || len(params.Identifier) != 1 {
		return nil, errInvalidParams
	}
	dialect, variant := n.options.Dialect, "ContractNamedKey"
	if dialect.hasEntities() {
		variant = "EntityNamedKey"
	}
	identifier := params.Identifier[variant]
	block, _ := n.findBlock(call.Root) // An unknown root yields a block without contracts.
	contract, found := n.findContract(block, identifier.Key)
	dictionary := contract.encodeStorage(n.options.Odra).dictionaries[identifier.Name]
	switch {
	case !found && dialect.isLegacy():
		return nil, dialect.newNotFoundError("Key::Hash(" + identifier.Key + ")")
	case dictionary == nil && dialect.isLegacy():
		return nil, &rpcError{-32010, "Failed to get dictionary URef", "seed uref not in named keys"}
	case !found || dictionary == nil:
		return nil, errDictionaryNotFound
	}
	seed := blake2b.Sum256([]byte(identifier.Key + identifier.Name))
	sum := blake2b.Sum256(append(seed[:], identifier.Item...))
	address := hex.EncodeToString(sum[:])
	if dictionary[identifier.Item] == nil {
		return nil, dialect.newNotFoundError("Key::Dictionary(" + address + ")")
	}
	return object{
		"dictionary_key": "dictionary-" + address,
		"stored_value":   dictionary[identifier.Item],
		"merkle_proof":   "00000000",
	}, nil
}
