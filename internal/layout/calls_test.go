package layout

import (
	"go/ast"
	"go/parser"
	"go/token"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// bannedNames maps an import path to the pattern of its names that must not be used.
type bannedNames map[string]*regexp.Regexp

var (
	clockFunctions = bannedNames{
		"time":    regexp.MustCompile(`^(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$`),
		"context": regexp.MustCompile(`^(WithTimeout|WithDeadline|AfterFunc)`),
	}
	rpcConstructors = bannedNames{
		modulePrefix + "chains/rpc":                 regexp.MustCompile(`^New(Client)?$`),
		"github.com/ethereum/go-ethereum/rpc":       regexp.MustCompile(`^Dial`),
		"github.com/ethereum/go-ethereum/ethclient": regexp.MustCompile(`^(Dial|NewClient)`),
	}
	concurrencyAndRandomPackages = []string{"math/rand", "math/rand/v2", "crypto/rand", "sync"}
)

func getImportPath(spec *ast.ImportSpec) string { return strings.Trim(spec.Path.Value, `"`) }

// findUses returns the uses of the banned names in file, also through an import alias.
func (banned bannedNames) findUses(file *ast.File) (uses []ast.Node) {
	patterns := map[string]*regexp.Regexp{}
	for _, spec := range file.Imports {
		localName := path.Base(getImportPath(spec))
		if spec.Name != nil {
			localName = spec.Name.Name
		}
		patterns[localName] = banned[getImportPath(spec)]
	}
	for node := range ast.Preorder(file) {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			qualifier, ok := selector.X.(*ast.Ident)
			if ok && patterns[qualifier.Name] != nil && patterns[qualifier.Name].MatchString(selector.Sel.Name) {
				uses = append(uses, node)
			}
		}
	}
	return uses
}

// findNondeterminism returns the nodes of file that could make two runs with one seed differ.
func findNondeterminism(file *ast.File) []ast.Node {
	nodes := clockFunctions.findUses(file)
	for node := range ast.Preorder(file) {
		switch node := node.(type) {
		case *ast.GoStmt:
			nodes = append(nodes, node)
		case *ast.ImportSpec:
			if slices.Contains(concurrencyAndRandomPackages, getImportPath(node)) {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

func TestActorCodeIsDeterministic(t *testing.T) {
	for _, p := range listPackages(t) {
		if isActorCode(p.ImportPath) {
			checkSources(t, p, findNondeterminism, "use the actor's context for time, concurrency and randomness")
		}
	}
}

func TestOnlyClientsPackageCreatesRPCClients(t *testing.T) {
	for _, p := range listProductPackages(t) {
		if !isUnder(p.ImportPath, "chains/clients") {
			checkSources(t, p, rpcConstructors.findUses, "get RPC clients from chains/clients")
		}
	}
}

func TestBannedCallsAreDetected(t *testing.T) {
	source := `package p; import ("math/rand"; "time"; alias "` + modulePrefix + `chains/rpc")
		func f() { go g(time.Now(), time.Second, alias.New(alias.Config{})) }`
	file, err := parser.ParseFile(token.NewFileSet(), "", source, 0)
	if err != nil {
		t.Fatal(err)
	}
	if count := len(findNondeterminism(file)); count != 3 {
		t.Errorf("found %d sources of nondeterminism, expected 3", count)
	}
	if count := len(rpcConstructors.findUses(file)); count != 1 {
		t.Errorf("found %d RPC client constructors, expected 1", count)
	}
}
