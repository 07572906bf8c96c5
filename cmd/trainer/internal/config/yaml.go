package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// parseYAML returns nil for an empty config. The parser itself follows a byte-order mark.
func parseYAML(data []byte) (*yaml.Node, error) {
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, data)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document: a config is only one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// pitfalls explain the mistakes that YAML's own messages leave unnamed.
var pitfalls = []struct {
	sign   *regexp.Regexp
	advice string
}{
	{regexp.MustCompile(`(?m)^[^#"'\n]*[:\-\[,] *(\*[^\s,\]}]*)`), "a pattern that starts with * needs quotes"},
	{regexp.MustCompile(`(?m)^( *\t[^#\n]*)`), "indent with spaces, and not with tabs"},
	{regexp.MustCompile("(?m)^(```.*)"), "delete the code fence"},
	{regexp.MustCompile(`(?m)^([^#\n]*:\x{a0}.*)`), "replace the no-break space with a plain one"},
}

func syntaxError(err error, data []byte) error {
	hint := ""
	for _, pitfall := range pitfalls {
		if match := pitfall.sign.FindSubmatch(data); match != nil {
			hint += fmt.Sprintf("; %s: %.60q", pitfall.advice, match[1])
		}
	}
	return fmt.Errorf("not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// unalias follows a YAML alias to its anchor.
func unalias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

// describe names a value for an error message.
func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "a section of keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return fmt.Sprintf("%.60q", node.Value)
	}
}
