package rpc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// causeSentences maps the code of a Cause, or else its name, to a sentence.
var causeSentences = map[string]string{
	"ECONNREFUSED":      "the connection was refused",
	"ECONNRESET":        "the connection was reset",
	"EHOSTUNREACH":      "its host is unreachable",
	"ENETUNREACH":       "its network is unreachable",
	"ETIMEDOUT":         "the connection timed out",
	"EMFILE":            "this process has too many open files",
	"ENOTFOUND":         "its host name does not exist",
	"DNSError":          "its host name could not be resolved",
	"UNKNOWN_AUTHORITY": "its TLS certificate is from an unknown authority",
	"WRONG_HOST":        "its TLS certificate is for another host",
	"CertificateError":  "its TLS certificate is invalid",
	"TLSError":          "the TLS handshake failed",
	"UnexpectedEOF":     "it closed the connection before its reply was complete",
}

var classSentences = map[Class]string{
	RangeTooLarge:     "it refuses a block range of this size",
	TooManyResults:    "the query has more results than it returns",
	BatchTooLarge:     "it refuses a batch of this size",
	RateLimited:       "it is limiting the rate of calls",
	Pruned:            "it no longer has the requested block",
	Behind:            "it has not reached the requested block",
	Unsupported:       "it does not support the call",
	Auth:              "it refuses the credentials",
	Reverted:          "the call reverted",
	WrongChain:        "it serves another chain",
	InsufficientFunds: "the account has insufficient funds",
}

var kindSentences = map[Kind]string{
	KindTimeout:        "it did not answer in time",
	KindCanceled:       "the call was cancelled",
	KindTransport:      "the connection failed",
	KindHTTP:           "it answered with an error",
	KindRPC:            "it answered with an error",
	KindMalformed:      "its reply is not valid JSON-RPC",
	KindTooLarge:       "its reply is over the size limit",
	KindUnusableResult: "its reply cannot be used",
}

// DescribeCause returns the cause of e as a sentence about the endpoint, such as "the connection was refused". Like
// Error, it holds no URL and no provider's text.
func (e *Error) DescribeCause() string {
	text := cmp.Or(classSentences[e.Class], kindSentences[e.Kind], "the call failed")
	for _, cause := range slices.Backward(e.Causes) {
		if sentence := cmp.Or(causeSentences[cause.Code], causeSentences[cause.Name]); sentence != "" {
			text = sentence
			break
		}
	}
	if e.Quota {
		text = "its quota is exhausted"
	}
	switch {
	case e.Detail != "":
		return text + ": " + e.Detail
	case e.RevertReason != "":
		return fmt.Sprintf("%s: %q", text, e.RevertReason)
	case e.RPCCode != 0:
		return fmt.Sprintf("%s (JSON-RPC code %d)", text, e.RPCCode)
	case e.Kind == KindHTTP:
		return fmt.Sprintf("%s (HTTP %d)", text, e.HTTPStatus)
	}
	return text
}

// WithSentence returns an error that wraps err, and whose text has a sentence in place of the diagnostic fields of the
// Error in err. It returns err itself if that holds no Error.
func WithSentence(err error) error {
	failure, isFailure := errors.AsType[*Error](err)
	if !isFailure {
		return err
	}
	return sentenceError{err, failure}
}

type sentenceError struct {
	wrapped error
	failure *Error
}

func (e sentenceError) Unwrap() error { return e.wrapped }

func (e sentenceError) Error() string {
	subject := strings.TrimSpace("endpoint " + e.failure.Endpoint)
	return strings.Replace(e.wrapped.Error(), e.failure.Error(), subject+" failed: "+e.failure.DescribeCause(), 1)
}
