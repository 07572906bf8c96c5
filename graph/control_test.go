package graph_test

import (
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
)

// The data choose the branch, and one graph serves both choices.
func TestAnIfBeforeEveryWeightJustRuns(t *testing.T) {
	branch := func(op string) *sketch { return newSketch(18).nodes("chosen = " + op + " x").output("chosen") }
	s := newSketch(18).input("x", dyn, 3).number("zero", 0).stored("w", noise(3, 4)).
		nodes("total = ReduceSum x", attributes{"keepdims": 0}).nodes("positive = Greater total zero").
		nodes("h = If positive", attributes{"then_branch": branch("Identity")})
	choice := s.Graph.Node[len(s.Graph.Node)-1]
	choice.Attribute = append(choice.Attribute, attribute("else_branch", branch("Neg")))
	m := s.nodes("z = MatMul h w").output("z").model()

	with := func(value float32) batch {
		b := labelled(4)
		b["x"] = filled(value, 4, 3)
		return b
	}
	plain := newSketch(18).input("x", dyn, 3).stored("w", noise(3, 4)).nodes("z = MatMul x w").output("z").model()
	want := gradientOf(t, plain, graph.CrossEntropy(), with(2))
	program := compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: graph.CrossEntropy(), Example: with(2)})
	sameResult(t, run(t, m, program, with(2)), want)
	sameResult(t, run(t, m, program, with(-2)), want)
}
