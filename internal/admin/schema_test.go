package admin

import (
	"encoding"
	"encoding/json"
	"os"
	"reflect"
	"strings"
	"testing"
)

func (Method[Request, Response]) listTypes() []reflect.Type {
	return []reflect.Type{reflect.TypeFor[Request](), reflect.TypeFor[Response]()}
}

// findUntaggedFields returns the fields reachable from typ that JSON would encode under their Go names.
func findUntaggedFields(typ reflect.Type, visited map[reflect.Type]bool) (names []string) {
	pointer := reflect.PointerTo(typ)
	if visited[typ] || pointer.Implements(reflect.TypeFor[json.Marshaler]()) ||
		pointer.Implements(reflect.TypeFor[encoding.TextMarshaler]()) {
		return nil
	}
	visited[typ] = true
	switch typ.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findUntaggedFields(typ.Elem(), visited)
	case reflect.Struct:
		for field := range typ.Fields() {
			key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if key == "-" || !field.IsExported() && !field.Anonymous {
				continue
			}
			if key == "" && !field.Anonymous {
				names = append(names, typ.String()+"."+field.Name)
			}
			names = append(names, findUntaggedFields(field.Type, visited)...)
		}
	}
	return names
}

// A field without a tag would change its name on the socket whenever it is renamed in Go.
func TestSchemaFieldsHaveJSONTags(t *testing.T) {
	methods := []interface{ listTypes() []reflect.Type }{
		GetStatus, GetActors, GetProgress, ExplainTransfer, GetUsage, GetBackup, GetRelayers, GetCommand,
		Pause, Resume, RescanBlocks, ReobserveTransaction, InvalidateRelayers, Reload,
		SetActive, CreateFee, ApproveFee, ExecuteFee, DeliverTransfer,
	}
	source, err := os.ReadFile("schema.go")
	if declaredCount := strings.Count(string(source), " Method["); err != nil || declaredCount != len(methods) {
		t.Fatalf("schema.go declares %d methods, and this test lists %d: %v", declaredCount, len(methods), err)
	}
	methods = append(methods, ListTransfers.method, ListSignatures.method, ListRoutes.method,
		SummarizeTransfers.method, FindTransfers.method)
	visited := map[reflect.Type]bool{}
	for _, method := range methods {
		for _, typ := range method.listTypes() {
			if names := findUntaggedFields(typ, visited); len(names) > 0 {
				t.Errorf("method %s has fields without a JSON tag: %q", method, names)
			}
		}
	}
}
