package scaffold

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
)

var sections = []string{"version", "model", "loss", "data", "optimizer", "run"}

// document is a config in which each key says why it has its value.
type document struct{ root yaml.Node }

// set gives a dotted key a value. A list of one is written as its item.
func (d *document) set(key string, value any, why string, args ...any) {
	if list, ok := value.([]string); ok && len(list) == 1 {
		value = list[0]
	}
	name, node := d.find(key)
	*node = yaml.Node{}
	_ = node.Encode(value) // every value here is a plain one
	if node.Kind == yaml.SequenceNode {
		node.Style = yaml.FlowStyle
	}
	name.HeadComment = wrap(fmt.Sprintf(why, args...))
}

// override takes a flag's key=value. Given holds the values as the config has read them, in YAML.
func (d *document) override(setting string, given config.Snapshot) {
	key, text, _ := strings.Cut(setting, "=")
	name, node := d.find(key)
	name.HeadComment = "# As given by --set."
	var parsed yaml.Node
	if yaml.Unmarshal([]byte(cmp.Or(given[key], text)), &parsed) == nil && len(parsed.Content) == 1 {
		*node = *parsed.Content[0]
	} else {
		*node = yaml.Node{Kind: yaml.ScalarNode, Value: text}
	}
}

// find returns a key's nodes, adding them if need be.
func (d *document) find(key string) (name, value *yaml.Node) {
	const deepest = 3 // below that lie the user's own names, which may hold dots
	value = &d.root
	for _, part := range strings.SplitN(key, ".", deepest) {
		value.Kind = yaml.MappingNode
		at := 0
		for at < len(value.Content) && value.Content[at].Value != part {
			at += 2
		}
		if at == len(value.Content) {
			value.Content = append(value.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: part}, &yaml.Node{})
		}
		name, value = value.Content[at], value.Content[at+1]
	}
	return name, value
}

func (d *document) bytes(heading string) ([]byte, error) {
	rank := func(pair []*yaml.Node) uint { return uint(slices.Index(sections, pair[0].Value)) } // others come last
	pairs := slices.Collect(slices.Chunk(d.root.Content, 2))
	slices.SortStableFunc(pairs, func(a, b []*yaml.Node) int { return cmp.Compare(rank(a), rank(b)) })

	out := bytes.NewBufferString(heading)
	for _, pair := range pairs {
		out.WriteString("\n")
		encoder := yaml.NewEncoder(out)
		encoder.SetIndent(2)
		if err := errors.Join(encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: pair}), encoder.Close()); err != nil {
			return nil, err
		}
	}
	return out.Bytes(), nil
}

func wrap(text string) string {
	const width = 96
	var lines []string
	for _, word := range strings.Fields(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+len(word) < width {
			lines[last] += " " + word
		} else {
			lines = append(lines, "# "+word)
		}
	}
	return strings.Join(lines, "\n")
}
