package compile

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Lookup is a reading of a table's rows that is left to whoever runs a [Program].
type Lookup struct {
	// Parameter is the table's place among the program's.
	Parameter int
	// Indices names an int64 output of the program's IndexONNX. They may count from the end, or be out of range.
	Indices string
	// Input names the float32 input that takes the rows, in the shape of the indices followed by that of a row.
	Input string
}

// detachTables makes inputs of the rows that are gathered from the tables, and a graph of their indices.
func (d *draft) detachTables(g *ir.Graph, tables []string) (err error) {
	if len(tables) == 0 {
		return nil
	}
	g.Outputs = d.results
	index := &ir.Graph{Inputs: slices.Clone(g.Inputs), Opsets: g.Opsets}
	for _, node := range g.Nodes() {
		if node.Operator() != "Gather" || !slices.Contains(tables, node.In(0).Source().Name) {
			continue
		}
		table, indices, number := node.In(0).Source(), node.In(1).Cast(tensor.Int64), strconv.Itoa(len(d.Lookups))
		lookup := Lookup{
			Parameter: slices.IndexFunc(d.Parameters, func(p Parameter) bool { return p.Name == table.Name }),
			Indices:   "onnxtrain/lookup/indices/" + number, Input: "onnxtrain/lookup/rows/" + number,
		}
		input := ir.Input(lookup.Input, tensor.Float32, node.Out(0).Shape)
		rows := input
		if node.Out(0).Rank() < table.Rank() { // a scalar index
			indices, input.Shape = indices.ReshapeTo(1), append([]int{1}, input.Shape...)
			rows = input.Squeeze(0)
		}
		node.Out(0).Become(rows)
		g.Inputs, d.Lookups = append(g.Inputs, input), append(d.Lookups, lookup)
		index.Outputs = append(index.Outputs, ir.Output{Name: lookup.Indices, Value: indices})
	}
	isTable := func(v *ir.Value) bool { return slices.Contains(tables, v.Name) }
	for leaf := range ir.Leaves(g.Roots()...) {
		if isTable(leaf) {
			return fmt.Errorf("%q is not only looked up, so it cannot be among the request's tables", leaf.Name)
		}
	}
	g.Inputs = slices.DeleteFunc(g.Inputs, isTable)
	for i := range d.Parameters {
		if slices.Contains(tables, d.Parameters[i].Name) {
			d.Parameters[i].Input = ""
		}
	}
	if len(d.Lookups) == 0 {
		return nil
	}
	index.DropUnusedInputs()
	if d.IndexONNX, _, err = ir.Encode(index, 0); err != nil {
		return blame.Model(err)
	}
	return nil
}
