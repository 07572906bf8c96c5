package rules_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
	"github.com/onnxtrain/onnxtrain/internal/manualtest"
)

func TestManualListsTheTable(t *testing.T) {
	manualtest.Generated(t, "docs/operators.md", operatorList(rules.Table()))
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
		"\n### Notes\n\n" + bullets(notes) +
		"\n### Refused\n\n" + bullets(refusals)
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

func bullets(namesByText map[string][]string) string {
	var lines []string
	for text, names := range namesByText {
		lines = append(lines, fmt.Sprintf("- %s: %s\n", strings.Join(names, ", "), text))
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
