package relay

import (
	"bytes"
	"context"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/chains/rpc"
	"github.com/trestle/trestle/messages/xita"
)

const maxReplyBytes = 4 << 10

// StatusError is the HTTP status code of a response that is not 2xx.
type StatusError int

func (e StatusError) Error() string {
	if e/100 == 3 {
		return fmt.Sprintf("unexpected response: HTTP %d: %s", int(e), rpc.DetailRedirect)
	}
	return fmt.Sprintf("unexpected response: HTTP %d", int(e))
}

// Client sends requests to one relayer or validator. It is safe for concurrent use.
//
// SECURITY: its errors contain no part of the URL or of a response body.
type Client struct {
	label   string
	baseURL chains.Secret
	key     *ecdsa.PrivateKey
	http    *http.Client
}

// NewClient returns a client for baseURL that signs with key.
func NewClient(label string, baseURL chains.Secret, key *ecdsa.PrivateKey) *Client {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxResponseHeaderBytes = rpc.MaxReplyHeaders
	return &Client{label, baseURL, key, &http.Client{
		Transport:     transport,
		Timeout:       rpc.DefaultTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

// Label returns the endpoint's name in logs and metrics.
func (c *Client) Label() string { return c.label }

// Close drops the idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Prove sends the endpoint a Challenge, and returns the address that signed the Proof.
func (c *Client) Prove(ctx context.Context) (common.Address, error) {
	challenge := Challenge{Validator: crypto.PubkeyToAddress(c.key.PublicKey), Nonce: newRandomNonce()}
	body, _ := json.Marshal(challenge) // no field's encoder can fail
	reply, err := c.post(ctx, "identity", http.Header{}, body)
	if err != nil {
		return common.Address{}, err
	}
	if len(reply) > maxReplyBytes {
		return common.Address{}, fmt.Errorf("identity response is over the limit of %d KiB", maxReplyBytes>>10)
	}
	var proof Proof
	if json.Unmarshal(reply, &proof) != nil {
		return common.Address{}, errors.New("identity response is not a valid proof")
	}
	if err := challenge.verifyProof(proof); err != nil {
		return common.Address{}, err
	}
	return proof.Address, nil
}

// Send posts frame, signed for recipient.
func (c *Client) Send(ctx context.Context, recipient common.Address, frame xita.Frame) error {
	body, header := xita.MarshalEnvelope(frame), http.Header{}
	SignMessage(c.key, recipient, body).WriteHeaders(header)
	_, err := c.post(ctx, "message", header, body)
	return err
}

func (c *Client) post(ctx context.Context, path string, header http.Header, body []byte) ([]byte, error) {
	wrapError := func(err error) error { return fmt.Errorf("POST /%s failed: %v", path, rpc.ExtractCauses(err)) }
	target, err := url.JoinPath(c.baseURL.Reveal(), path)
	if err != nil {
		return nil, wrapError(err)
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, target, bytes.NewReader(body))
	if err != nil {
		return nil, wrapError(err)
	}
	request.Header = header
	header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return nil, wrapError(err)
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1))
	switch {
	case response.StatusCode/100 != 2:
		return nil, StatusError(response.StatusCode)
	case err != nil:
		return nil, wrapError(err)
	}
	return reply, nil
}
