package rpc

import "net/http"

// SetTransport replaces the client's transport.
func (c *Client) SetTransport(transport http.RoundTripper) { c.http.Transport = transport }

// DisableRetries puts the client in the state of persistent throttling, in which a throttled call fails at once.
func (c *Client) DisableRetries() { c.limiter.controller.failedEpochCount = maxFailedEpochs }

// EnableRetries reverts DisableRetries.
func (c *Client) EnableRetries() { c.limiter.controller.failedEpochCount = 0 }
