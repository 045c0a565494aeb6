// Package casper is a fake Casper node with one relayer contract: a real HTTP server with a state per root, contract
// upgrades and faults. It shares no code with the reader that it tests.
package casper

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"golang.org/x/crypto/blake2b"
	"golang.org/x/time/rate"
)

// ChainName is the chain name that the node reports.
const ChainName = "trestle-devnet"

// Dialect is a version of the node software, with its own package format and error texts.
type Dialect string

// The dialects. The last three have addressable entities.
const (
	V2         Dialect = "2.x"
	V15        Dialect = "1.5"
	V14        Dialect = "1.4"
	Prerelease Dialect = "2.0-prerelease" // Package, with addressable_entity_hash
	Entities   Dialect = "entities"       // SmartContract, with addressable_entity_hash
	Migrated   Dialect = "migrated"       // SmartContract, with entity_addr, and a pointer under the old key
)

func (d Dialect) isLegacy() bool    { return d == V15 || d == V14 }
func (d Dialect) hasEntities() bool { return d == Prerelease || d == Entities || d == Migrated }

// Options describes the node, and the first version of its contract.
type Options struct {
	// Dialect is V2 if empty.
	Dialect Dialect
	// Odra selects the storage layout of the Odra contract framework, instead of named keys.
	Odra      bool
	Relayers  []common.Address
	Threshold uint32
	// OnCall runs before each call is answered, and may change the chain.
	OnCall func(Call)
}

// Contract is the state of one version of the contract.
type Contract struct {
	Disabled  bool
	Threshold uint32
	// Relayers lists every relayer ever added, by index. Flags holds the authorization flag of those that have one.
	Relayers  []common.Address
	Flags     map[common.Address]bool
	Processed map[common.Hash]bool
}

func (c Contract) clone() Contract {
	c.Relayers, c.Flags, c.Processed = slices.Clone(c.Relayers), maps.Clone(c.Flags), maps.Clone(c.Processed)
	return c
}

// block holds the contract package's versions at one state root. It is immutable.
type block struct {
	height   int
	root     string
	versions []Contract
}

// Node is a running fake node. It is safe for concurrent use.
type Node struct {
	// URL ends in /rpc.
	URL     string
	options Options
	server  *http.Server

	mu     sync.Mutex
	blocks []block
	faults Faults
	calls  []Call
	// limiters enforces Faults.RefillMillis, by method.
	limiters map[string]*rate.Limiter
}

// Start serves a chain on a free loopback port.
func Start(options Options) (*Node, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	options.Dialect = cmp.Or(options.Dialect, V2)
	n := &Node{URL: "http://" + listener.Addr().String() + "/rpc", options: options}
	first := Contract{Threshold: options.Threshold, Flags: map[common.Address]bool{}, Processed: map[common.Hash]bool{}}
	n.blocks = []block{{root: deriveHash("root", 0), versions: []Contract{first}}}
	for _, relayer := range options.Relayers {
		n.SetRelayer(relayer, true)
	}
	n.server = &http.Server{Handler: http.HandlerFunc(n.serve), ReadHeaderTimeout: 10 * time.Second}
	go n.server.Serve(listener) //nolint:errcheck // Serve returns when Close is called.
	return n, nil
}

// Close stops the server.
func (n *Node) Close() { n.server.Close() }

// Package returns the key of the contract's package, as a reader should be configured with it.
func (n *Node) Package() string {
	if d := n.options.Dialect; d.hasEntities() && d != Migrated {
		return "package-" + packageHash
	}
	return "hash-" + packageHash
}

// Change adds a block in which change has edited the package's versions, oldest first.
func (n *Node) Change(change func(versions []Contract) []Contract) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var versions []Contract
	for _, version := range n.tip().versions {
		versions = append(versions, version.clone())
	}
	height := len(n.blocks)
	n.blocks = append(n.blocks, block{height, deriveHash("root", height), change(versions)})
}

// Edit adds a block in which edit has changed the newest version.
func (n *Node) Edit(edit func(*Contract)) {
	n.Change(func(versions []Contract) []Contract {
		edit(&versions[len(versions)-1])
		return versions
	})
}

// SetRelayer authorizes or revokes a relayer. A revoked one keeps its index.
func (n *Node) SetRelayer(relayer common.Address, isAuthorized bool) {
	n.Edit(func(c *Contract) {
		c.Flags[relayer] = isAuthorized
		if !slices.Contains(c.Relayers, relayer) {
			c.Relayers = append(c.Relayers, relayer)
		}
	})
}

// Upgrade adds a version with a copy of the state. The old version stays enabled, with its state unchanged.
func (n *Node) Upgrade() {
	n.Change(func(versions []Contract) []Contract { return append(versions, versions[len(versions)-1].clone()) })
}

func (n *Node) tip() block { return n.blocks[len(n.blocks)-1] }

var packageHash = deriveHash("package", 0)

func deriveHash(label string, number int) string {
	return fmt.Sprintf("%x", blake2b.Sum256(fmt.Append(nil, label, number)))
}

// findContract returns the version that key names in block.
func (n *Node) findContract(block block, key string) (Contract, bool) {
	prefix := "hash-"
	if n.options.Dialect.hasEntities() {
		prefix = "entity-contract-"
	}
	for i, version := range block.versions {
		if hash, found := strings.CutPrefix(key, prefix); found && hash == deriveHash("contract", i) {
			return version, true
		}
	}
	return Contract{}, false
}
