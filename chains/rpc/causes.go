package rpc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/url"
	"os"
	"strings"
	"syscall"
)

// MaxCauses bounds the chain of causes that an Error keeps.
const MaxCauses = 6

// Cause is one link of a transport or parse error's chain. Both fields come from fixed lists.
type Cause struct {
	Name string `json:"name"`
	Code string `json:"code,omitempty"`
}

func (c Cause) String() string {
	if c.Code == "" {
		return c.Name
	}
	return c.Name + ":" + c.Code
}

var errnoCodes = map[syscall.Errno]string{
	syscall.EACCES: "EACCES", syscall.EADDRNOTAVAIL: "EADDRNOTAVAIL", syscall.ECONNABORTED: "ECONNABORTED",
	syscall.ECONNREFUSED: "ECONNREFUSED", syscall.ECONNRESET: "ECONNRESET", syscall.EHOSTUNREACH: "EHOSTUNREACH",
	syscall.EMFILE: "EMFILE", syscall.ENETUNREACH: "ENETUNREACH", syscall.EPIPE: "EPIPE",
	syscall.ETIMEDOUT: "ETIMEDOUT",
}

// ExtractCauses returns the names and codes of err and its causes.
//
// SECURITY: their texts are dropped, because they may hold a URL or a part of a reply.
func ExtractCauses(err error) []Cause {
	var causes []Cause
	for ; err != nil && len(causes) < MaxCauses; err = errors.Unwrap(err) {
		causes = append(causes, describeCause(err))
	}
	return causes
}

//nolint:errorlint // each link of the chain is named by itself
func describeCause(err error) Cause {
	switch link := err.(type) {
	case *url.Error:
		return Cause{Name: "RequestError"}
	case *net.OpError:
		return Cause{Name: "NetworkError"}
	case *net.DNSError:
		if link.IsNotFound {
			return Cause{Name: "DNSError", Code: "ENOTFOUND"}
		}
		return Cause{Name: "DNSError"}
	case *os.SyscallError:
		return Cause{Name: "SyscallError"}
	case syscall.Errno:
		return Cause{Name: "SystemError", Code: errnoCodes[link]}
	case tls.RecordHeaderError, tls.AlertError:
		return Cause{Name: "TLSError"}
	case *tls.CertificateVerificationError, x509.CertificateInvalidError:
		return Cause{Name: "CertificateError"}
	case x509.UnknownAuthorityError:
		return Cause{Name: "CertificateError", Code: "UNKNOWN_AUTHORITY"}
	case x509.HostnameError:
		return Cause{Name: "CertificateError", Code: "WRONG_HOST"}
	case *json.SyntaxError:
		return Cause{Name: "SyntaxError"}
	case *json.UnmarshalTypeError:
		return Cause{Name: "TypeError"}
	}
	switch err {
	case context.DeadlineExceeded, os.ErrDeadlineExceeded:
		return Cause{Name: "TimeoutError"}
	case context.Canceled:
		return Cause{Name: "AbortError"}
	case io.EOF, io.ErrUnexpectedEOF:
		return Cause{Name: "UnexpectedEOF"}
	}
	// net/http has no type for this, over HTTP/1 or HTTP/2.
	if text := err.Error(); strings.HasPrefix(text, "net/http: server response headers exceeded") ||
		strings.HasPrefix(text, "http2: response header list larger") {
		return Cause{Name: "HeadersTooLarge"}
	}
	return Cause{Name: "Error"}
}
