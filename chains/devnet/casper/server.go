package casper

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/time/rate"
)

const (
	maxBodyBytes = 2_621_440
	// MaxCalls is the maximum number of recorded calls. The oldest are discarded.
	MaxCalls = 10_000
)

// Call is one request that the node received.
type Call struct {
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Time   time.Time       `json:"time"`
	// Root is the state root that the call named.
	Root string `json:"root,omitempty"`
	// Unpinned marks a read of state that named no root.
	Unpinned bool `json:"unpinned,omitempty"`
}

// Failure is a failure mode of a call.
type Failure string

// The failures.
const (
	DroppedConnection Failure = "dead"      // drops the connection
	EndlessBody       Failure = "endless"   // starts a body, and never ends it
	TruncatedBody     Failure = "cut"       // drops the connection in the middle of the body
	NonJSONBody       Failure = "garbage"   // responds with an HTML page that echoes the request
	GatewayError      Failure = "gateway"   // the same, under HTTP 502
	Throttled         Failure = "throttled" // JSON-RPC code 429 under HTTP 200
	MissingStateRoot  Failure = "behind"    // reports that the state root is unknown
)

// Faults configures the node's faults. The zero value is a healthy node.
type Faults struct {
	Fail Failure `json:"fail"`
	// Matching limits Fail to the calls whose body holds this text.
	Matching      string `json:"matching"`
	LatencyMillis int    `json:"latencyMillis"`
	// StalledSeconds is the age of the newest block.
	StalledSeconds int `json:"stalledSeconds"`
	// RefillMillis, if not zero, throttles each method to a burst of ten calls, then one per this many milliseconds.
	RefillMillis int `json:"refillMillis"`
}

// SetFaults replaces the faults.
func (n *Node) SetFaults(faults Faults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults, n.limiters = faults, map[string]*rate.Limiter{}
}

// acquireCallToken takes one token from method's rate limiter, or returns the time until one is available.
func (n *Node) acquireCallToken(method string) (wait time.Duration) {
	const burst = 10
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.faults.RefillMillis <= 0 {
		return 0
	}
	refill := time.Duration(n.faults.RefillMillis) * time.Millisecond
	if n.limiters[method] == nil {
		n.limiters[method] = rate.NewLimiter(rate.Every(refill), burst)
	}
	if n.limiters[method].Allow() {
		return 0
	}
	return max(time.Millisecond, time.Duration((1-n.limiters[method].Tokens())*float64(refill)))
}

// TakeCalls returns the recorded calls, and clears the record.
func (n *Node) TakeCalls() []Call {
	n.mu.Lock()
	defer n.mu.Unlock()
	calls := n.calls
	n.calls = nil
	return calls
}

func (n *Node) recordCall(method string, params json.RawMessage) (Call, Faults) {
	var rootParams struct {
		Root  string                         `json:"state_root_hash"`
		State struct{ StateRootHash string } `json:"state_identifier"`
	}
	_ = json.Unmarshal(params, &rootParams) // Malformed parameters name no root.
	root := cmp.Or(rootParams.Root, rootParams.State.StateRootHash)
	call := Call{Method: method, Params: params, Time: time.Now(), Root: root}
	call.Unpinned = call.Root == "" && (method == "query_global_state" || strings.HasPrefix(method, "state_"))
	n.mu.Lock()
	defer n.mu.Unlock()
	n.calls = append(n.calls[max(0, len(n.calls)-MaxCalls+1):], call)
	return call, n.faults
}

// checkHTTPRequest returns the status with which a node rejects r before it reads the body, or zero.
func checkHTTPRequest(r *http.Request) int {
	switch contentType := r.Header.Get("Content-Type"); {
	case r.URL.Path != "/rpc":
		return http.StatusNotFound
	case r.Method != http.MethodPost:
		return http.StatusMethodNotAllowed
	case contentType == "":
		return http.StatusBadRequest
	case contentType != "application/json":
		return http.StatusUnsupportedMediaType
	case r.ContentLength < 0 || r.ContentLength > maxBodyBytes:
		return http.StatusRequestEntityTooLarge
	}
	return 0
}

