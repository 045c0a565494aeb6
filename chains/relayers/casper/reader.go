// Package casper reads the relayer contract on a Casper chain, through the three JSON-RPC methods that this needs.
package casper

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/clients"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages"
)

// DefaultBudget is the calls per second of an endpoint that sets none. With a burst of the same size, no second exceeds
// the ten calls per method that a node allows by default.
const DefaultBudget = 5

const (
	methodStatus     = "info_get_status"
	methodQuery      = "query_global_state"
	methodDictionary = "state_get_dictionary_item"
)

// maxReplyBytes is the size limit of a reply in bytes. It allows for Merkle proofs and peer lists.
const maxReplyBytes = 4 << 20

// Config holds the contract's location and storage layout.
type Config struct {
	Endpoint  chains.Endpoint
	ChainName string
	Package   Package
	// Layout must have passed Resolve.
	Layout Layout
	Limits chains.ListLimits
	// Timeout covers one request to the last byte of its reply. Zero means rpc.DefaultTimeout.
	Timeout time.Duration
	OnCall  rpc.Hook
}

// Reader reads one package through one node. It is safe for concurrent use, and caches nothing between reads.
// Its errors are *messages.ListFailure values.
type Reader struct {
	config Config
	client chains.ListClient
}

// New returns a reader. It does no I/O.
func New(config Config) *Reader {
	endpoint := config.Endpoint
	endpoint.URL, endpoint.Budget = CanonicalURL(endpoint.URL), cmp.Or(endpoint.Budget, DefaultBudget)
	options := rpc.Config{
		Timeout: config.Timeout, MaxReply: maxReplyBytes, OnCall: config.OnCall, ClassifyError: classifyAbsentEntry,
	}
	return &Reader{config, chains.NewListClient("casper", clients.NewClient(endpoint, options))}
}

// CanonicalURL returns the URL that is called for a node's address: its path always ends in /rpc.
func CanonicalURL(address chains.Secret) chains.Secret {
	parsed, err := url.Parse(address.Reveal())
	if err != nil {
		return address // Each call then fails, without showing it.
	}
	parsed.Host, parsed.Fragment = strings.ToLower(parsed.Host), ""
	appendRPCPath := func(path string) string {
		return strings.TrimSuffix(strings.TrimRight(path, "/"), "/rpc") + "/rpc"
	}
	parsed.Path, parsed.RawPath = appendRPCPath(parsed.Path), appendRPCPath(parsed.EscapedPath())
	return chains.Secret(parsed.String())
}

// Close drops the idle connections.
func (r *Reader) Close() { r.client.Close() }

// FetchRelayers reads the list from the newest enabled contract at one state root, with 4 + 2N requests.
func (r *Reader) FetchRelayers(ctx context.Context) (messages.RelayerList, error) {
	state, err := r.fetchSnapshot(ctx)
	if err != nil {
		return messages.RelayerList{}, err
	}
	list, err := chains.ReadRelayers(ctx, state)
	if err != nil {
		return messages.RelayerList{}, err
	}
	list.Contract, list.Block, list.StateRoot = state.contract.key(), state.height, state.root
	return list, nil
}

// IsProcessed reports whether the contract has processed event id. It returns false only for a stored false, or for the
// node's explicit error that the entry is absent.
func (r *Reader) IsProcessed(ctx context.Context, id common.Hash) (bool, error) {
	state, err := r.fetchSnapshot(ctx)
	if err != nil {
		return false, err
	}
	processed, err := readValue(
		ctx,
		state,
		chains.StageProcessed,
		r.config.Layout.deriveProcessedKey(id),
		clValue.decodeBool,
	)
	if failure, isFailure := errors.AsType[*messages.ListFailure](err); isFailure &&
		failure.Class == string(classAbsent) && failure.Kind == string(rpc.KindRPC) {
		return false, nil
	}
	return processed, err
}

// fetchSnapshot reads the newest state root, and resolves the package's current contract at it.
func (r *Reader) fetchSnapshot(ctx context.Context) (*snapshot, error) {
	// One status call returns the chain name, the state root and its age.
	var status struct {
		Name  string `json:"chainspec_name"`
		Block *struct {
			Time   time.Time `json:"timestamp"`
			Height uint64    `json:"height"`
			Root   string    `json:"state_root_hash"`
		} `json:"last_added_block_info"`
	}
	state := &snapshot{Reader: r}
	err := r.client.Call(ctx, chains.StageStateRoot, methodStatus, struct{}{}, &status, func() error {
		if status.Name != r.config.ChainName {
			return fmt.Errorf("the node does not serve the chain %s: check its URL and the chain name",
				r.config.ChainName)
		}
		if status.Block == nil {
			return errors.New("the node has no block yet")
		}
		root, isValid := parseDigest(status.Block.Root, "")
		if !isValid {
			return errors.New("the state root is not 64 hex digits")
		}
		state.root, state.height = root, status.Block.Height
		return r.config.Limits.CheckAge(time.Since(status.Block.Time))
	})
	if err != nil {
		return nil, err
	}
	return state, state.resolveContract(ctx, r.config.Package)
}

// classAbsent is the class of a provider error which proves that a dictionary has no such entry.
const classAbsent rpc.Class = "absent"

const codeQueryFailed = -32003

// classifyAbsentEntry returns classAbsent if providerError means an absent dictionary entry. The error code alone is
// not enough: it is also used for missing contracts and state roots.
func classifyAbsentEntry(method string, providerError rpc.ProviderError) rpc.Class {
	if method != methodDictionary || providerError.Code != codeQueryFailed ||
		providerError.HTTPStatus != http.StatusOK {
		return ""
	}
	var data string
	_ = json.Unmarshal(providerError.Data, &data) // Data of any other type is ignored.
	isLegacy := func(text string) bool {
		return strings.Contains(text, "ValueNotFound") && strings.Contains(text, "Key::Dictionary(")
	}
	if data == "value was not found in the global state" || isLegacy(data) || isLegacy(providerError.Message) {
		return classAbsent
	}
	return ""
}
