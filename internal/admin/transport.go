package admin

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	// maxBodyBytes limits a request and an error response.
	maxBodyBytes = 1 << 20
	socketName   = "admin.sock"
	// maxSocketPathBytes fits in a socket address on every Unix.
	maxSocketPathBytes = 100
)

// ErrNotRunning reports that no worker listens in the data directory.
var ErrNotRunning = errors.New("no worker is running on this data directory: start one with `trestle run`")

// Method is the name of a JSON-over-HTTP call. Its type parameters fix the schema for both client and server.
type Method[Request, Response any] string

func (m Method[Request, Response]) pattern() string { return "POST /" + string(m) }

// Handle registers handler for m on mux. The client receives only the text of the handler's error.
func (m Method[Request, Response]) Handle(
	mux *http.ServeMux, handler func(context.Context, Request) (Response, error),
) {
	mux.HandleFunc(m.pattern(), func(w http.ResponseWriter, r *http.Request) {
		var request Request
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBodyBytes)).Decode(&request); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		response, err := handler(r.Context(), request)
		if err != nil {
			http.Error(w, err.Error(), http.StatusUnprocessableEntity)
			return
		}
		_ = json.NewEncoder(w).Encode(response) // fails only if the client has disconnected
	})
}

// Call sends request to the worker that runs on dataDir. If there is none, the error is ErrNotRunning.
func (m Method[Request, Response]) Call(ctx context.Context, dataDir string, request Request) (Response, error) {
	var response Response
	body, err := m.OpenStream(ctx, dataDir, request)
	if err != nil {
		return response, err
	}
	defer body.Close()
	err = json.NewDecoder(body).Decode(&response)
	return response, err
}

// OpenStream is like Call, but returns the undecoded response body, which the caller must close.
func (m Method[Request, Response]) OpenStream(
	ctx context.Context, dataDir string, request Request,
) (io.ReadCloser, error) {
	body, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	httpRequest, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://worker/"+string(m),
		bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return withSocketPath(dataDir, func(path string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", path)
		})
	}
	response, err := (&http.Transport{DialContext: dial, DisableKeepAlives: true}).RoundTrip(httpRequest)
	switch {
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED):
		return nil, ErrNotRunning
	case err != nil:
		return nil, fmt.Errorf("cannot reach the worker's admin socket: %w", err)
	case response.StatusCode != http.StatusOK:
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes)) // a truncated error is still an error
		return nil, errors.New(strings.TrimSpace(string(text)))
	}
	return response.Body, nil
}

// Listen creates the socket in dataDir. The caller must hold the directory's lock, so an existing socket is stale and
// is replaced.
//
// SECURITY: file permissions are the only access control. The socket is in a directory of mode 0700, because its own
// mode can be set only after it already accepts connections.
func Listen(dataDir string) (net.Listener, error) {
	if err := cmp.Or(RemoveSocket(dataDir), os.Mkdir(getSocketDirectory(dataDir), 0o700)); err != nil {
		return nil, err
	}
	return withSocketPath(dataDir, func(path string) (net.Listener, error) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
		if err != nil {
			return nil, err
		}
		listener.SetUnlinkOnClose(false)
		return listener, os.Chmod(path, 0o600)
	})
}

// RemoveSocket deletes the socket of dataDir, and its directory.
func RemoveSocket(dataDir string) error { return os.RemoveAll(getSocketDirectory(dataDir)) }

func getSocketDirectory(dataDir string) string { return filepath.Join(dataDir, ".admin") }

// withSocketPath calls open with the socket's path. A path longer than maxSocketPathBytes is replaced by one through
// the directory's file descriptor, which is valid only during the call.
func withSocketPath[T any](dataDir string, open func(path string) (T, error)) (result T, err error) {
	path := filepath.Join(getSocketDirectory(dataDir), socketName)
	if len(path) > maxSocketPathBytes {
		dir, err := os.Open(getSocketDirectory(dataDir))
		if err != nil {
			return result, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), socketName)
	}
	return open(path)
}
