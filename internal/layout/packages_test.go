// Package layout holds the tests that enforce the module's architecture.
package layout

import (
	"bytes"
	"encoding/json"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
)

const modulePrefix = "github.com/trestle/trestle/"

// goPackage is one entry of `go list -json`. Imports, Deps and GoFiles exclude tests.
type goPackage struct {
	ImportPath, Dir                                   string
	Imports, Deps, TestImports, XTestImports, GoFiles []string
}

// isUnder reports whether importPath is one of parents or below one. The module prefix is optional.
func isUnder(importPath string, parents ...string) bool {
	importPath = strings.TrimPrefix(importPath, modulePrefix)
	return slices.ContainsFunc(parents, func(parent string) bool {
		return importPath == parent || strings.HasPrefix(importPath, parent+"/")
	})
}

// isActorCode reports whether importPath runs in an actor's turn: a role or a library that roles share.
func isActorCode(importPath string) bool {
	return isUnder(importPath, "actors") && !isUnder(importPath, "actors/worker", "actors/harness", "actors/store")
}

func isRole(importPath string) bool {
	return isActorCode(importPath) && !isUnder(importPath, "actors/internal")
}

var runGoList = sync.OnceValues(func() (packages []goPackage, err error) {
	command := exec.Command("go", "list", "-tags=browser,chaos,interop",
		"-json=ImportPath,Dir,Imports,Deps,TestImports,XTestImports,GoFiles", "./...")
	command.Dir = "../.."
	output, err := command.Output()
	for decoder := json.NewDecoder(bytes.NewReader(output)); err == nil && decoder.More(); {
		var p goPackage
		err = decoder.Decode(&p)
		packages = append(packages, p)
	}
	return packages, err
})

// listPackages returns every package of the module.
func listPackages(t *testing.T) []goPackage {
	t.Helper()
	packages, err := runGoList()
	if err != nil || !slices.ContainsFunc(packages, func(p goPackage) bool { return isRole(p.ImportPath) }) {
		t.Fatalf("cannot list the module's packages: %v", err)
	}
	return packages
}

// listProductPackages returns cmd/trestle and the module's packages that it links.
func listProductPackages(t *testing.T) (product []goPackage) {
	t.Helper()
	packages := listPackages(t)
	binary := packages[slices.IndexFunc(packages,
		func(p goPackage) bool { return isUnder(p.ImportPath, "cmd/trestle") })]
	for _, p := range packages {
		if p.ImportPath == binary.ImportPath || slices.Contains(binary.Deps, p.ImportPath) {
			product = append(product, p)
		}
	}
	return product
}

// checkSources fails with message at each node that find returns for a non-test file of p.
func checkSources(t *testing.T, p goPackage, find func(*ast.File) []ast.Node, message string) {
	t.Helper()
	fileSet := token.NewFileSet()
	for _, name := range p.GoFiles {
		file, err := parser.ParseFile(fileSet, filepath.Join(p.Dir, name), nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, node := range find(file) {
			t.Errorf("%s: %s", fileSet.Position(node.Pos()), message)
		}
	}
}
