package scaffold

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/hub"
)

// sections returns the config's top-level keys, in the order of the manual.
func sections() []string {
	keys := config.Keys()
	for i, key := range keys {
		keys[i], _, _ = strings.Cut(key, ".")
	}
	return slices.Compact(keys)
}

// document is a config in which each key says why it has its value.
type document struct {
	path string
	root yaml.Node
	// pinned holds the keys that flags have set.
	pinned map[string]bool
	doubts []string
}

func newDocument(path string, given *config.Config) *document {
	d := &document{path: path, pinned: map[string]bool{}}
	d.set("version", config.Version, "")
	for key, value := range given.Overrides() {
		d.set(key, value, "As given to init.")
		d.pinned[key] = key != "data.train" && key != "data.drop" // init adds to these
	}
	return d
}

// set gives a dotted key a value, unless a flag has. A list of one is written as its item.
func (d *document) set(key string, value any, why string, args ...any) {
	if d.pinned[key] {
		return
	}
	if path, ok := value.(config.Path); ok && path != "" {
		value = d.relative(string(path))
	} else if list, ok := value.([]string); ok && len(list) == 1 {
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

// unset takes back a choice.
func (d *document) unset(key string) {
	if dot := strings.LastIndex(key, "."); !d.pinned[key] {
		name, _ := d.find(key)
		_, section := d.find(key[:dot])
		at := slices.Index(section.Content, name)
		section.Content = slices.Delete(section.Content, at, at+2)
	}
}

// doubt records a choice that the user should check, and returns its text.
func (d *document) doubt(format string, args ...any) string {
	d.doubts = append(d.doubts, fmt.Sprintf(format, args...))
	return d.doubts[len(d.doubts)-1]
}

// find returns a key's nodes, adding them if need be.
func (d *document) find(key string) (name, value *yaml.Node) {
	value = &d.root
	for part := range strings.SplitSeq(key, ".") {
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

// config reads the document as training will.
func (d *document) config() (*config.Config, error) { return config.Parse(d.path, d.text()) }

func (d *document) text() []byte {
	out := bytes.NewBufferString("# Written by \"trainer init\". Run it with \"trainer train\". Paths are relative to this file.\n")
	for _, section := range sections() {
		for pair := range slices.Chunk(d.root.Content, 2) {
			if pair[0].Value == section {
				out.WriteString("\n")
				encoder := yaml.NewEncoder(out)
				encoder.SetIndent(2)
				_, _ = encoder.Encode(&yaml.Node{Kind: yaml.MappingNode, Content: pair}), encoder.Close() // plain nodes into memory
			}
		}
	}
	return out.Bytes()
}

// relative returns a path as the config must give it.
func (d *document) relative(path string) string {
	if filepath.IsAbs(path) || path == "-" || path == data.Hashing || hub.IsName(path) {
		return path
	}
	from, errFrom := filepath.Abs(filepath.Dir(d.path))
	to, errTo := filepath.Abs(path)
	if relative, err := filepath.Rel(from, to); cmp.Or(errFrom, errTo, err) == nil {
		return filepath.ToSlash(relative)
	}
	return to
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
