// Package gradcheck tests gradient rules against finite differences through ONNX Runtime, and
// the runtime's optimised sessions against unoptimised ones.
//
// A case draws a small graph at random. Its gradient graph is derived once and then run at several
// sizes. Draws are seeded by the test's name, so a failure repeats. For a longer search:
//
//	go test ./graph/internal/rules/... -args -rounds 100
package gradcheck

import (
	"flag"
	"fmt"
	"hash/fnv"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules/custom"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

var rounds = flag.Int("rounds", 6, "graphs to draw for each gradient check")

// Case draws a graph and returns its output.
type Case func(d *Draw) *ir.Value

// Cases maps an operator's name, perhaps followed by a slash and a variant, to its case.
type Cases map[string]Case

// Table runs every case, and fails for each operator that has a rule but no case that uses it.
func Table(t *testing.T, table autodiff.Table, cases Cases) {
	checked := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(cases)) {
		operator, _, _ := strings.Cut(name, "/")
		checked[operator] = true
		t.Run(name, func(t *testing.T) { run(t, cases[name], operator) })
	}
	for name, operator := range table {
		if (operator.Gradient != nil || operator.Lower != nil || operator.Rewrite != nil) && !checked[name] {
			t.Errorf("%s has a rule but no finite-difference check", name)
		}
	}
}

// Run checks one case.
func Run(t *testing.T, draw Case) { run(t, draw, "") }

// run checks the standard forms, and those with custom operators where the runtime has them.
func run(t *testing.T, draw Case, operator string) {
	modes := []bool{false}
	if custom.Available(t.Context(), orttest.Runtime(t)) {
		modes = append(modes, true)
	}
	name := fnv.New64a()
	name.Write([]byte(t.Name()))
	for round := range *rounds {
		seen := newMemory(orttest.Runtime(t))
		for _, customOps := range modes {
			d := &Draw{random: rand.New(rand.NewPCG(name.Sum64(), uint64(round))), round: round}
			outputs := []*ir.Value{draw(d)}
			outputs = append(outputs, d.further...)
			d.Mode.CustomOps, d.Mode.AtEverySize = customOps, true
			used := operator == ""
			ir.Walk(outputs, func(node *ir.Node) { used = used || node.Operator() == operator })
			if !used {
				t.Fatalf("round %d does not use %s", round, operator)
			}
			if err := check(t, seen, d, outputs); err != nil {
				t.Fatalf("round %d, custom operators %v: %v\n%s", round, customOps, err, describe(d, outputs))
			}
		}
	}
}

// describe lists a drawn graph, for whoever must repair a rule.
func describe(d *Draw, outputs []*ir.Value) string {
	var text strings.Builder
	for _, in := range d.inputs {
		fmt.Fprintf(&text, "%s: %v", in.value.Name, in.value.DType)
		for _, dim := range in.dims {
			if dim >= 0 {
				fmt.Fprintf(&text, " %d", dim)
			} else {
				fmt.Fprintf(&text, " %v", d.dims[-dim-1])
			}
		}
		text.WriteByte('\n')
	}
	for _, node := range ir.Sorted(outputs...) {
		var arguments []string
		for _, v := range node.Inputs {
			arguments = append(arguments, describeValue(v))
		}
		fmt.Fprintf(&text, "%s(%s) %v\n", node.Operator(), strings.Join(arguments, ", "), node.Attributes)
	}
	return text.String()
}

func describeValue(v *ir.Value) string {
	switch {
	case v == nil:
		return "-"
	case v.Producer != nil:
		return v.Producer.Op
	case v.Const == nil:
		return v.Name
	case v.Const.Len() > 12:
		return v.Const.String()
	default:
		return fmt.Sprint(v.Const.Float32s())
	}
}
