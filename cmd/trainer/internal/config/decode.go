package config

import (
	"fmt"
	"math"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// decode stores a setting in its field, and a null keeps the default. YAML's decoder reads the values.
// This walk adds what that lacks: a list of one without brackets, choices, ranges, and the key in a message.
func (f field) decode(node *yaml.Node, from source) error {
	if node = unalias(node); isNull(node) {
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
	case reflect.Struct: // an item of a list such as optimizer.groups
		return schemaOf(f.value, f.key).decode(f.key, node, from)
	}
	if expected := f.decodeScalar(node); expected != "" {
		return fmt.Errorf("%s: %s must be %s, not %s", from.at(node), f.key, expected, describe(node))
	}
	return nil
}

func (f field) with(value reflect.Value) field {
	f.value = value
	return f
}

func (f field) decodeList(node *yaml.Node, from source) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode && (node.Kind != yaml.ScalarNode || node.Value != "") {
		items = []*yaml.Node{node}
	}
	f.value.Set(reflect.MakeSlice(f.value.Type(), len(items), len(items)))
	for i, item := range items {
		if isNull(unalias(item)) {
			return fmt.Errorf("%s: item %d of %s is empty", from.at(item), i+1, f.key)
		}
		if err := f.with(f.value.Index(i)).decode(item, from); err != nil {
			return err
		}
	}
	return nil
}

func (f field) decodeMap(node *yaml.Node, from source) error {
	var pairs map[string]yaml.Node
	if node.Decode(&pairs) != nil {
		return fmt.Errorf("%s: %s must be pairs such as {name: value}, with no name twice", from.at(node), f.key)
	}
	f.value.Set(reflect.MakeMap(f.value.Type()))
	for name, value := range pairs {
		if err := f.decodeEntry(name, &value, from); err != nil {
			return err
		}
	}
	return nil
}

// decodeEntry sets one pair of a map, and a null removes it.
func (f field) decodeEntry(name string, node *yaml.Node, from source) error {
	if f.value.IsNil() {
		f.value.Set(reflect.MakeMap(f.value.Type()))
	}
	var entry reflect.Value
	if !isNull(unalias(node)) {
		entry = reflect.New(f.value.Type().Elem()).Elem()
	}
	err := f.with(entry).decode(node, from)
	f.value.SetMapIndex(reflect.ValueOf(name), entry)
	return err
}

func (s schema) decode(key string, node *yaml.Node, from source) error {
	found := map[string]setting{}
	err := s.collect(found, key, node, from)
	for _, f := range s {
		if given, ok := found[f.key]; ok && err == nil {
			err = f.decode(given.node, from)
		}
	}
	return err
}

// decodeScalar returns "" on success, and otherwise what it expected. The field's type decides how the
// text is read, with or without quotes, so a column called no or 007 stays text.
func (f field) decodeScalar(node *yaml.Node) (expected string) {
	text, choices := node.Value, f.choices()
	switch {
	case node.Kind != yaml.ScalarNode:
		return "a single value"
	case f.value.Kind() == reflect.Bool:
		if truth, err := strconv.ParseBool(text); err == nil {
			f.value.SetBool(truth)
		} else if !decodePlain(canonical(text), f.value.Addr().Interface()) {
			return "true or false"
		}
	case f.value.Kind() != reflect.String:
		return f.decodeNumber(text)
	case len(choices) > 0:
		if f.value.SetString(canonical(text)); !slices.Contains(choices, canonical(text)) {
			return "one of " + strings.Join(choices, ", ")
		}
	default:
		f.value.SetString(text)
	}
	return ""
}

// decodePlain reads text as YAML reads a value without quotes.
func decodePlain(text string, into any) bool {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	return node.ShortTag() != "!!null" && node.Decode(into) == nil
}

// leadingZeros would make YAML read 010 as 8.
var leadingZeros = regexp.MustCompile(`^([-+]?)0+(\d)`)

func (f field) decodeNumber(text string) (expected string) {
	text = leadingZeros.ReplaceAllString(strings.TrimSpace(text), "$1$2")
	var number float64
	valid := decodePlain(text, &number) && !math.IsNaN(number) && !math.IsInf(number, 0)
	low, errLow := strconv.ParseFloat(f.tag.Get("min"), 64)
	high, errHigh := strconv.ParseFloat(f.tag.Get("max"), 64)
	switch {
	case strings.Contains(text, ","):
		return "a number without commas, such as 1000 or 0.5"
	case !valid:
		return "a number"
	case errLow == nil && number < low:
		return "at least " + f.tag.Get("min")
	case errHigh == nil && number > high:
		return "at most " + f.tag.Get("max")
	case !f.value.CanFloat() && number != math.Trunc(number):
		return "a whole number"
	case f.value.CanFloat() && f.value.OverflowFloat(number), f.value.CanInt() && math.Abs(number) >= 1<<63,
		!decodePlain(text, f.value.Addr().Interface()):
		return "a smaller number"
	}
	return ""
}
