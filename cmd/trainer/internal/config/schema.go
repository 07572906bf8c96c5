package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/onnxtrain/onnxtrain/metric"
)

var pathType = reflect.TypeFor[Path]()

// field is one setting of a struct.
type field struct {
	// key is the full name, such as "run.epochs".
	key    string
	goName string
	value  reflect.Value
	tag    reflect.StructTag
	// free marks a setting that may differ from a checkpoint's.
	free bool
}

// schema lists a struct's settings in the order of their declaration.
type schema []field

// schemaOf flattens a struct. Setting a field's value changes that struct.
func schemaOf(section reflect.Value, prefix string) schema {
	var fields schema
	for _, member := range members(section, prefix) {
		if member.value.Kind() != reflect.Struct {
			fields = append(fields, member)
			continue
		}
		for _, f := range schemaOf(member.value, member.key) {
			f.free = f.free || member.free
			fields = append(fields, f)
		}
	}
	return fields
}

// members returns the settings and sections that stand directly in a struct.
func members(section reflect.Value, prefix string) []field {
	var fields []field
	for _, declared := range reflect.VisibleFields(section.Type()) {
		if name := declared.Tag.Get("key"); name != "" {
			fields = append(fields, field{
				key: join(prefix, name), goName: declared.Name, tag: declared.Tag,
				value: section.FieldByIndex(declared.Index),
				free:  declared.Type == pathType || declared.Tag.Get("resume") == "free",
			})
		}
	}
	return fields
}

func (c *Config) schema() schema { return schemaOf(reflect.ValueOf(c).Elem(), "") }

// Keys returns the name of every setting.
func Keys() []string {
	var keys []string
	for _, f := range Default().schema() {
		keys = append(keys, f.key)
	}
	return keys
}

// Choices returns the values that a key may take, or nil if they are not a short list.
func Choices(key string) []string {
	fields := Default().schema()
	if fields.kind(key) == reflect.Bool {
		return []string{"true", "false"}
	}
	f, _ := fields.find(key)
	return f.choices()
}

// libraryChoices holds the choices that the library lists, so that a new loss or score needs no edit here.
var libraryChoices = map[string][]string{
	"loss.kind":                 lossKinds(),
	"run.early_stopping.metric": metric.Names(),
}

func (f field) choices() []string {
	if choices, ok := libraryChoices[f.key]; ok {
		return choices
	}
	return strings.FieldsFunc(f.tag.Get("choices"), func(r rune) bool { return r == ',' })
}

func (s schema) find(key string) (field, bool) {
	i := slices.IndexFunc(s, func(f field) bool { return f.key == key })
	if i < 0 {
		return field{}, false
	}
	return s[i], true
}

// kind returns the kind of value that a setting or section holds.
func (s schema) kind(key string) reflect.Kind {
	f, isSetting := s.find(key)
	switch {
	case !isSetting:
		return reflect.Struct
	case f.value.Kind() == reflect.Pointer:
		return f.value.Type().Elem().Kind()
	default:
		return f.value.Kind()
	}
}

// section returns the settings under a key, such as "run".
func (s schema) section(key string) schema {
	return slices.DeleteFunc(slices.Clone(s), func(f field) bool { return !strings.HasPrefix(f.key, key+".") })
}

// unknown returns the error for a key that is not a setting.
func (s schema) unknown(key string) error {
	return fmt.Errorf("unknown key %q: did you mean %q?", key, s.nearest(key))
}

// nearest finds what a misspelt, shortened or misplaced key was meant to be.
func (s schema) nearest(key string) string {
	if name, ok := otherNames[lastName(key)]; ok {
		key = join(parent(key), name)
	}
	best, bestCost, sectionExists := "", 0.0, s.has(parent(key))
	for _, f := range s {
		for known := f.key; known != ""; known = parent(known) {
			sectionDistance := nameDistance(parent(key), parent(known))
			if sectionExists {
				sectionDistance = math.Ceil(sectionDistance) // The section is not misspelt, so every other one is equally far.
			}
			// The right name in the wrong section is nearer than a wrong name in the right one.
			cost := nameDistance(lastName(key), lastName(known)) + 0.3*sectionDistance
			if best == "" || cost < bestCost {
				best, bestCost = known, cost
			}
		}
	}
	return best
}

// otherNames holds what other tools call our settings, where the spelling is no guide.
var otherNames = map[string]string{
	"lr":         "learning_rate",
	"wd":         "weight_decay",
	"label":      "target",
	"labels":     "classes",
	"normalize":  "standardize",
	"output_dir": "dir",
	"device":     "provider",
}

// nameDistance is 0 for equal names and 1 for names with nothing in common.
func nameDistance(a, b string) float64 {
	distance := float64(levenshtein.ComputeDistance(a, b)) / float64(max(len(a), len(b), 1))
	if min(len(a), len(b)) >= 3 && (strings.Contains(a, b) || strings.Contains(b, a)) {
		return distance / 3
	}
	return distance
}

// canonical spells a key, or one of a key's choices, as the schema does.
func canonical(key string) string {
	return strings.NewReplacer("-", "_", " ", "_").Replace(strings.ToLower(strings.TrimSpace(key)))
}

func join(prefix, name string) string {
	if prefix == "" {
		return name
	}
	return prefix + "." + name
}

func parent(key string) string   { return key[:max(strings.LastIndex(key, "."), 0)] }
func lastName(key string) string { return key[strings.LastIndex(key, ".")+1:] }
