package api

import (
	"regexp"
	"strings"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/common/hexutil"

	"github.com/trestle/trestle/messages/xita"
)

// rpcError is a JSON-RPC error. Its text is fixed by XITA, unless docs/rpc.md marks it as Trestle's own.
type rpcError string

func (r rpcError) Error() string { return string(r) }

// ErrorCode implements go-ethereum's rpc.Error. XGR's node uses this code for all of these errors.
func (rpcError) ErrorCode() int { return -32603 }

const (
	errUnavailable rpcError = "ILN worker not available"
	errStorage     rpcError = "ILN storage unavailable"
	errNotFound    rpcError = "interchain attestation not found"
)

var routeNamePattern = regexp.MustCompile(`^[a-z0-9_-]+$`)

func normalize(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// parseRoute parses a route name. A well-formed name that is not a directed route's gives the zero key, which matches
// no route.
func parseRoute(name string) (xita.RouteKey, error) {
	name = normalize(name)
	switch {
	case name == "":
		return xita.RouteKey{}, rpcError("interchain route is required")
	case !routeNamePattern.MatchString(name):
		return xita.RouteKey{}, rpcError("invalid interchain route")
	}
	if key, err := xita.ParseRouteKey(name); err == nil {
		return key, nil
	}
	return xita.RouteKey{}, nil
}

// parseHash parses text as a 32-byte hash. paramName is the subject of the error message.
func parseHash(text, paramName string) (common.Hash, error) {
	text = normalize(text)
	if len(text) != 2+2*common.HashLength || !strings.HasPrefix(text, "0x") {
		return common.Hash{}, rpcError(paramName + " must be a 32-byte 0x-prefixed hash")
	}
	raw, err := hexutil.Decode(text)
	if err != nil {
		return common.Hash{}, rpcError(paramName + " must be hexadecimal")
	}
	return common.Hash(raw), nil
}

func parseSourceTxHash(text string) (common.Hash, error) {
	const prefix = "invalid source transaction hash: "
	hash, err := parseHash(text, prefix+"it")
	if err == nil && hash == (common.Hash{}) {
		err = rpcError(prefix + "it must not be zero")
	}
	return hash, err
}

func parseMessage(route, message string) (xita.RouteKey, common.Hash, error) {
	key, err := parseRoute(route)
	if err != nil {
		return key, common.Hash{}, err
	}
	id, err := parseHash(message, "ILN message id")
	switch {
	case err != nil:
		return key, id, rpcError("invalid message ID")
	case id == common.Hash{}:
		return key, id, rpcError("zero message ID")
	}
	return key, id, nil
}
