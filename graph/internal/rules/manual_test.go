package rules_test

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
)

var update = flag.Bool("update", false, "rewrite the operator list in the manual")

const (
	manualPath = "../../../docs/operators.md"
	listMarker = "<!-- The rest of this page is generated from the rule table. -->\n"
)

func TestManualListsTheTable(t *testing.T) {
	page, err := os.ReadFile(manualPath)
	if err != nil {
		t.Fatal(err)
	}
	prose, listed, _ := strings.Cut(strings.ReplaceAll(string(page), "\r\n", "\n"), listMarker)
	want := operatorList(rules.Table())
	if *update {
		if err := os.WriteFile(manualPath, []byte(prose+listMarker+want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if listed != want {
		t.Error("docs/operators.md is out of date: run go test ./graph/internal/rules -run Manual -args -update")
	}
}

func operatorList(table autodiff.Table) string {
	var standard, other, flat []string
	notes, refusals := map[string][]string{}, map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		operator := table[name]
		switch {
		case operator.Refusal != "":
			refusals[operator.Refusal] = append(refusals[operator.Refusal], name)
		case operator.Flat:
			flat = append(flat, name)
		case strings.Contains(name, "."):
			other = append(other, name)
		default:
			standard = append(standard, name)
		}
		if operator.Note != "" {
			notes[operator.Note] = append(notes[operator.Note], name)
		}
	}
	return fmt.Sprintf("\n### With a gradient\n\n%d operators of the default domain:\n\n%s\n%d of other domains:\n\n%s",
		len(standard), paragraph(standard), len(other), paragraph(other)) +
		"\n### With zero gradient\n\n" + paragraph(flat) +
		"\n### Notes\n\n| Operator | Note |\n|---|---|\n" + rows(notes) +
		"\n### Refused\n\n| Operator | Reason |\n|---|---|\n" + rows(refusals)
}

func paragraph(names []string) string {
	const width = 110
	lines := []string{""}
	for _, name := range names {
		if len(lines[len(lines)-1])+len(name) > width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] += name + ", "
	}
	return strings.TrimSuffix(strings.ReplaceAll(strings.Join(lines, "\n"), " \n", "\n"), ", ") + ".\n"
}

func rows(namesByText map[string][]string) string {
	var lines []string
	for text, names := range namesByText {
		lines = append(lines, fmt.Sprintf("| %s | %s |\n", strings.Join(names, ", "), text))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
