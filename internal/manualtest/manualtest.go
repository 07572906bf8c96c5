// Package manualtest lets tests read the manual, and keep its generated parts equal to the code.
package manualtest

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the generated parts of the manual")

const marker = "<!-- The rest of this page is generated from the code: see CONTRIBUTING.md. -->\n"

// Root returns the checkout's root: the nearest folder above the test that holds the manual.
func Root(t *testing.T) string {
	t.Helper()
	folder, err := os.Getwd()
	for ; err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
		if _, err := os.Stat(filepath.Join(folder, "CHANGELOG.md")); err == nil {
			return folder
		}
	}
	t.Fatalf("found no checkout above the test (%v)", err)
	return ""
}

// Read returns a file by its path from the root, such as "docs/config.md".
func Read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(Root(t), path))
	if err != nil {
		t.Fatal(err)
	}
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Examples returns a page's code blocks of one language. There must be some.
func Examples(t *testing.T, page, language string) (examples []string) {
	t.Helper()
	for _, block := range regexp.MustCompile("(?s)```"+language+`\b.*?\n(.*?)`+"```").FindAllStringSubmatch(Read(t, page), -1) {
		examples = append(examples, block[1])
	}
	if len(examples) == 0 {
		t.Fatalf("%s has no %s example", page, language)
	}
	return examples
}

// Generated checks that a page ends in text, or under -update makes it so.
func Generated(t *testing.T, page, text string) {
	t.Helper()
	prose, generated, _ := strings.Cut(Read(t, page), marker)
	if *update {
		if err := os.WriteFile(filepath.Join(Root(t), page), []byte(prose+marker+text), 0o666); err != nil {
			t.Fatal(err)
		}
	} else if generated != text {
		t.Errorf("%s is out of date: run this test with -update", page)
	}
}
