package rpc

import (
	"net/http"
	"net/http/httptest"
	"testing"
)

// Nothing is sent: the test only calls the transport's Proxy function.
func TestEnvironmentProxyCarriesOnlyTLS(t *testing.T) {
	const proxy = "http://127.0.0.1:1"
	for name, value := range map[string]string{"HTTP_PROXY": proxy, "HTTPS_PROXY": proxy, "NO_PROXY": "",
		"no_proxy": ""} {
		t.Setenv(name, value)
	}
	for endpoint, expected := range map[string]bool{"http://node.invalid": false, "https://node.invalid": true} {
		transport := New(Config{URL: endpoint}).http.Transport.(*http.Transport)
		if via, err := transport.Proxy(httptest.NewRequest(http.MethodPost, endpoint, nil)); err != nil ||
			(via != nil) != expected {
			t.Errorf("%s goes through %v, %v", endpoint, via, err)
		}
	}
}
