package config

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// parseYAML parses a config as editors save it and people type it. It returns nil for an empty one.
func parseYAML(data []byte) (*yaml.Node, error) {
	text, err := decodeText(data)
	if err != nil {
		return nil, err
	}
	text = mendWindowsPaths(expandTabs(codeFence.ReplaceAllString(typed.Replace(text), "")))
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, syntaxError(err, text)
		case isNull(document.Content[0]):
		case root != nil:
			return nil, fmt.Errorf("line %d starts a second YAML document: a config is only one", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

// bareGlob matches a pattern such as *.bias, which YAML takes for an alias.
var bareGlob = regexp.MustCompile(`(?m)^[^#"'\n]*[:\-\[,] *(\*[^\s,\]}]*)`)

func syntaxError(err error, text string) error {
	hint := ""
	if match := bareGlob.FindStringSubmatch(text); match != nil {
		hint = fmt.Sprintf("; a pattern that starts with * needs quotes: %q", match[1])
	}
	return fmt.Errorf("not valid YAML: %s%s", strings.TrimPrefix(err.Error(), "yaml: "), hint)
}

func decodeText(data []byte) (string, error) {
	fallback := unicode.UTF8.NewDecoder()
	if !utf8.Valid(data) {
		fallback = charmap.Windows1252.NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(fallback), data)
	return string(text), err
}

// typed undoes what web pages and other systems do to text that is pasted from them.
var typed = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\ufeff", "")

var (
	codeFence        = regexp.MustCompile("(?m)^```.*$")
	indentation      = regexp.MustCompile(`(?m)^[ \t]+`)
	firstSpaceIndent = regexp.MustCompile(`(?m)^( +)[^ \t#\n]`)
)

// expandTabs rewrites indenting tabs, which YAML forbids. A tab is as wide as one level of the
// lines that use spaces.
func expandTabs(text string) string {
	level := "  "
	if match := firstSpaceIndent.FindStringSubmatch(text); match != nil {
		level = match[1]
	}
	return indentation.ReplaceAllStringFunc(text, func(indent string) string {
		return strings.ReplaceAll(indent, "\t", level)
	})
}

// mendWindowsPaths keeps the backslashes of a path in double quotes, where YAML would read
// "data\train.csv" as holding a tab.
func mendWindowsPaths(text string) string {
	var names []string
	for _, f := range Default().schema() {
		if f.value.Type() == pathType {
			names = append(names, lastName(f.key))
		}
	}
	quotedPath := regexp.MustCompile(`(?i)\b(` + strings.Join(names, "|") + `)"?[ \t]*:[ \t]*"[^"\n]*"`)
	return quotedPath.ReplaceAllStringFunc(text, func(setting string) string {
		if !strings.Contains(jsonEscape.ReplaceAllString(setting, ""), `\`) {
			return setting // Whoever wrote it knew about escapes.
		}
		return strings.ReplaceAll(setting, `\`, `\\`)
	})
}

var jsonEscape = regexp.MustCompile(`\\(\\|/|u[0-9a-fA-F]{4})`)

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.Tag == "!!null"
}

func scalar(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// target follows an alias to its anchor.
func target(node *yaml.Node) *yaml.Node {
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
