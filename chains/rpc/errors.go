package rpc

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/trestle/trestle/messages"
)

// Class determines how a failure is handled. It is safe as a metric label.
type Class string

// The classes. None of them is proof that something is absent.
const (
	RangeTooLarge  Class = "range_too_large"
	TooManyResults Class = "too_many_results"
	BatchTooLarge  Class = "batch_too_large"
	RateLimited    Class = "rate_limited"
	Pruned         Class = "pruned"
	Behind         Class = "behind"
	Unsupported    Class = "unsupported"
	Auth           Class = "auth"
	Reverted       Class = "reverted"
	Transient      Class = "transient"
	WrongChain     Class = "wrong_chain"
	Redirect       Class = "redirect"
	// InsufficientFunds means that a transaction's sender cannot pay for it. It says nothing about the endpoint.
	InsufficientFunds Class = "insufficient_funds"
)

// Kind is the layer at which a call failed.
type Kind string

// The kinds.
const (
	KindTimeout        Kind = "timeout"   // no complete reply before the timeout
	KindCanceled       Kind = "canceled"  // the caller's context was canceled
	KindTransport      Kind = "transport" // the connection failed or broke
	KindHTTP           Kind = "http"      // a status other than 2xx, without a JSON-RPC error
	KindRPC            Kind = "rpc"       // a JSON-RPC error
	KindMalformed      Kind = "malformed" // a complete reply that is not what the method returns
	KindTooLarge       Kind = "too-large" // a reply over the client's size limit
	KindBudget         Kind = "budget"    // not sent: the deadline expired in the request queue
	KindUnusableResult Kind = "answer"    // a well-formed result that cannot be used
)

// LimitHint holds the limits that a provider's error names. It is untrusted, and may be wrong.
type LimitHint struct {
	// From and To are an inclusive block range; To is zero if none was named.
	From, To uint64
	// MaxBlocks is the maximum number of blocks in one query.
	MaxBlocks uint64
	// MaxCalls is the maximum number of calls in one batch.
	MaxCalls uint64
	// Addresses is set if the filter's address list is too long, so a narrower range cannot help.
	Addresses bool
}

// Error is a failed call, reduced to what is safe to show: it holds no URL, no provider's text and no raw error.
type Error struct {
	Class    Class
	Kind     Kind
	Method   string
	Endpoint string // the label
	// Detail is a text written by this program, never by the provider.
	Detail     string
	HTTPStatus int // zero if no reply was received
	RPCCode    int // zero if the reply had none
	Elapsed    time.Duration
	Timeout    time.Duration
	// Wait is the pause that the provider asked for, unclamped.
	Wait time.Duration
	// Quota distinguishes an exhausted quota from a short-term rate limit.
	Quota bool
	Hint  LimitHint
	// RevertData is for matching custom errors and is never shown; RevertReason is its decoded Error(string).
	RevertData   []byte `json:"-"`
	RevertReason string
	Causes       []Cause
	// Pool is the classified answer of eth_sendRawTransaction; nil for other methods, and if no error body was
	// received.
	Pool *messages.PoolAnswer
	// mayBeSizeLimit marks a RateLimited error that the client does not retry, because the request may be too large.
	mayBeSizeLimit bool
}

func (e *Error) Error() string {
	var text strings.Builder
	writeField := func(isSet bool, format string, value any) {
		if isSet {
			fmt.Fprintf(&text, format, value)
		}
	}
	writeField(e.Endpoint != "", "%s: ", e.Endpoint)
	writeField(e.Method != "", "%s: ", e.Method)
	text.WriteString(string(e.Class))
	writeField(e.Detail != "", ": %s", e.Detail)
	writeField(e.Quota, ": %s", "the quota is exhausted")
	writeField(e.RevertReason != "", ": %q", e.RevertReason)
	writeField(e.Kind != "", " kind=%s", e.Kind)
	writeField(e.HTTPStatus != 0, " status=%d", e.HTTPStatus)
	writeField(e.RPCCode != 0, " code=%d", e.RPCCode)
	writeField(e.Elapsed != 0, " elapsed=%s", e.Elapsed.Round(time.Millisecond))
	writeField(len(e.Causes) > 0, " causes=%v", e.Causes)
	return text.String()
}

// Is lets errors.Is match a timeout or a cancellation, although the raw cause is not kept.
func (e *Error) Is(target error) bool {
	return e.Kind == KindTimeout && target == context.DeadlineExceeded ||
		e.Kind == KindCanceled && target == context.Canceled
}

// ClassOf returns the class of an error: "" for nil, and Transient for one that did not come from this package.
func ClassOf(err error) Class {
	if err == nil {
		return ""
	}
	if failure, ok := errors.AsType[*Error](err); ok {
		return failure.Class
	}
	return Transient
}

// IsQueueTimeout reports whether err is that of a call whose deadline expired in the client's request queue.
func IsQueueTimeout(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && failure.Kind == KindBudget
}

// IsEndpointDown reports whether err means that further calls to the endpoint will fail for now: it is throttled,
// unreachable, redirected, unauthorized or on the wrong chain. Any other error may be specific to its call.
func IsEndpointDown(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	if !ok {
		return err != nil
	}
	switch failure.Class {
	case RateLimited, Auth, WrongChain, Redirect:
		return true
	case Transient:
		return failure.Kind != KindRPC && failure.Kind != KindMalformed && failure.Kind != KindUnusableResult
	default:
		return false
	}
}
