// Package api checks the promise that programs which follow the manual keep working.
// documented.txt lists each exported name that the manual shows, with its type.
package api

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var record = flag.Bool("record", false, "add the names that the manual has come to show to documented.txt, for a release")

const root = ".."

func TestDocumentedNamesStay(t *testing.T) {
	text, err := os.ReadFile("documented.txt")
	check(t, err)
	promised, exported := strings.Split(strings.TrimSpace(string(text)), "\n"), exportedNames(t)
	for _, line := range promised {
		if !slices.Contains(exported, line) {
			t.Errorf("gone or changed: %s\nRestore it, or delete its line and give the upgrade step in CHANGELOG.md", line)
		}
	}
	if !*record {
		return
	}
	words := wordsInCode(t)
	for _, line := range exported {
		name, _, _ := strings.Cut(line, " ")
		if !slices.ContainsFunc(strings.Split(name, ".")[1:], func(part string) bool { return !words[part] }) {
			promised = append(promised, line)
		}
	}
	slices.Sort(promised)
	check(t, os.WriteFile("documented.txt", []byte(strings.Join(slices.Compact(promised), "\n")+"\n"), 0o666))
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wordsInCode returns the words that the user's manual sets as code.
func wordsInCode(t *testing.T) map[string]bool {
	pages, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	check(t, err)
	code, word, words := regexp.MustCompile("(?s)```.*?```|`[^`]*`"), regexp.MustCompile(`\w+`), map[string]bool{}
	for _, page := range append(pages, filepath.Join(root, "README.md")) {
		text, err := os.ReadFile(page)
		check(t, err)
		for _, w := range word.FindAllString(strings.Join(code.FindAllString(string(text), -1), " "), -1) {
			words[w] = true
		}
	}
	return words
}

// exportedNames has a line for each exported name, method and field of the public packages.
func exportedNames(t *testing.T) (lines []string) {
	check(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && slices.Contains([]string{"internal", "testdata", "cmd", "bench", "examples", "experiments", ".git"}, entry.Name()) {
			return fs.SkipDir
		}
		if err != nil || !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err == nil {
			declarations(file, func(kind string, names ...string) {
				if !slices.ContainsFunc(names, func(name string) bool { return !token.IsExported(name) }) {
					lines = append(lines, file.Name.Name+"."+strings.Join(names, ".")+" "+kind)
				}
			})
		}
		return err
	}))
	return lines
}

func declarations(file *ast.File, add func(kind string, names ...string)) {
	for _, declaration := range file.Decls {
		switch d := declaration.(type) {
		case *ast.FuncDecl:
			if d.Recv == nil {
				add(typeText(d.Type), d.Name.Name)
			} else {
				add(typeText(d.Type), strings.TrimPrefix(types.ExprString(d.Recv.List[0].Type), "*"), d.Name.Name)
			}
		case *ast.GenDecl:
			for _, spec := range d.Specs {
				if value, ok := spec.(*ast.ValueSpec); ok {
					for _, name := range value.Names {
						add(d.Tok.String(), name.Name)
					}
				} else if named, ok := spec.(*ast.TypeSpec); ok {
					add("type", named.Name.Name)
					for _, member := range members(named.Type) {
						for _, name := range member.Names {
							add(typeText(member.Type), named.Name.Name, name.Name)
						}
					}
				}
			}
		}
	}
}

func members(expression ast.Expr) []*ast.Field {
	switch e := expression.(type) {
	case *ast.StructType:
		return e.Fields.List
	case *ast.InterfaceType:
		return e.Methods.List
	}
	return nil
}

// typeText leaves out the names of parameters, which no caller depends on.
func typeText(expression ast.Expr) string {
	ast.Inspect(expression, func(node ast.Node) bool {
		if list, ok := node.(*ast.FieldList); ok {
			var unnamed []*ast.Field
			for _, field := range list.List {
				unnamed = append(unnamed, slices.Repeat([]*ast.Field{{Type: field.Type}}, max(len(field.Names), 1))...)
			}
			list.List = unnamed
		}
		return true
	})
	return types.ExprString(expression)
}
