package config

import (
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func readConfigurationDoc(t testing.TB) (config, policy string) {
	text, err := os.ReadFile("../../docs/configuration.md")
	requireNoError(t, err)
	config, policy, _ = strings.Cut(string(text), "\n## Policy file\n")
	return config, policy
}

func extractExample(page string) string {
	return regexp.MustCompile("(?s)```toml\n(.*?)```").FindStringSubmatch(page)[1]
}

// parseDefaults returns the default of each key in the tables of page.
func parseDefaults(page string) map[string]string {
	defaults := map[string]string{}
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z0-9_.]+)` \\|([^|]*)\\|").FindAllStringSubmatch(page, -1) {
		defaults[row[1]] = strings.TrimSpace(row[2])
	}
	return defaults
}

func listKeys(prefix string, section reflect.Type) (keys []string) {
	for name, field := range getFieldTypes(section) {
		for field.Kind() == reflect.Pointer || field.Kind() == reflect.Slice {
			field = field.Elem()
		}
		if field.Kind() == reflect.Struct {
			keys = append(keys, listKeys(prefix+name+".", field)...)
		} else {
			keys = append(keys, prefix+name)
		}
	}
	slices.Sort(keys)
	return keys
}

func TestDocumentedKeysMatchSchema(t *testing.T) {
	config, policy := readConfigurationDoc(t)
	for page, file := range map[string]reflect.Type{config: reflect.TypeFor[File](),
		policy: reflect.TypeFor[PolicyFile]()} {
		if actual, expected := slices.Sorted(maps.Keys(parseDefaults(page))),
			listKeys("", file); !slices.Equal(actual, expected) {
			t.Errorf("docs/configuration.md lists\n%q\nbut %v has\n%q", actual, file, expected)
		}
	}
}

func TestDocumentedDefaultsMatchSchema(t *testing.T) {
	page, _ := readConfigurationDoc(t)
	const requiredSettings = "delivery.key_file = 'k'\n"
	explicitDefaults := requiredSettings
	for key, value := range parseDefaults(page) {
		if strings.HasPrefix(value, "`") {
			explicitDefaults += key + " = " + strings.Trim(value, "`") + "\n"
		}
	}
	d := newTestDirectory(t)
	assertEqual(t, d.mustLoad(explicitDefaults+extractExample(page)),
		d.mustLoad(requiredSettings+extractExample(page)))
}

func TestTemplateDefaultsAndExamples(t *testing.T) {
	d := newTestDirectory(t)
	commentedSettingPattern := regexp.MustCompile(`(?m)^#(\S)`)
	examplePattern := regexp.MustCompile(`(?m)^# Example.*\n(#\S.*\n)+`)
	withoutExamples := examplePattern.ReplaceAllString(Template, "")
	assertEqual(t, d.mustLoad(commentedSettingPattern.ReplaceAllString(withoutExamples, "$1")), d.mustLoad(Template))

	d.writeFile("secrets/base.url", "https://rpc.example.com")
	d.writeFile("secrets/base.token", "t")
	conflictingKeyDisabler := strings.NewReplacer("#policy", "# policy", "#own_", "# own_")
	d.mustLoad(commentedSettingPattern.ReplaceAllString(conflictingKeyDisabler.Replace(Template), "$1"))
}
