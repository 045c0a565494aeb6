package provider

import (
	"bytes"
	"encoding/json"
	"errors"

	"github.com/ethereum/go-ethereum/rpc"
)

type call struct {
	ID     json.RawMessage   `json:"id"`
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
}

type reply struct {
	Version string          `json:"jsonrpc"`
	ID      json.RawMessage `json:"id"`
	Result  json.RawMessage `json:"result,omitempty"`
	Error   *rpcError       `json:"error,omitempty"`
}

type rpcError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
	Data    any    `json:"data,omitempty"`
}

func (e *rpcError) Error() string { return e.Message }

// object is a JSON object whose members pass through as they are, unless they are set.
type object map[string]json.RawMessage

var null = json.RawMessage("null")

// parseRequest decodes a single call or a batch. Without an error it returns at least one call.
func parseRequest(body []byte) (calls []call, isBatch bool, err error) {
	if !bytes.HasPrefix(bytes.TrimSpace(body), []byte("[")) {
		calls = make([]call, 1)
		return calls, false, json.Unmarshal(body, &calls[0])
	}
	err = json.Unmarshal(body, &calls)
	if err == nil && len(calls) == 0 {
		err = errors.New("empty batch")
	}
	return calls, true, err
}

// newErrorReply returns the reply for err. It preserves the code and data of an error from the chain.
func newErrorReply(id json.RawMessage, err error) reply {
	e := &rpcError{Code: -32000, Message: err.Error()}
	if providerErr, ok := errors.AsType[*rpcError](err); ok {
		e = providerErr
	}
	if codeErr, ok := errors.AsType[rpc.Error](err); ok {
		e.Code = codeErr.ErrorCode()
	}
	if dataErr, ok := errors.AsType[rpc.DataError](err); ok {
		e.Data = dataErr.ErrorData()
	}
	return reply{Version: "2.0", ID: id, Error: e}
}

// decode returns the zero value if text is absent or malformed. The chain itself rejects malformed requests.
func decode[T any](text json.RawMessage) (value T) {
	_ = json.Unmarshal(text, &value)
	return value
}

// encode marshals value. That cannot fail for this package's types.
func encode[T any](value T) json.RawMessage {
	text, _ := json.Marshal(value)
	return text
}

func (c call) getParam(i int) json.RawMessage {
	if i < len(c.Params) {
		return c.Params[i]
	}
	return nil
}

// withParam returns c with parameter i set to value.
func (c call) withParam(i int, value json.RawMessage) call {
	params := make([]json.RawMessage, max(len(c.Params), i+1))
	copy(params, c.Params)
	params[i] = value
	c.Params = params
	return c
}
