package config

import (
	"fmt"
	"iter"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Snapshot maps keys to their values as text.
type Snapshot map[string]string

// Snapshot returns every setting but the paths, which may differ between machines, and the secrets.
func (c *Config) Snapshot() Snapshot {
	return c.snapshot(func(f field) bool { return f.value.Type() != pathType && f.value.Type() != secretType })
}

// Fixed returns the settings that a run must keep in order to continue from its checkpoint.
func (c *Config) Fixed() Snapshot {
	return c.snapshot(func(f field) bool { return !f.free })
}

func (c *Config) snapshot(include func(field) bool) Snapshot {
	snapshot := Snapshot{}
	for _, f := range c.schema() {
		if include(f) {
			snapshot[f.key] = strings.TrimSpace(marshal(encode(f.value)))
		}
	}
	return snapshot
}

// Adopt takes from a snapshot the settings whose keys start with one of the prefixes.
func (c *Config) Adopt(snapshot Snapshot, prefixes ...string) error {
	defaults := Default().schema()
	for i, f := range c.schema() {
		text, ok := snapshot[f.key]
		if !ok || !slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(f.key, prefix) }) {
			continue
		}
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(text), &document); err != nil || len(document.Content) == 0 {
			return fmt.Errorf("the checkpoint's %s is not valid: %q", f.key, text)
		}
		f.value.Set(defaults[i].value)
		if err := f.decode(document.Content[0], source{name: "the checkpoint"}); err != nil {
			return err
		}
	}
	return nil
}

// Overrides yields each setting that a flag has set. Its value is a [Path], or else a YAML node.
func (c *Config) Overrides() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		for _, f := range c.schema() {
			value := f.value.Interface()
			if f.value.Type() != pathType {
				value = encode(f.value)
			}
			if c.overridden[f.key] && !yield(f.key, value) {
				return
			}
		}
	}
}

// YAML returns the resolved config: every setting that has a value, given or not, but for the secrets.
func (c *Config) YAML() string {
	return marshal(encodeStruct(reflect.ValueOf(c).Elem(), 0))
}

func marshal(node *yaml.Node) string {
	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(node); err != nil {
		return err.Error()
	}
	return text.String()
}

// encode writes a setting's value on one line.
func encode(value reflect.Value) *yaml.Node {
	node := &yaml.Node{Style: yaml.FlowStyle}
	switch {
	case value.Kind() == reflect.Pointer && !value.IsNil():
		return encode(value.Elem())
	case value.Kind() == reflect.Struct:
		return encodeStruct(value, yaml.FlowStyle)
	case value.Kind() == reflect.Slice:
		node.Kind = yaml.SequenceNode
		for i := range value.Len() {
			node.Content = append(node.Content, encode(value.Index(i)))
		}
	case node.Encode(value.Interface()) != nil:
		return scalar(fmt.Sprint(value))
	case value.Kind() == reflect.Map:
		node.Style = yaml.FlowStyle
	}
	return node
}

func encodeStruct(section reflect.Value, style yaml.Style) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: style}
	for _, f := range members(section, "") {
		switch {
		case f.value.Kind() == reflect.Pointer && f.value.IsNil(), f.value.Type() == secretType:
		case f.value.Kind() == reflect.Struct:
			node.Content = append(node.Content, scalar(f.key), encodeStruct(f.value, style))
		default:
			node.Content = append(node.Content, scalar(f.key), encode(f.value))
		}
	}
	return node
}
