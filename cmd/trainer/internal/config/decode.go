package config

import (
	"fmt"
	"math"
	"math/big"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decode stores a setting in its field. The field's type decides how the text is read, so a column
// called "no" or "007" stays text and 1e3 is a whole number. A null keeps the default.
func (f field) decode(node *yaml.Node, from source) error {
	if node = target(node); isNull(node) {
		return nil
	}
	switch f.value.Kind() {
	case reflect.Pointer:
		f.value.Set(reflect.New(f.value.Type().Elem()))
		return f.with(f.value.Elem()).decode(node, from)
	case reflect.Slice:
		return f.decodeList(node, from)
	case reflect.Map:
		return f.decodeMap(node, from)
	case reflect.Struct:
		return f.decodeStruct(node, from)
	}
	if expected := f.decodeScalar(node); expected != "" {
		return f.mismatch(expected, node, from)
	}
	return nil
}

func (f field) with(value reflect.Value) field {
	f.value = value
	return f
}

func (f field) mismatch(expected string, node *yaml.Node, from source) error {
	return fmt.Errorf("%s: %s must be %s, not %s", from.at(node), f.key, expected, describe(node))
}

func (f field) decodeList(node *yaml.Node, from source) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode && (node.Kind != yaml.ScalarNode || node.Value != "") {
		items = []*yaml.Node{node}
	}
	f.value.Set(reflect.MakeSlice(f.value.Type(), len(items), len(items)))
	for i, item := range items {
		if isNull(target(item)) {
			return fmt.Errorf("%s: item %d of %s is empty", from.at(item), i+1, f.key)
		}
		if err := f.with(f.value.Index(i)).decode(item, from); err != nil {
			return err
		}
	}
	return nil
}

func (f field) decodeMap(node *yaml.Node, from source) error {
	if node.Kind != yaml.MappingNode {
		return f.mismatch("pairs such as {name: value}", node, from)
	}
	f.value.Set(reflect.MakeMap(f.value.Type()))
	for i := 0; i < len(node.Content); i += 2 {
		name := node.Content[i]
		if f.value.MapIndex(reflect.ValueOf(name.Value)).IsValid() {
			return fmt.Errorf("%s: %s has %q twice", from.at(name), f.key, name.Value)
		}
		if err := f.decodeEntry(name.Value, node.Content[i+1], from); err != nil {
			return err
		}
	}
	return nil
}

func (f field) decodeEntry(name string, node *yaml.Node, from source) error {
	entry := reflect.New(f.value.Type().Elem()).Elem()
	if err := f.with(entry).decode(node, from); err != nil {
		return err
	}
	if f.value.IsNil() {
		f.value.Set(reflect.MakeMap(f.value.Type()))
	}
	f.value.SetMapIndex(reflect.ValueOf(name), entry)
	return nil
}

// decodeStruct reads an item of a list such as optimizer.groups.
func (f field) decodeStruct(node *yaml.Node, from source) error {
	fields, found := schemaOf(f.value, f.key), map[string]setting{}
	if err := fields.collect(found, f.key, node, from); err != nil {
		return err
	}
	for _, inner := range fields {
		if given, ok := found[inner.key]; ok {
			if err := inner.decode(given.node, from); err != nil {
				return err
			}
		}
	}
	return nil
}

// decodeScalar returns "" on success, and otherwise what it expected.
func (f field) decodeScalar(node *yaml.Node) (expected string) {
	switch {
	case node.Kind != yaml.ScalarNode:
		return "a single value"
	case f.value.Kind() == reflect.String:
		return f.decodeString(node.Value)
	case f.value.Kind() == reflect.Bool:
		return f.decodeBool(node.Value)
	default:
		return f.decodeNumber(node.Value)
	}
}

func (f field) decodeString(text string) (expected string) {
	if choices := f.choices(); len(choices) > 0 {
		if text = canonical(text); !slices.Contains(choices, text) {
			return "one of " + strings.Join(choices, ", ")
		}
	}
	f.value.SetString(text)
	return ""
}

func (f field) decodeBool(text string) (expected string) {
	switch canonical(text) {
	case "true", "yes", "on", "y", "1":
		f.value.SetBool(true)
	case "false", "no", "off", "n", "0":
		f.value.SetBool(false)
	default:
		return "true or false"
	}
	return ""
}

// decimal leaves out YAML's octal, by which 010 would be 8.
var decimal = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$`)

func (f field) decodeNumber(text string) (expected string) {
	text = strings.ReplaceAll(strings.TrimSpace(text), "_", "")
	if !decimal.MatchString(text) {
		if strings.Contains(text, ",") {
			return "a number without commas, such as 1000 or 0.5"
		}
		return "a number"
	}
	exact, _ := new(big.Rat).SetString(text) // Exact, because a seed has more bits than a float64.
	number, _ := exact.Float64()
	if expected := f.checkRange(number); expected != "" {
		return expected
	}
	switch whole := exact.Num(); {
	case f.value.CanFloat() && !math.IsInf(number, 0) && !f.value.OverflowFloat(number):
		f.value.SetFloat(number)
	case !exact.IsInt():
		return "a whole number"
	case f.value.CanInt() && whole.IsInt64() && !f.value.OverflowInt(whole.Int64()):
		f.value.SetInt(whole.Int64())
	case f.value.CanUint() && whole.IsUint64():
		f.value.SetUint(whole.Uint64())
	case f.value.CanUint() && number < 0:
		return "at least 0"
	default:
		return "a smaller number"
	}
	return ""
}

func (f field) checkRange(number float64) (expected string) {
	if low, err := strconv.ParseFloat(f.tag.Get("min"), 64); err == nil && number < low {
		return "at least " + f.tag.Get("min")
	}
	if high, err := strconv.ParseFloat(f.tag.Get("max"), 64); err == nil && number > high {
		return "at most " + f.tag.Get("max")
	}
	return ""
}
