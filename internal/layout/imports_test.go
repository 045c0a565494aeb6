package layout

import (
	"slices"
	"strings"
	"testing"
)

// importableLayers lists, for each top-level directory, the others that it may import.
var importableLayers = map[string][]string{
	"e2e":        {"internal", "actors", "chains", "messages", "supervisor"},
	"cmd":        {"internal", "actors", "chains", "messages", "supervisor"},
	"internal":   {"actors", "chains", "messages", "supervisor"},
	"actors":     {"chains", "messages", "supervisor"},
	"chains":     {"messages"},
	"messages":   {},
	"supervisor": {},
}

// testSupportPackages may be imported by the tests of any layer, and by no other code.
var testSupportPackages = []string{"internal/shareddata", "chains/readertest"}

// libp2pTypeUsers may import libp2p's key and peer address types, but not its networking.
var libp2pTypeUsers = []string{"internal/keys", "internal/config", "internal/testbed", "cmd/trestle"}

// importKind is the way in which one package depends on another.
type importKind int

const (
	directImport importKind = iota
	transitiveImport
	testImport
)

// isLayerViolation reports whether to is a package of the module in a layer that from may not import. A directory that
// importableLayers does not list may import nothing outside itself.
func isLayerViolation(from, to string) bool {
	layer, _, _ := strings.Cut(strings.TrimPrefix(from, modulePrefix), "/")
	return strings.HasPrefix(to, modulePrefix) && !isUnder(to, layer) && !isUnder(to, importableLayers[layer]...)
}

func isLibp2pViolation(from, to string) bool {
	const core = "github.com/libp2p/go-libp2p/core/"
	if isUnder(from, libp2pTypeUsers...) && isUnder(to, core+"crypto", core+"peer") {
		return false
	}
	// e2e/xgrpeer is an independent implementation of a peer, which the tests run against internal/p2p.
	return isUnder(to, "github.com/libp2p") && !isUnder(from, "internal/p2p", "e2e/xgrpeer")
}

// findViolatedRule returns the rule that forbids the dependency of from on to, or "" if there is none.
func findViolatedRule(from, to string, kind importKind) string {
	switch {
	case isUnder(to, testSupportPackages...):
		if kind != testImport {
			return "only tests import test support"
		}
	case isLayerViolation(from, to):
		return "imports must follow cmd → internal → actors → chains → messages, and actors → supervisor"
	case kind == testImport: // the remaining rules apply to non-test code
	case kind == directImport && isLibp2pViolation(from, to):
		return "only internal/p2p uses libp2p, apart from its key and address types"
	case isUnder(from, "messages", "chains") && isUnder(to, "github.com/asynkron/protoactor-go"):
		return "messages and chains do not depend on the actor library"
	case isActorCode(from) && (isRole(to) && to != from || isUnder(to, "actors/worker", "actors/harness")):
		return "a role imports neither another role nor the packages that wire roles"
	case isActorCode(from) && isUnder(to, "chains/evm", "chains/clients"):
		return "a role does I/O only through its injected dependencies"
	case isUnder(from, "cmd/trestle") &&
		isUnder(to, "chains/devnet", "actors/harness", "supervisor/sim", "github.com/ethereum/go-ethereum/node"):
		return "the worker links no devnet, simulator or geth node"
	}
	return ""
}

func TestImportsFollowLayout(t *testing.T) {
	for _, p := range listPackages(t) {
		for kind, dependencies := range map[importKind][]string{
			directImport:     p.Imports,
			transitiveImport: p.Deps,
			testImport:       slices.Concat(p.TestImports, p.XTestImports),
		} {
			for _, dependency := range dependencies {
				if rule := findViolatedRule(p.ImportPath, dependency, kind); rule != "" {
					t.Errorf("%s depends on %s: %s", p.ImportPath, dependency, rule)
				}
			}
		}
	}
}

func TestImportRules(t *testing.T) {
	const libp2p = "github.com/libp2p/go-libp2p"
	for _, test := range []struct {
		from, to  string
		kind      importKind
		isAllowed bool
	}{
		{"actors/route", modulePrefix + "messages", directImport, true},
		{"actors/route", modulePrefix + "actors/quorum", directImport, false},
		{"actors/route", modulePrefix + "chains/evm", transitiveImport, false},
		{"actors/store", modulePrefix + "internal/textfile", directImport, false},
		{"actors/store", modulePrefix + "internal/textfile", testImport, false},
		{"chains/evm", modulePrefix + "supervisor", directImport, false},
		{"messages", modulePrefix + "chains", directImport, false},
		{"supervisor", modulePrefix + "messages", directImport, false},
		{"unlisted", modulePrefix + "messages", directImport, false},
		{"chains/evm", modulePrefix + "internal/shareddata", testImport, true},
		{"internal/p2p", modulePrefix + "internal/shareddata", directImport, false},
		{"cmd/trestle", modulePrefix + "chains/devnet", transitiveImport, false},
		{"cmd/trestle", modulePrefix + "chains/devnet", testImport, true},
		{"internal/p2p", libp2p + "/core/host", directImport, true},
		{"internal/keys", libp2p + "/core/crypto", directImport, true},
		{"internal/keys", libp2p + "/core/host", directImport, false},
		{"internal/daemon", libp2p + "/core/peer", directImport, false},
		{"internal/daemon", libp2p + "/core/peer", transitiveImport, true},
	} {
		if rule := findViolatedRule(modulePrefix+test.from, test.to, test.kind); (rule == "") != test.isAllowed {
			t.Errorf("%+v: violated rule %q", test, rule)
		}
	}
}