func (n *Node) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if status := checkHTTPRequest(r); status != 0 {
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(object{"message": http.StatusText(status)}) // Fails only on a disconnect.
		return
	}
	var request struct {
		ID, Params json.RawMessage
		Method     string
	}
	respond := func(result object, failure *rpcError) {
		reply := object{"jsonrpc": "2.0", "id": request.ID, "result": result}
		if failure != nil {
			reply = object{"jsonrpc": "2.0", "id": request.ID, "error": failure}
		}
		_ = json.NewEncoder(w).Encode(reply) // Fails only on a disconnect.
	}
	body, _ := io.ReadAll(r.Body) // A truncated body fails to parse below.
	if json.Unmarshal(body, &request) != nil {
		respond(nil, &rpcError{Code: -32700, Message: "Parse error"})
		return
	}
	if strings.HasPrefix(request.Method, "devnet_") {
		respond(n.serveControlCall(request.Method, request.Params))
		return
	}

	call, faults := n.recordCall(request.Method, request.Params)
	if n.options.OnCall != nil {
		n.options.OnCall(call)
	}
	select {
	case <-time.After(time.Duration(faults.LatencyMillis) * time.Millisecond):
	case <-r.Context().Done():
	}
	switch wait := n.acquireCallToken(request.Method); {
	case wait > 0:
		retryAfter := fmt.Sprintf("retry-after %.4fs", wait.Seconds())
		respond(nil, &rpcError{errThrottled.Code, errThrottled.Message, retryAfter})
	case faults.Fail == "" || !strings.Contains(string(body), faults.Matching):
		respond(n.serveCall(call))
	case faults.Fail == Throttled:
		respond(nil, errThrottled)
	case faults.Fail == MissingStateRoot:
		respond(nil, errStateRootNotFound)
	default:
		writeMalformedResponse(w, r, body, faults.Fail)
	}
}

func writeMalformedResponse(w http.ResponseWriter, r *http.Request, body []byte, failure Failure) {
	switch failure {
	case GatewayError, NonJSONBody:
		if failure == GatewayError {
			w.WriteHeader(http.StatusBadGateway)
		}
		user, password, _ := r.BasicAuth()
		fmt.Fprintf(w, "<h1>Request rejected</h1> for %s:%s at %s with %v for %s", user, password, r.URL, r.Header,
			body)
		return
	case EndlessBody, TruncatedBody:
		fmt.Fprint(w, `{"jsonrpc":"2.0","id":1,"result":{"api_`)
		_ = http.NewResponseController(w).Flush() // The connection is aborted next in any case.
		if failure == EndlessBody {
			<-r.Context().Done()
		}
	}
	panic(http.ErrAbortHandler)
}

// serveControlCall runs a devnet_* method. These are not recorded, and faults do not apply to them.
func (n *Node) serveControlCall(method string, raw json.RawMessage) (object, *rpcError) {
	var params struct {
		Faults
		Address    common.Address
		Authorized bool
		ID         common.Hash
	}
	failures := []Failure{
		"", DroppedConnection, EndlessBody, TruncatedBody, NonJSONBody, GatewayError, Throttled, MissingStateRoot,
	}
	if raw != nil && !decodeStrict(raw, &params) || !slices.Contains(failures, params.Fail) {
		return nil, errInvalidParams
	}
	switch method {
	case "devnet_setRelayer":
		n.SetRelayer(params.Address, params.Authorized)
	case "devnet_setProcessed":
		n.Edit(func(c *Contract) { c.Processed[params.ID] = true })
	case "devnet_upgrade":
		n.Upgrade()
	case "devnet_setFaults":
		n.SetFaults(params.Faults)
	case "devnet_calls":
		return object{"calls": append([]Call{}, n.TakeCalls()...)}, nil
	default:
		return nil, errMethodNotFound
	}
	return object{}, nil
}
