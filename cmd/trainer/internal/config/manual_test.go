package config

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/internal/manualtest"
)

const page = "docs/config.md"

func TestManualListsEveryKey(t *testing.T) {
	comments := map[string]string{}
	addComments(comments, declaredStructs(t), "Config", "")
	var text strings.Builder
	section := ""
	for _, f := range Default().schema() {
		if comments[f.key] == "" {
			t.Errorf("%s needs a comment, which becomes its entry in %s", f.key, page)
		}
		if name, _, nested := strings.Cut(f.key, "."); nested && name != section {
			section = name
			fmt.Fprintf(&text, "\n## %s\n\n", section)
		} else if !nested {
			text.WriteString("\n")
		}
		fmt.Fprintf(&text, "- `%s`%s: %s%s\n", f.key, shownDefault(f), comments[f.key], otherChoices(f, comments[f.key]))
	}
	manualtest.Generated(t, page, text.String())
}

// shownDefault leaves out a default that means "off" or "not set".
func shownDefault(f field) string {
	if f.value.IsZero() {
		return ""
	}
	return fmt.Sprintf(" (`%s`)", strings.ReplaceAll(fmt.Sprint(f.value), " ", ", "))
}

// otherChoices lists a key's choices, unless its comment explains them all.
func otherChoices(f field, comment string) string {
	if !slices.ContainsFunc(f.choices(), func(choice string) bool { return !strings.Contains(comment, "`"+choice+"`") }) {
		return ""
	}
	return " One of `" + strings.Join(f.choices(), "`, `") + "`."
}

func declaredStructs(t *testing.T) map[string]*ast.StructType {
	structs := map[string]*ast.StructType{}
	paths, _ := filepath.Glob("*.go")
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if spec, ok := node.(*ast.TypeSpec); ok {
				structs[spec.Name.Name], _ = spec.Type.(*ast.StructType)
			}
		}
	}
	return structs
}

// addComments records the comment of each key in the named struct, and in the sections within it.
func addComments(comments map[string]string, structs map[string]*ast.StructType, name, prefix string) {
	for _, declared := range structs[name].Fields.List {
		key := prefix // An embedded struct has no tag, and adds its keys to this section.
		if declared.Tag != nil {
			key = join(prefix, reflect.StructTag(strings.Trim(declared.Tag.Value, "`")).Get("key"))
		}
		if inner := types.ExprString(declared.Type); structs[inner] != nil {
			addComments(comments, structs, inner, key)
		} else {
			comments[key] = strings.Join(strings.Fields(declared.Doc.Text()), " ")
		}
	}
}

func TestManualsExamplesLoad(t *testing.T) {
	for _, page := range []string{page, "docs/data.md", "docs/fine-tuning.md", "docs/forecasting.md", "docs/exporting.md", "docs/tutorial.md"} {
		for _, example := range manualtest.Examples(t, page, "yaml") {
			if _, err := load(example, "model.path=m.onnx"); err != nil {
				t.Errorf("%s: %v in:\n%s", page, err, example)
			}
		}
	}
}
