package api

import (
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestDocsListAllServedMethods(t *testing.T) {
	var documented []string
	for _, page := range []string{"rpc.md", "api.md"} {
		text := must(os.ReadFile("../../docs/" + page))
		for _, row := range regexp.MustCompile("(?m)^\\| `([a-z]+_\\w+)` \\|").FindAllSubmatch(text, -1) {
			documented = append(documented, string(row[1]))
		}
	}
	served := slices.Sorted(maps.Keys(listSignatures()))
	assertEqual(t, "described methods", slices.Sorted(maps.Keys(methodDescriptions)), served)
	served = append(served, "rpc_modules") // The library adds it.
	assertEqual(t, "documented methods", slices.Sorted(slices.Values(documented)), slices.Sorted(slices.Values(served)))
}
