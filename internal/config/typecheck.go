package config

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// checkType compares value, which is decoded TOML, with the expected Go type, and records the first mismatch.
func checkType(loc location, value any, expected reflect.Type) {
	switch expected.Kind() {
	case reflect.Pointer:
		checkType(loc, value, expected.Elem())
	case reflect.Struct:
		if table, ok := value.(map[string]any); ok {
			checkTable(loc, table, expected)
		} else {
			loc.fail("must be one section, under a header in single brackets")
		}
	case reflect.Map:
		table, ok := value.(map[string]any)
		if !ok {
			loc.fail(`must be a table, such as { Name = "file" }`)
		}
		for _, entry := range table {
			checkType(loc, entry, expected.Elem())
		}
	case reflect.Slice:
		list, ok := value.([]any)
		if !ok && expected.Elem().Kind() == reflect.Struct {
			loc.fail("must be a list of sections, each under a header in [[double brackets]]")
		} else if !ok {
			loc.fail(`must be a list, such as ["one", "two"]`)
		}
		for i, entry := range list {
			checkType(loc.withIndex(i), entry, expected.Elem())
		}
	default:
		if description, ok := matchScalar(value, expected); !ok {
			loc.fail("must be %s", description)
		} else if value == "" { // often an unset template variable, which must not select the default
			loc.fail("is empty; set a value, or remove it")
		}
	}
}

// matchScalar reports whether value fits the expected type, and describes that type for an error message.
func matchScalar(value any, expected reflect.Type) (description string, ok bool) {
	integer, isInteger := value.(int64)
	isSameType := reflect.TypeOf(value) == expected
	switch expected.Kind() {
	case reflect.String:
		return "text in double quotes", isSameType
	case reflect.Bool:
		return "true or false, without quotes", isSameType
	case reflect.Float64:
		return "a number, without quotes", isSameType || isInteger
	}
	maxValue := min(uint64(math.MaxUint64)>>(64-expected.Bits()), math.MaxInt64)
	return fmt.Sprintf("a whole number from 0 to %d, without quotes", maxValue), isInteger &&
		uint64(integer) <= maxValue
}

// printableKeyPattern matches the unknown keys that an error may quote.
//
// SECURITY: any other key might be a secret that was pasted by mistake.
var printableKeyPattern = regexp.MustCompile(`^[A-Za-z_-]{1,24}[0-9]?[A-Za-z]?$`)

// checkTable checks the keys of table against the fields of the expected struct, in line order and ignoring case.
func checkTable(loc location, table map[string]any, expected reflect.Type) {
	fieldTypes := getFieldTypes(expected)
	seen := map[string]bool{}
	compareLines := func(a, b string) int {
		return cmp.Or(cmp.Compare(loc.withKey(a).line, loc.withKey(b).line), cmp.Compare(a, b))
	}
	for _, key := range slices.SortedFunc(maps.Keys(table), compareLines) {
		keyLoc, name := loc.withKey(key), strings.ToLower(key)
		switch {
		case fieldTypes[name] == nil:
			if !printableKeyPattern.MatchString(key) {
				keyLoc.name = loc.name
			}
			keyLoc.fail("unknown key; %s", suggestKey(name, fieldTypes))
			return
		case seen[name]:
			keyLoc.fail("is set twice, in different letter case; keep one")
		}
		seen[name] = true
		checkType(keyLoc, table[key], fieldTypes[name])
	}
}

// getFieldTypes returns the type of each field of section, by TOML key.
func getFieldTypes(section reflect.Type) map[string]reflect.Type {
	fieldTypes := map[string]reflect.Type{}
	for field := range section.Fields() {
		fieldTypes[getKey(field)] = field.Type
	}
	return fieldTypes
}

// suggestKey returns the remedy for an unknown key: the nearest known key or, if none is near, the list of all.
func suggestKey(key string, fieldTypes map[string]reflect.Type) string {
	const maxKeyLength = 40
	key = key[:min(len(key), maxKeyLength)]
	names := slices.Sorted(maps.Keys(fieldTypes))
	computeDistance := func(name string) int { return levenshtein.ComputeDistance(key, name) }
	nearest := slices.MinFunc(names, func(a, b string) int {
		return cmp.Compare(computeDistance(a), computeDistance(b))
	})
	if computeDistance(nearest) <= max(len(key), len(nearest))/2 {
		return fmt.Sprintf("did you mean %s?", nearest)
	}
	return "remove it, or move it to its own section: this one takes " + strings.Join(names, ", ")
}
