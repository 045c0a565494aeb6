package api

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	gethrpc "github.com/ethereum/go-ethereum/rpc"
	"github.com/gorilla/websocket"
)

const (
	maxSocketMessageBytes = 32 << 10
	// socketWriteTimeout is how long a client may leave a message unread, once its TCP buffers are full.
	socketWriteTimeout = 10 * time.Second
	// A connection is closed if it answers no ping for socketReadTimeout.
	pingInterval      = 30 * time.Second
	socketReadTimeout = 75 * time.Second
	// perClientDivisor is the ratio of the total connection limit to the limit per IP address.
	perClientDivisor = 4
)

// socketServer serves JSON-RPC over WebSocket. go-ethereum's server is not used for the connection, because it starts a
// goroutine for each message, with no limit, and keeps a connection whose notifications time out.
type socketServer struct {
	// lifetime closes all connections when it is canceled. The HTTP server does not track upgraded connections.
	lifetime context.Context
	upgrader websocket.Upgrader
	// methods handles all calls except trestle_subscribe and trestle_unsubscribe.
	methods        http.Handler
	feed           attestationFeed
	maxConnections int

	mu              sync.Mutex
	connectionCount int
	countByClient   map[string]int
}

// tryAddConnection counts a connection of client, unless that would exceed a limit.
func (s *socketServer) tryAddConnection(client string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connectionCount >= s.maxConnections || s.countByClient[client] >= s.getMaxPerClient() {
		return false
	}
	s.connectionCount++
	s.countByClient[client]++
	return true
}

func (s *socketServer) getMaxPerClient() int {
	return (s.maxConnections + perClientDivisor - 1) / perClientDivisor
}

func (s *socketServer) removeConnection(client string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connectionCount--
	s.countByClient[client]--
	if s.countByClient[client] == 0 {
		delete(s.countByClient, client)
	}
}

func (s *socketServer) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	if !websocket.IsWebSocketUpgrade(r) {
		rw.Header().Set("Allow", http.MethodPost)
		http.Error(rw, "send JSON-RPC calls with POST, or open a WebSocket", http.StatusMethodNotAllowed)
		return
	}
	client := getClientHost(r)
	if !s.tryAddConnection(client) {
		http.Error(rw, fmt.Sprintf("over the limit of %d WebSocket connections, or of %d per IP address",
			s.maxConnections, s.getMaxPerClient()), http.StatusTooManyRequests)
		return
	}
	defer s.removeConnection(client)
	conn, err := s.upgrader.Upgrade(rw, r, nil)
	if err != nil {
		return // Upgrade has sent the HTTP error.
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer context.AfterFunc(s.lifetime, cancel)()
	context.AfterFunc(ctx, func() { _ = conn.Close() }) // Nothing remains to be done after an error.
	c := &socket{server: s, conn: conn, request: r, close: cancel}
	c.tasks.Go(func() { c.sendPings(ctx) })
	c.readMessages(ctx)
	cancel()
	c.tasks.Wait()
}

// socket is one connection. It handles one message at a time, and has at most one subscription.
type socket struct {
	server  *socketServer
	conn    *websocket.Conn
	request *http.Request
	close   context.CancelFunc
	tasks   sync.WaitGroup
	writeMu sync.Mutex

	// subscriptionID is empty, and unsubscribe nil, without a subscription.
	subscriptionID gethrpc.ID
	unsubscribe    context.CancelFunc
}

func (c *socket) sendPings(ctx context.Context) {
	for ticks := time.Tick(pingInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			// A ping that fails gets no pong, and the read deadline then closes the connection.
			_ = c.conn.WriteControl(websocket.PingMessage, nil, time.Now().Add(socketWriteTimeout))
		}
	}
}

// readMessages returns once the connection has failed or ctx has ended.
func (c *socket) readMessages(ctx context.Context) {
	extendDeadline := func(string) error { return c.conn.SetReadDeadline(time.Now().Add(socketReadTimeout)) }
	c.conn.SetPongHandler(extendDeadline)
	c.conn.SetReadLimit(maxSocketMessageBytes)
	for extendDeadline("") == nil {
		_, text, err := c.conn.ReadMessage()
		if err != nil {
			return
		}
		callCtx, release, err := reserveNextRequest(ctx)
		if err != nil {
			return
		}
		err = c.handleMessage(callCtx, text)
		release()
		if err != nil {
			return
		}
	}
}

