package config

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/trestle/trestle/chains/clients"
)

func TestPlainHTTPNeedsAllowHTTP(t *testing.T) {
	d := newTestDirectory(t)
	text := baseEndpointPrefix + "url = 'http://base.chains.svc.cluster.local:8545/s3cr3t'\n"
	d.expectError(text, "set allow_http = true")
	d.mustLoad(text + "allow_http = true")
	d.expectError(text+"allow_http = true\n[[endpoint]]\nnetwork = 'base'\noperator = 'b'\nurl = 'http://10.0.0.1'",
		"endpoint[3].url: must use https")
}

func TestPlaceholdersAndURLListsAreRejected(t *testing.T) {
	d := newTestDirectory(t)
	for expected, urls := range map[string][]string{
		"placeholder": {
			"https://a.example/${s3cr3t}", "${S3CR3T}", "https://${S3CR3T}/", "https://a.example/v2/$S3CR3T",
			"https://a.example/?key=$(s3cr3t)", "https://a.example/{{ s3cr3t }}", "https://a.example/<s3cr3t>",
		},
		"more than one URL": {
			"https://a.example/s3cr3t,https://b.example", "https://a.example, https://b.example/s3cr3t",
			"https://a.example/;WSS://b.example", "https://a.example,b.example/s3cr3t",
			"https://a.example\nhttps://b.example/s3cr3t",
		},
	} {
		for _, url := range urls {
			d.writeFile("url", url)
			d.expectError(baseEndpointPrefix+"url_file = 'url'", expected)
		}
	}
	for _, url := range []string{
		"https://user:pa$S,word@a.example/x", "https://a.example/?tags=a,b", "https://a.example/?to=https://b.example",
	} {
		d.mustLoad(baseEndpointPrefix + fmt.Sprintf("url = %q", url))
	}
	d.writeFile("token", "Bearer ${s3cr3t}")
	d.expectError(baseEndpointPrefix+"url = 'https://a.example'\nheader_files.Key = 'token'", "placeholder")
}

func TestCAFileIsTrustedForItsEndpointOnly(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"id":1,"result":"0x2105"}`)
	}))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	d := newTestDirectory(t)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	d.writeFile("ca.pem", "# a comment\r\n"+strings.ReplaceAll(string(certificate), "\n", "\r\n"))
	text := baseEndpointPrefix + fmt.Sprintf("url = %q\n", server.URL)

	// Both configurations share one pool, as they do before and after a reload.
	pool := clients.NewPool(d.mustLoad(text).Policy, nil)
	defer pool.Close()
	checkChainID := func(text string) error {
		base, _ := d.mustLoad(text).Policy.Network("base")
		return pool.GetReader(base, base.Endpoints[0]).CheckChainID(t.Context())
	}
	requireNoError(t, checkChainID(text+"ca_file = 'ca.pem'"))
	if err := checkChainID(text); !strings.Contains(fmt.Sprint(err), "set the endpoint's ca_file") {
		t.Errorf("without ca_file the call returned %v, expected advice to set it", err)
	}

	d.writeFile("not.pem", "s3cr3t")
	d.expectError(text+"ca_file = 'not.pem'", ":8: endpoint[2].ca_file: the file that it names holds no valid PEM")
	d.expectError(baseEndpointPrefix+"url = 'http://127.0.0.1:1'\nca_file = 'ca.pem'", "ca_file: has no effect")
}
