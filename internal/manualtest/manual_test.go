package manualtest

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func pages(t *testing.T) (pages []string) {
	for _, pattern := range []string{"*.md", "*/*.md", "examples/*/*.md"} {
		found, err := filepath.Glob(filepath.Join(Root(t), pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("no page matches %s (%v)", pattern, err)
		}
		for _, page := range found {
			pages = append(pages, filepath.ToSlash(page[len(Root(t))+1:]))
		}
	}
	return pages
}

// anchors returns a page's headings as links spell them.
func anchors(text string) (names []string) {
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(text, -1) {
		name := regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading[1]), "")
		names = append(names, strings.ReplaceAll(name, " ", "-"))
	}
	return names
}

func TestLinksLeadSomewhere(t *testing.T) {
	link := regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`)
	for _, page := range pages(t) {
		for _, parts := range link.FindAllStringSubmatch(Read(t, page), -1) {
			target := page
			if parts[1] != "" {
				target = path.Join(path.Dir(page), parts[1])
			}
			if _, err := os.Stat(filepath.Join(Root(t), target)); err != nil {
				t.Errorf("%s links to %s, which is not there", page, target)
			} else if parts[2] != "" && !slices.Contains(anchors(Read(t, target)), parts[2]) {
				t.Errorf("%s links to the heading %s, which %s lacks", page, parts[2], target)
			}
		}
	}
}

// The code that these pages quote is compiled and run where it comes from.
func TestQuotedCodeIsReal(t *testing.T) {
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	for page, sources := range map[string][]string{
		"README.md":         {"docs/tutorial.md"},
		"docs/embedding.md": {"examples/minimal/main.go"},
		"CONTRIBUTING.md": {
			"graph/internal/rules/activation.go", "graph/internal/loss/kinds.go", "graph/internal/loss/kinds.go",
			"optimizer/example_adagrad_test.go", "data/table/lines.go", "data/files/files.go",
		},
	} {
		for i, source := range sources {
			if example := Examples(t, page, "go")[i]; !strings.Contains(words(Read(t, source)), words(example)) {
				t.Errorf("%s does not hold what %s quotes:\n%s", source, page, example)
			}
		}
	}
}
