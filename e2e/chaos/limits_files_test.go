//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/libp2p/go-libp2p/core/crypto"
	"github.com/libp2p/go-libp2p/core/peer"

	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
)

func testFileLimits(t *testing.T) {
	fx := newMemoryCappedFixture(t, 1)
	fx.authorizeRelayer()
	node, rng := fx.Validators[0], newRandomSource("peers")
	// Every generated address points to this server.
	unusedServer := httptest.NewServer(http.NotFoundHandler())
	defer unusedServer.Close()
	policyPath, secretPath := filepath.Join(node.Dir, node.File.Policy), filepath.Join(node.Dir, "secret")
	keyPath := keys.DefaultPaths(node.Dir).BLS
	key, err := os.ReadFile(keyPath)
	requireNoError(t, err)

	var policy config.PolicyFile
	file, original := &node.File, node.File
	addEndpoints := func(network string, count int) {
		for i := range count {
			name := fmt.Sprint("e", i)
			file.Endpoints = append(
				file.Endpoints,
				config.EndpointSection{Network: network, Provider: name, URL: unusedServer.URL + "/" + name},
			)
		}
	}
	generatePeerAddrs := func(count int) (addrs []string) {
		for range count {
			private, _, err := crypto.GenerateEd25519Key(rng)
			requireNoError(t, err)
			id, err := peer.IDFromPrivateKey(private)
			requireNoError(t, err)
			addrs = append(
				addrs,
				fmt.Sprintf("/ip4/127.0.0.1/tcp/%d/p2p/%s", unusedServer.Listener.Addr().(*net.TCPAddr).Port, id),
			)
		}
		return addrs
	}
	writeSecretFile := func(text string) string {
		requireNoError(t, os.WriteFile(secretPath, []byte(text), 0o600))
		return secretPath
	}
	encryptedPath := filepath.Join(node.Dir, "encrypted.key")
	requireNoError(t, keys.WriteAccount(encryptedPath, writeSecretFile(strings.Repeat("x", 16*kibibyte)), node.Key))

	var maxDuration time.Duration
	for _, input := range []struct {
		name          string
		limit         int
		expectedError string
		// setSize sets the size of the input before the files are written. The file at paddedPath is then padded to
		// that size.
		setSize    func(n int)
		paddedPath string
	}{
		{name: "trestle.toml", limit: 256 * kibibyte, expectedError: "limit of 256 KiB", paddedPath: node.ConfigPath},
		{name: "policy file", limit: 256 * kibibyte, expectedError: "limit of 256 KiB", paddedPath: policyPath},
		{name: "key file", limit: 16 * kibibyte, expectedError: "limit of 16 KiB", paddedPath: keyPath},
		{name: "passphrase file", limit: 16 * kibibyte, expectedError: "limit of 16 KiB", setSize: func(n int) {
			file.Keys.Validator, file.Keys.PassphraseFile = encryptedPath, writeSecretFile(strings.Repeat("x", n))
		}},
		{name: "URL file", limit: 16 * kibibyte, expectedError: "limit of 16 KiB", setSize: func(n int) {
			file.Endpoints[0].URL, file.Endpoints[0].URLFile = "", writeSecretFile(padText(file.Endpoints[0].URL, n))
		}},
		{name: "header file", limit: 16 * kibibyte, expectedError: "limit of 16 KiB", setSize: func(n int) {
			file.Endpoints[0].HeaderFiles = map[string]string{"X-Key": writeSecretFile(strings.Repeat("x", n))}
		}},
		{name: "URL", limit: 4096, expectedError: "limit of 4096 bytes", setSize: func(n int) {
			file.Endpoints[0].URL += strings.Repeat("x", n-len(file.Endpoints[0].URL))
		}},
		{name: "endpoints", limit: 16, expectedError: "keep at most 16", setSize: func(n int) {
			addEndpoints(fx.Net.Alpha.Name, n-len(fx.Net.Alpha.Providers))
		}},
		{name: "peers", limit: 256, expectedError: "keep at most 256", setSize: func(n int) {
			file.P2P.Peers = generatePeerAddrs(n)
		}},
		{
			name: "bootnodes", limit: 256, expectedError: "keep at most 256",
			setSize: func(n int) { policy.Bootnodes = generatePeerAddrs(n) },
		},
		{name: "relayer peers", limit: 64, expectedError: "keep at most 64", setSize: func(n int) {
			for i := range n {
				name := fmt.Sprint("r", i)
				section := config.RelayerPeerSection{Label: name, URL: unusedServer.URL + "/" + name}
				file.Relayers.Peers = append(file.Relayers.Peers, section)
			}
		}},
		{name: "networks", limit: 64, expectedError: "2 to 64 networks", setSize: func(n int) {
			for i := len(policy.Networks); i < n; i++ {
				network := policy.Networks[1]
				network.Name, network.ChainID, network.Domain = fmt.Sprint("n", i), uint64(1e6+i), uint32(1e6+i)
				policy.Networks = append(policy.Networks, network)
				addEndpoints(network.Name, 2)
			}
		}},
	} {
		for _, size := range []int{10 * input.limit, input.limit} {
			*file, policy = original, config.NewPolicyFile(fx.Net.Policy())
			file.Endpoints, file.Relayers = slices.Clone(file.Endpoints), new(*file.Relayers)
			if input.setSize != nil {
				input.setSize(size)
			}
			requireNoError(
				t,
				errors.Join(
					node.Save(),
					os.Remove(policyPath),
					policy.Write(policyPath),
					os.WriteFile(keyPath, key, 0o600),
				),
			)
			if input.paddedPath != "" {
				text, err := os.ReadFile(input.paddedPath)
				padded := []byte(padText(string(text), size))
				requireNoError(t, errors.Join(err, os.WriteFile(input.paddedPath, padded, 0o600)))
			}
			start := time.Now()
			switch log, hasStarted := fx.tryStart(node); {
			case hasStarted != (size == input.limit):
				t.Fatalf("%s of %d: started is %t: %s", input.name, size, hasStarted, log)
			case hasStarted:
				requireNoError(t, fx.processes[node].Stop())
			case !strings.Contains(log, input.expectedError) || strings.Count(log, "\n") != 1 || len(log) > kibibyte:
				t.Errorf("%s of %d lacks the expected error: %s", input.name, size, log)
			default:
				maxDuration = max(maxDuration, time.Since(start))
			}
		}
	}
	t.Log("each rejection came within", maxDuration.Round(time.Millisecond))
}
