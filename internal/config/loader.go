package config

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// loader is the state of one load. It keeps only the first error, so that a resolve method can convert its fields one
// after another without checking each.
type loader struct {
	// locations maps a pointer to each decoded file, section and field to its location.
	locations map[any]location
	err       error
}

func newLoader() *loader { return &loader{locations: map[any]location{}} }

// locate returns the location of field, which must point into a file that l decoded, and not into a copy.
func (l *loader) locate[T any](field *T) location {
	loc, ok := l.locations[field]
	if !ok {
		panic(fmt.Sprintf("config: the %T does not point into a decoded file", field))
	}
	return loc
}

// recordLocations stores loc as the location of the addressable value, and recurses into its fields and elements. It
// also applies the default tag of each field whose key is absent.
func (l *loader) recordLocations(loc location, value reflect.Value) {
	l.locations[value.Addr().Interface()] = loc
	switch value.Kind() {
	case reflect.Pointer:
		if !value.IsNil() {
			l.recordLocations(loc, value.Elem())
		}
	case reflect.Slice:
		for i := range value.Len() {
			l.recordLocations(loc.withIndex(i), value.Index(i))
		}
	case reflect.Struct:
		for field, fieldValue := range value.Fields() {
			fieldLoc := loc.withKey(getKey(field))
			if text, ok := field.Tag.Lookup("default"); ok && !fieldLoc.isPresent() && fieldValue.IsZero() {
				setDefault(fieldValue, text)
			}
			l.recordLocations(fieldLoc, fieldValue)
		}
	}
}

// getKey returns the TOML key of field.
func getKey(field reflect.StructField) string {
	key, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
	return key
}

// setDefault stores a default tag in field. The tag is the value itself for a string, and JSON for any other type.
func setDefault(field reflect.Value, text string) {
	if field.Kind() == reflect.String {
		field.SetString(text)
	} else if err := json.Unmarshal([]byte(text), field.Addr().Interface()); err != nil {
		panic(fmt.Sprintf("config: invalid default tag %q: %v", text, err))
	}
}

// location identifies a key or a table of a file, whether or not it is present there.
type location struct {
	loader *loader
	file   string
	// lines maps each name that is present in the file to its line number.
	lines map[string]int
	// name is the full key, such as "endpoint[2].url".
	name string
	// line is that of the key or, if it is absent, of the nearest enclosing table that is present.
	line int
}

func (loc location) withKey(key string) location {
	return loc.withName(strings.TrimPrefix(loc.name+"."+strings.ToLower(key), "."))
}

// withIndex takes a zero-based index. Names count from one.
func (loc location) withIndex(index int) location {
	return loc.withName(fmt.Sprintf("%s[%d]", loc.name, index+1))
}

func (loc location) withName(name string) location {
	loc.name = name
	if loc.isPresent() {
		loc.line = loc.lines[name]
	}
	return loc
}

func (loc location) isPresent() bool { return loc.lines[loc.name] > 0 }

// fail records an error at loc, unless the loader already has one.
//
// SECURITY: args must not include a configured value, which may be a secret.
func (loc location) fail(format string, args ...any) {
	if loc.loader.err != nil {
		return
	}
	prefix := loc.file
	if loc.line > 0 {
		prefix += ":" + strconv.Itoa(loc.line)
	}
	if loc.name != "" {
		prefix += ": " + loc.name
	}
	loc.loader.err = fmt.Errorf("%s: %w", prefix, fmt.Errorf(format, args...))
}
