package config

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/trestle/trestle/chains"
)

// WithReloadable returns c with the settings that a reload applies taken from loaded: each network's endpoints, and
// [relayers]. Both policies must have the same digest.
func (c Config) WithReloadable(loaded Config) Config {
	c.Policy.Networks = slices.Clone(c.Policy.Networks)
	for i := range c.Policy.Networks {
		network, _ := loaded.Policy.Network(c.Policy.Networks[i].Name) // equal digests imply equal names
		c.Policy.Networks[i].Endpoints = network.Endpoints
	}
	// An observer has not loaded the validator key, which relayer clients need.
	if c.Observer || loaded.Relayers == nil {
		c.Relayers = nil
		return c
	}
	relayers := *loaded.Relayers
	relayers.Registries = slices.Clone(relayers.Registries)
	for i := range relayers.Registries {
		registry := &relayers.Registries[i]
		registry.Network, _ = c.Policy.Network(registry.Network.Name)
	}
	c.Relayers = &relayers
	return c
}

// ListRestartKeys returns the configuration keys whose change requires a restart: those whose values differ between c
// and loaded, except the ones that WithReloadable applies. It compares resolved values, so another spelling of the
// same value is no change.
func (c Config) ListRestartKeys(loaded Config) []string {
	policyKeys := listChangedPolicyKeys(c.Policy, loaded.Policy)
	if i := slices.Index(policyKeys, "network"); i >= 0 && c.isPolicyCompiled && loaded.isPolicyCompiled {
		policyKeys[i] = "extra_networks"
	} else if len(policyKeys) > 0 && c.isPolicyCompiled != loaded.isPolicyCompiled {
		policyKeys = []string{"policy"}
	}
	loaded.Path, loaded.Policy, loaded.Relayers = c.Path, c.Policy, c.Relayers
	return append(listChangedKeys("", reflect.TypeFor[File](), reflect.ValueOf(c), reflect.ValueOf(loaded)),
		policyKeys...)
}

// listChangedPolicyKeys compares two policies without their endpoints. The key of a network's setting includes the
// network's name, and "network" alone means that one was added or removed.
func listChangedPolicyKeys(before, after chains.Policy) []string {
	beforeFile, afterFile := NewPolicyFile(before), NewPolicyFile(after)
	var networkKeys []string
	hasSameNetworks := len(beforeFile.Networks) == len(afterFile.Networks)
	for _, network := range beforeFile.Networks {
		i := slices.IndexFunc(afterFile.Networks, func(other NetworkSection) bool { return other.Name == network.Name })
		if i < 0 {
			hasSameNetworks = false
			continue
		}
		networkKeys = append(networkKeys, listChangedKeys("network["+network.Name+"]",
			reflect.TypeFor[NetworkSection](), reflect.ValueOf(network), reflect.ValueOf(afterFile.Networks[i]))...)
	}
	if hasSameNetworks && slices.EqualFunc(beforeFile.Networks, afterFile.Networks,
		func(a, b NetworkSection) bool { return a.Name == b.Name }) {
		afterFile.Networks = beforeFile.Networks
	}
	return append(listChangedKeys("", reflect.TypeFor[PolicyFile](), reflect.ValueOf(beforeFile),
		reflect.ValueOf(afterFile)), networkKeys...)
}

// listChangedKeys compares two resolved values of key, whose type in the file is schema. It descends into a section,
// unless that is present on one side only.
func listChangedKeys(key string, schema reflect.Type, before, after reflect.Value) (keys []string) {
	if reflect.DeepEqual(before.Interface(), after.Interface()) {
		return nil
	}
	if schema.Kind() == reflect.Pointer {
		schema = schema.Elem()
	}
	before, after = reflect.Indirect(before), reflect.Indirect(after)
	if schema.Kind() != reflect.Struct || before.Kind() != reflect.Struct || after.Kind() != reflect.Struct {
		return []string{key}
	}
	for field, value := range before.Fields() {
		if field.IsExported() {
			fieldKey, fieldSchema := findKey(key, schema, field.Name)
			keys = append(keys, listChangedKeys(fieldKey, fieldSchema, value, after.FieldByIndex(field.Index))...)
		}
	}
	return keys
}

// crossSectionKeys holds the key of each resolved field that another section sets.
var crossSectionKeys = map[string]string{"intervals.HistoryRetention": "history.retention"}

// findKey returns the full key and the type of the field of schema that resolves to the field resolvedName. It has the
// same name, or that name with a suffix such as Gwei. sectionKey is the key of schema.
func findKey(sectionKey string, schema reflect.Type, resolvedName string) (string, reflect.Type) {
	field, found := schema.FieldByName(resolvedName)
	if !found {
		field, found = schema.FieldByNameFunc(func(name string) bool { return strings.HasPrefix(name, resolvedName) })
	}
	if !found {
		name := sectionKey + "." + resolvedName
		return cmp.Or(crossSectionKeys[name], name), reflect.TypeFor[string]()
	}
	return strings.TrimPrefix(sectionKey+"."+getKey(field), "."), field.Type
}
