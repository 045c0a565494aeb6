// Package secrets configures the built binary with marked secrets, triggers each kind of failure, and checks that no
// output contains a secret.
package secrets

import (
	"cmp"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
)

const marker = "Zq7marker7qZ"

var tooFewProviders = fmt.Sprint(messages.ReasonTooFewProviders)

// newSecretHost returns a host name under domain that contains the marker, as some providers' names contain a token.
// Its first label is too long for DNS, so no resolver can transmit it.
func newSecretHost(domain string) string { return marker + strings.Repeat("x", 64) + "." + domain }

// startProxy sets a local HTTPS proxy for every process that the test starts, except for one domain. The proxy
// terminates TLS itself, with a certificate for another name.
func startProxy(t *testing.T) {
	wrongHostServer := httptest.NewTLSServer(nil)
	wrongHostServer.Close()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.EqualFold(r.Host, newSecretHost("proxied.invalid")+":443") {
			t.Errorf("the proxy was asked for %s", r.Host)
		}
		if connection, _, err := http.NewResponseController(w).Hijack(); err == nil {
			defer connection.Close()
			_, _ = io.WriteString(connection, "HTTP/1.1 200 OK\r\n\r\n")
			_ = tls.Server(connection, wrongHostServer.TLS).Handshake() // It is meant to fail.
		}
	}))
	t.Cleanup(proxy.Close)
	t.Setenv("HTTPS_PROXY", proxy.URL)
	t.Setenv("NO_PROXY", "unresolved.invalid")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// formatRequestSecrets returns every part of r that can carry a secret.
func formatRequestSecrets(r *http.Request) string {
	user, password, _ := r.BasicAuth()
	return fmt.Sprint(user, password, r.URL, r.Header)
}

