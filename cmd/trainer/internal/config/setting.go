package config

import (
	"fmt"
	"reflect"
	"strings"

	"go.yaml.in/yaml/v3"
)

// source is where settings come from.
type source struct {
	// name is a file, a variable or a flag.
	name string
	file bool
}

// at says where a node stands, for an error message.
func (s source) at(node *yaml.Node) string {
	if s.file {
		return fmt.Sprintf("%s, line %d", s.name, node.Line)
	}
	return s.name
}

// setting is a value as it was typed. Viper lower-cases the keys of maps and splits them at dots,
// which would destroy ONNX names, so it is given these instead and never looks inside.
type setting struct {
	node   *yaml.Node
	source source
}

// collect adds to found the settings in node, which stands at key.
func (s schema) collect(found map[string]setting, key string, node *yaml.Node, from source) error {
	_, isSetting := s.find(key)
	value := unalias(node)
	switch {
	case isSetting:
		if _, twice := found[key]; twice {
			return fmt.Errorf("%s: %s is set twice", from.at(node), key)
		}
		found[key] = setting{value, from}
		return nil
	case isNull(value):
		for _, f := range s.section(key) {
			if !from.file { // A flag's null resets the section's keys. An empty section in the file sets none.
				found[f.key] = setting{value, from}
			}
		}
		return nil
	case value.Kind != yaml.MappingNode:
		return fmt.Errorf("%s: %w", from.at(node), s.notASection(key, value))
	}
	for i := 0; i < len(value.Content); i += 2 {
		name := value.Content[i]
		inner := join(key, canonical(name.Value))
		if !s.has(inner) {
			return fmt.Errorf("%s: %w", from.at(name), s.unknown(inner))
		}
		if err := s.collect(found, inner, value.Content[i+1], from); err != nil {
			return err
		}
	}
	return nil
}

// has reports whether key is a setting or a section.
func (s schema) has(key string) bool {
	_, isSetting := s.find(key)
	return isSetting || len(s.section(key)) > 0
}

func (s schema) notASection(key string, value *yaml.Node) error {
	if name, _, glued := strings.Cut(value.Value, ":"); glued && s.has(join(key, canonical(name))) {
		return fmt.Errorf("put a space after the colon in %s", describe(value))
	}
	if key == "" {
		return fmt.Errorf(`a config holds sections such as "model:" and "data:", not %s`, describe(value))
	}
	return fmt.Errorf("%s holds keys such as %s, not %s", key, s.section(key)[0].key, describe(value))
}

// parseValue reads the text of a flag or a variable. Only lists and sections are YAML, so that a
// name such as "a: b" or "#1" needs no second pair of quotes.
func parseValue(text string, kind reflect.Kind) (*yaml.Node, error) {
	text = strings.TrimSpace(text)
	nested := kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Map
	switch {
	case nested && (strings.HasPrefix(text, "[") || strings.HasPrefix(text, "{")):
		return parseYAML([]byte(text))
	case text == "null", text == "" && kind != reflect.String && kind != reflect.Slice:
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	case kind == reflect.Slice:
		list := &yaml.Node{Kind: yaml.SequenceNode}
		for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' }) {
			list.Content = append(list.Content, scalar(unquote(strings.TrimSpace(item))))
		}
		return list, nil
	default:
		return scalar(unquote(text)), nil
	}
}

// unquote drops the quotes that cmd.exe, or a second pair in a shell, leaves around a value.
func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && (text[0] == '"' || text[0] == '\'') {
		return text[1 : n-1]
	}
	return text
}
