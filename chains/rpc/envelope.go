package rpc

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"strings"
)

// Request is one call of a batch. Its fields are the arguments of Call, and its error.
type Request struct {
	Method string
	Params any
	Result any
	Err    error
}

// The methods whose errors are classified specially.
const (
	methodLogs     = "eth_getLogs"
	methodSend     = "eth_sendRawTransaction"
	methodEstimate = "eth_estimateGas"
)

// isIdempotent reports whether the request only reads.
func (r *Request) isIdempotent() bool { return r.Method != methodSend }

type envelope struct {
	Version string `json:"jsonrpc"`
	ID      int    `json:"id"`
	Method  string `json:"method"`
	Params  any    `json:"params"`
}

func (r *Request) newEnvelope(id int) envelope {
	if r.Params == nil {
		return envelope{"2.0", id, r.Method, []any{}}
	}
	return envelope{"2.0", id, r.Method, r.Params}
}

// response is a JSON-RPC response. Its members stay raw, because providers differ in their types.
type response struct {
	ID     json.RawMessage `json:"id"`
	Result json.RawMessage `json:"result"`
	Error  json.RawMessage `json:"error"`
}

func isPresent(member json.RawMessage) bool { return len(member) > 0 && string(member) != "null" }

// hasError reports whether the response has an error. Some RPC gateways send an empty one beside a result.
func (r response) hasError() bool {
	isEmpty := slices.Contains([]string{`{}`, `""`, `false`, `0`}, string(r.Error))
	return isPresent(r.Error) && (!isEmpty || !isPresent(r.Result))
}

// parseID returns zero, which no request uses, if the id is not an integer.
func (r response) parseID() int { return parseInteger(r.ID) }

// parseInteger reads a JSON number, which some RPC gateways send as a string. It returns zero for anything else.
func parseInteger(value json.RawMessage) int {
	n, err := strconv.ParseInt(strings.Trim(string(value), `"`), 10, 32)
	if err != nil {
		return 0
	}
	return int(n)
}

// decode stores the result of response in request.Result, or returns why there is none.
func (c *Client) decode(request *Request, reply reply, response response) *Error {
	if response.hasError() {
		return c.classifyErrorBody(request.Method, KindRPC, reply.status, response.Error)
	}
	if err := json.Unmarshal(response.Result, request.Result); err != nil {
		return newMalformedError(err)
	}
	return nil
}

// classifyInvalidReply returns the error for a complete HTTP reply that is not a response to the request.
func (c *Client) classifyInvalidReply(method string, reply reply, response response, parseError error) *Error {
	switch {
	case response.hasError():
		return c.classifyErrorBody(method, KindRPC, reply.status, response.Error)
	case !reply.isSuccess():
		return c.classifyErrorBody(method, KindHTTP, reply.status, reply.body)
	}
	failure := newMalformedError(parseError)
	// RPC gateways also send plain-text errors with status 200. A body over maxErrorText is a corrupt result instead.
	if len(reply.body) <= maxErrorText && response.Result == nil {
		failure = c.classifyErrorBody(method, KindMalformed, reply.status, reply.body)
		failure.Causes = ExtractCauses(parseError)
	}
	return failure
}

func newMalformedError(err error) *Error {
	return &Error{Class: Transient, Kind: KindMalformed, Causes: ExtractCauses(err)}
}

// classifyErrorBody classifies body: a JSON-RPC error object, or any text that was sent instead of one.
func (c *Client) classifyErrorBody(method string, kind Kind, status int, body []byte) *Error {
	var object struct {
		Code    json.RawMessage `json:"code"`
		Message string          `json:"message"`
		Data    json.RawMessage `json:"data"`
		Details json.RawMessage `json:"details"`
	}
	providerError := ProviderError{HTTPStatus: status, Message: string(body)}
	if json.Unmarshal(body, &object) == nil && (object.Message != "" || object.Code != nil) {
		providerError.Code = parseInteger(object.Code)
		providerError.Message, providerError.Data = object.Message, object.Data
		if !isPresent(object.Data) && isPresent(object.Details) {
			providerError.Data = object.Details
		}
	}
	failure := Classify(providerError)
	if method == methodSend || method == methodEstimate {
		failure = reclassifyTransactionError(providerError, failure)
	}
	if method == methodSend {
		failure.Pool = new(ClassifyPoolError(providerError))
	}
	failure.Kind = kind
	// Some nodes also reject a log query's size with a bare "limit exceeded". It counts as throttling only at an
	// endpoint that is known to throttle.
	failure.mayBeSizeLimit = method == methodLogs && failure.Class == RateLimited && failure.Wait == 0 &&
		!providerError.isExplicitThrottling() && c.LearnedRate() == 0
	if c.config.ClassifyError != nil {
		failure.Class = cmp.Or(c.config.ClassifyError(method, providerError), failure.Class)
	}
	return failure
}