var failingHandlers = map[string]http.HandlerFunc{
	"refused": nil,
	"html": func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusBadGateway)
		fmt.Fprintf(w, "<html>%s</html>", formatRequestSecrets(r))
	},
	"error": func(w http.ResponseWriter, r *http.Request) {
		var request struct{ ID json.RawMessage }
		_ = json.NewDecoder(r.Body).Decode(&request) // A batch gets one error with no ID.
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32000,"message":%q,"data":%[2]q}}`,
			cmp.Or(string(request.ID), "null"), formatRequestSecrets(r))
	},
	"hanging": func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // The server detects a disconnect only after this.
		<-r.Context().Done()
	},
}

// configureSecrets replaces node's endpoints for beta with failing ones that contain the marker, and returns all
// strings that must stay secret.
func configureSecrets(t *testing.T, node *testbed.Node) (secrets []string) {
	file := filepath.Join(node.Dir, "secret")
	must(t, os.WriteFile(file, []byte("text-"+marker), 0o600))
	node.File.Endpoints = slices.DeleteFunc(node.File.Endpoints, func(e config.EndpointSection) bool {
		return e.Network == "beta"
	})
	for name, handler := range failingHandlers {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if n := strings.Count(formatRequestSecrets(r), marker); n < 5 {
				t.Errorf("only %d of the 5 markers were sent", n)
			}
			handler(w, r)
		}))
		if t.Cleanup(server.Close); handler == nil {
			server.Close()
		}
		node.File.Endpoints = append(node.File.Endpoints, config.EndpointSection{
			Network: "beta", Provider: name, HeaderFiles: map[string]string{"X-Api-Key": file},
			URL: fmt.Sprintf("http://%s:%[1]s@%s/v2/%[1]s?key=%[1]s", marker, server.Listener.Addr()),
		})
	}
	for _, name := range []string{"unresolved", "proxied"} {
		node.File.Endpoints = append(node.File.Endpoints, config.EndpointSection{
			Network: "beta", Provider: name, URL: "https://" + newSecretHost(name+".invalid"),
		})
	}

	paths, deliveryKeyPath := keys.DefaultPaths(node.Dir), filepath.Join(node.Dir, "delivery.key")
	key, err := crypto.GenerateKey()
	must(t, cmp.Or(err, keys.WriteAccount(deliveryKeyPath, "", key)))
	node.File.Delivery = &config.DeliverySection{KeyFile: deliveryKeyPath}
	secrets = []string{marker, base64.StdEncoding.EncodeToString([]byte(marker + ":" + marker))}
	for _, path := range []string{paths.Validator, paths.BLS, paths.Network, deliveryKeyPath} {
		secrets = append(secrets, readFile(t, path)[:48])
	}
	must(t, os.Remove(paths.Validator))
	must(t, keys.WriteAccount(paths.Validator, file, node.Key))
	node.File.Keys.PassphraseFile = file
	return secrets
}

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func TestSecretsAreRedacted(t *testing.T) {
	binary, err := testbed.BuildBinary(t.TempDir())
	must(t, err)
	startProxy(t)
	for _, format := range []string{"text", "json"} {
		t.Run(format, func(t *testing.T) {
			t.Parallel()
			testRedaction(t, binary, format)
		})
	}
}

func testRedaction(t *testing.T, binary, format string) {
	net, err := devnet.Start(devnet.Options{Validators: 1})
	must(t, err)
	defer net.Close()
	env, err := testbed.New(t.TempDir(), net, testbed.Options{})
	must(t, err)
	node := env.Validators[0]
	secrets := configureSecrets(t, node)
	node.File.Log = config.LogSection{Level: "debug", Format: format, File: "rotated.log"}
	must(t, node.Save())

	// expectedText proves that text reports the failure that could have leaked a secret.
	assertRedacted := func(outputName, text, expectedText string) {
		if !strings.Contains(text, expectedText) {
			t.Errorf("%s lacks %q:\n%s", outputName, expectedText, text)
		}
		for _, secret := range secrets {
			if strings.Contains(strings.ToLower(text), strings.ToLower(secret)) {
				t.Errorf("%s shows %s:\n%s", outputName, secret, text)
			}
		}
	}
	runCommand := func(expectedText string, args ...string) {
		args = append(args, "--config", node.ConfigPath, "--json="+strconv.FormatBool(format == "json"))
		out, _ := exec.Command(binary, args...).CombinedOutput() // Some are meant to fail.
		assertRedacted(args[0], string(out), expectedText)
	}
	waitForLog := func(text string) {
		must(t, testbed.WaitUntil(t.Context(), text+" in the log", func() error {
			if !strings.Contains(readFile(t, node.LogPath()), text) {
				return os.ErrNotExist
			}
			return nil
		}))
	}

	process, err := node.StartProcess(binary)
	must(t, err)
	defer process.Kill()
	sent, err := net.Native.FromHub.Send(t.Context(), common.HexToAddress("0xbeef"), devnet.EtherToWei(1))
	must(t, err)
	waitForLog("started")
	var slowCommands sync.WaitGroup
	slowCommands.Go(func() { runCommand("kind=timeout", "doctor") })
	slowCommands.Go(func() { runCommand("beta: could not search", "explain", common.HexToHash("0x01").Hex()) })
	slowCommands.Go(func() { runCommand("beta could not be searched", "reobserve", common.HexToHash("0x01").Hex()) })
	for _, failure := range []string{
		"kind=transport", "kind=http", "kind=rpc", "kind=timeout", "ENOTFOUND", "WRONG_HOST",
	} {
		waitForLog(failure)
	}
	runCommand(tooFewProviders, "status")
	runCommand(tooFewProviders, "actors")
	slowCommands.Go(func() { runCommand("cannot be delivered", "deliver", sent.MessageID.Hex()) })
	slowCommands.Go(func() { runCommand(tooFewProviders, "fee", "create", "--source", "beta", "--fee-wei", "5") })
	runCommand("cannot-sign", "explain", sent.TxHash.Hex())
	for path, expectedText := range map[string]string{
		"/metrics": `endpoint="html"`, "/status": tooFewProviders, "/actors": tooFewProviders,
		"/readyz":                             tooFewProviders,
		"/explain?id=" + sent.MessageID.Hex(): "beta could not be read",
	} {
		response, err := http.Get(node.OpsURL + path)
		must(t, err)
		body, err := io.ReadAll(response.Body)
		must(t, cmp.Or(err, response.Body.Close()))
		assertRedacted(path, string(body), expectedText)
	}
	for method, call := range map[string]struct {
		params       []any
		expectedText string
	}{
		"xgr_getILNIndexerStatus":     {nil, "beta"},
		"xgr_getILNQuorum":            {[]any{sent.Route, sent.MessageID}, `"status"`},
		"xgr_getInterchainValidators": {[]any{"beta"}, "validator"},
	} {
		var reply json.RawMessage
		err := node.Call(t.Context(), &reply, method, call.params...)
		assertRedacted(method, fmt.Sprint(string(reply), err), call.expectedText)
	}
	slowCommands.Wait()

	must(t, os.WriteFile(node.File.Keys.PassphraseFile, []byte("wrong-"+marker), 0o600))
	runCommand("passphrase does not open", "run")
	node.File.Endpoints[0].URL = "htp://" + marker
	must(t, node.Save())
	runCommand("must be one https", "doctor")
	process.Signal(syscall.SIGHUP)
	waitForLog("not reloaded")
	must(t, process.Stop())
	assertRedacted("the console", readFile(t, node.LogPath()), "endpoint is failing")
	assertRedacted("the log file", readFile(t, filepath.Join(node.Dir, "rotated.log")), "endpoint is failing")
}