// socketCall is a JSON-RPC request.
type socketCall struct {
	ID     json.RawMessage   `json:"id"`
	Method string            `json:"method"`
	Params []json.RawMessage `json:"params"`
}

// socketMessage is a JSON-RPC response or notification with a result of type T.
type socketMessage[T any] struct {
	Version string           `json:"jsonrpc"`
	ID      json.RawMessage  `json:"id,omitempty"`
	Result  *T               `json:"result,omitempty"`
	Error   *socketError     `json:"error,omitempty"`
	Method  string           `json:"method,omitempty"`
	Params  *notification[T] `json:"params,omitempty"`
}

type socketError struct {
	Code    int    `json:"code"`
	Message string `json:"message"`
}

type notification[T any] struct {
	Subscription gethrpc.ID `json:"subscription"`
	Result       T          `json:"result"`
}

// handleMessage responds to one message. It returns an error only if the connection has failed.
func (c *socket) handleMessage(ctx context.Context, text []byte) error {
	var call socketCall
	_ = json.Unmarshal(text, &call) // server.methods handles a batch, and reports what is malformed.
	switch call.Method {
	case "trestle_subscribe":
		return c.subscribe(ctx, call)
	case "trestle_unsubscribe":
		var id gethrpc.ID
		isCurrent := c.unsubscribe != nil && len(call.Params) == 1 && json.Unmarshal(call.Params[0], &id) == nil &&
			id == c.subscriptionID
		if isCurrent {
			c.unsubscribe()
			c.subscriptionID, c.unsubscribe = "", nil
		}
		return c.writeJSON(socketMessage[bool]{ID: call.ID, Result: &isCurrent})
	}
	request := c.request.Clone(ctx)
	request.Method, request.Body = http.MethodPost, io.NopCloser(bytes.NewReader(text))
	var response responseBuffer
	c.server.methods.ServeHTTP(&response, request)
	if response.Len() == 0 {
		return nil // The message was a notification.
	}
	return c.write(response.Bytes())
}

// subscribe responds to call, and only then starts the notifications.
func (c *socket) subscribe(ctx context.Context, call socketCall) error {
	cursor, err := c.server.feed.resolveCursor(call.Params)
	if c.unsubscribe != nil {
		err = rpcError("the connection already has a subscription")
	}
	if failure, hasFailed := errors.AsType[gethrpc.Error](err); hasFailed {
		reply := socketMessage[gethrpc.ID]{ID: call.ID, Error: &socketError{failure.ErrorCode(), failure.Error()}}
		return c.writeJSON(reply)
	}
	id := gethrpc.NewID()
	if err := c.writeJSON(socketMessage[gethrpc.ID]{ID: call.ID, Result: &id}); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	c.subscriptionID, c.unsubscribe = id, cancel
	c.tasks.Go(func() {
		// The client resumes from its cursor after any error, so the cause is of no use to it.
		_ = c.server.feed.streamEvents(ctx, cursor, func(event AttestationEvent) error {
			return c.writeJSON(socketMessage[AttestationEvent]{
				Method: "trestle_subscription", Params: &notification[AttestationEvent]{id, event},
			})
		})
		if ctx.Err() == nil {
			c.close()
		}
	})
	return nil
}

func (c *socket) writeJSON[T any](message socketMessage[T]) error {
	message.Version = "2.0"
	text, err := json.Marshal(message)
	if err != nil {
		return err
	}
	return c.write(text)
}

func (c *socket) write(text []byte) error {
	c.writeMu.Lock()
	defer c.writeMu.Unlock()
	return errors.Join(c.conn.SetWriteDeadline(time.Now().Add(socketWriteTimeout)),
		c.conn.WriteMessage(websocket.TextMessage, text))
}

// responseBuffer is an http.ResponseWriter that keeps only the body.
type responseBuffer struct{ bytes.Buffer }

func (*responseBuffer) Header() http.Header { return http.Header{} }
func (*responseBuffer) WriteHeader(int)     {}
