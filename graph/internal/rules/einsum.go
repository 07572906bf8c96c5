package rules

import (
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/autodiff"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

const einsumLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"

func einsum(c *call) []*ir.Value {
	terms, result, ok := spellOut(c.Text("equation", ""), c.Inputs)
	if !ok {
		return c.Refuse("its equation %q does not fit its inputs", c.Text("equation", ""))
	}
	gradients := make([]*ir.Value, len(terms))
	for i := range terms {
		otherTerms, others := slices.Clone(terms), slices.Clone(c.Inputs)
		otherTerms[i], others[i] = result, c.DY
		gradients[i] = einsumGradient(c.Inputs[i], terms[i], others, otherTerms)
	}
	return gradients
}

// einsumGradient contracts the other operands onto the labels of x. A label that only x has is
// broadcast, and one that x repeats is put on the diagonal.
func einsumGradient(x *ir.Value, term string, others []*ir.Value, otherTerms []string) *ir.Value {
	elsewhere := strings.Join(otherTerms, ",")
	var kept string
	var missing []int
	for axis, label := range term {
		if strings.IndexRune(term, label) == axis && strings.ContainsRune(elsewhere, label) {
			kept += string(label)
		} else {
			missing = append(missing, axis)
		}
	}
	dx := others[0]
	if elsewhere != "" {
		dx = ir.Op("Einsum", others...).With("equation", elsewhere+"->"+kept)
	}
	dx = dx.Unsqueeze(missing...)

	stretched := !labelsAgree(x, term, others, otherTerms)
	if stretched || len(missing) > 0 {
		dx = dx.Expand(x.Dims())
	}
	if stretched {
		dx = autodiff.SumTo(dx, x)
	}
	for axis, label := range term {
		if first := strings.IndexRune(term, label); first != axis {
			dx = positions(x, first).Equal(positions(x, axis)).Where(dx, zero())
		}
	}
	return dx
}

// labelsAgree reports whether each axis of x is certain to be as long as those that share its label.
func labelsAgree(x *ir.Value, term string, others []*ir.Value, otherTerms []string) bool {
	for i, otherTerm := range otherTerms {
		for otherAxis, label := range otherTerm {
			if axis := strings.IndexRune(term, label); axis >= 0 && !x.SameDim(axis, others[i], otherAxis) {
				return false
			}
		}
	}
	return true
}

// positions counts along one axis of x, in a shape that broadcasts against x.
func positions(x *ir.Value, axis int) *ir.Value {
	return ir.Iota(x.Dim(axis)).Unsqueeze(ir.Span(1, x.Rank()-axis)...)
}

// spellOut returns an equation's terms with letters in place of ellipses, and an explicit result.
func spellOut(equation string, operands []*ir.Value) (terms []string, result string, ok bool) {
	left, result, explicit := strings.Cut(strings.ReplaceAll(equation, " ", ""), "->")
	if terms = strings.Split(left, ","); len(terms) != len(operands) {
		return nil, "", false
	}
	if !explicit {
		result = implicitResult(left)
	}
	spare := slices.DeleteFunc([]rune(einsumLetters), func(letter rune) bool { return strings.ContainsRune(equation, letter) })
	widest := 0
	for i, term := range terms {
		width := operands[i].Rank() - len(strings.ReplaceAll(term, "...", ""))
		if width < 0 || width > len(spare) {
			return nil, "", false
		}
		terms[i] = strings.Replace(term, "...", string(spare[len(spare)-width:]), 1)
		widest = max(widest, width)
	}
	return terms, strings.Replace(result, "...", string(spare[len(spare)-widest:]), 1), true
}

// implicitResult is the ellipsis, and then the labels that occur once, sorted.
func implicitResult(left string) string {
	once := slices.DeleteFunc([]rune(einsumLetters), func(letter rune) bool { return strings.Count(left, string(letter)) != 1 })
	slices.Sort(once)
	return "..." + string(once)
}
