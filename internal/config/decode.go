package config

import (
	"errors"
	"fmt"
	"io/fs"
	"reflect"
	"slices"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/trestle/trestle/internal/textfile"
)

// readFile reads and decodes the configuration at path. The result is valid only if l.err is nil.
func (l *loader) readFile(path string) *File {
	text, err := textfile.Read(path, MaxFileSize)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("%w; create it with `trestle init`, or name another with --config", err)
	}
	if err != nil {
		l.err = fmt.Errorf("%s: %w", path, err)
		return nil
	}
	return l.decode[File](path, text)
}

// decode parses text, the content of the file at path, and applies the defaults. It returns a file even on error.
//
// SECURITY: the TOML library's error texts are discarded, because they may quote a value, and so a secret.
func (l *loader) decode[F File | PolicyFile](path string, text []byte) *F {
	file, root := new(F), location{loader: l, file: path, lines: map[string]int{}}
	var tree map[string]any
	err := toml.Unmarshal(text, &tree)
	if err == nil {
		root.indexLines(text)
		checkType(root, tree, reflect.TypeFor[F]())
		err = toml.Unmarshal(text, file)
	}
	if err != nil {
		if decodeErr, ok := errors.AsType[*toml.DecodeError](err); ok {
			root.line, _ = decodeErr.Position()
		}
		root.fail(`this is not valid TOML; write key = "text" with straight quotes and plain spaces, ` +
			`end lines with LF or CRLF, and give each key and [section] once`)
	}
	l.recordLocations(root, reflect.ValueOf(file).Elem())
	return file
}

// indexLines fills loc.lines with the line of every table and key in text, because the decoder keeps no positions.
// loc must be the root of its file.
func (loc location) indexLines(text []byte) {
	var newlineOffsets []int
	for offset, char := range text {
		if char == '\n' {
			newlineOffsets = append(newlineOffsets, offset)
		}
	}
	arrayLengths := map[string]int{} // the number of entries of each [[array]] so far
	recordKey := func(current location, node *unstable.Node) location {
		for parts := node.Key(); parts.Next(); {
			lineIndex, _ := slices.BinarySearch(newlineOffsets, int(parts.Node().Raw.Offset))
			current = current.withKey(string(parts.Node().Data))
			if !current.isPresent() {
				loc.lines[current.name] = lineIndex + 1
			}
			if node.Kind == unstable.ArrayTable && parts.IsLast() {
				loc.lines[current.withIndex(arrayLengths[current.name]).name] = lineIndex + 1
				arrayLengths[current.name]++
			}
			if length := arrayLengths[current.name]; length > 0 {
				current = current.withIndex(length - 1)
			}
		}
		return current
	}
	var visitValue func(current location, value *unstable.Node)
	visitValue = func(current location, value *unstable.Node) {
		for i, children := 0, value.Children(); children.Next(); i++ {
			if child := children.Node(); child.Kind == unstable.KeyValue {
				visitValue(recordKey(current, child), child.Value())
			} else if child.Kind == unstable.InlineTable {
				visitValue(current.withIndex(i), child)
			}
		}
	}
	var parser unstable.Parser
	parser.Reset(text)
	for table := loc; parser.NextExpression(); {
		if node := parser.Expression(); node.Kind == unstable.KeyValue {
			visitValue(recordKey(table, node), node.Value())
		} else {
			table = recordKey(loc, node)
		}
	}
}
