package diagnose

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// table writes aligned sections. Its cells hold names from the user's files, so it escapes them.
type table struct{ *tabwriter.Writer }

func newTable(w io.Writer) table { return table{tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)} }

var lineBreaks = strings.NewReplacer("\n", " ", "\t", " ")

func (t table) heading(format string, args ...any) { fmt.Fprintf(t, format+"\n", args...) }

func (t table) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = console.Printable(lineBreaks.Replace(cell))
	}
	fmt.Fprintln(t, "  "+strings.Join(cells, "\t"))
}

// WriteText writes the inspection for a person to read.
func (in *Inspection) WriteText(w io.Writer) {
	t := newTable(w)
	defer t.Flush()
	t.heading("Inputs")
	for _, input := range in.Inputs {
		t.row(input.Name, input.form())
	}
	t.heading("\nOutputs")
	for _, output := range in.Outputs {
		if output.Activation == "" {
			t.row(output.Name, output.form())
		} else {
			t.row(output.Name, output.form(), "ends in "+output.Activation+": cross_entropy and bce_with_logits train its logits")
		}
	}
	in.writeWeights(t, true, fmt.Sprintf("\nTrained: %d numbers", in.Parameters))
	in.writeWeights(t, false, "\nNot trained")
	if len(in.Memory) > 0 {
		t.heading("\nMemory for weights, gradients and optimizer state (activations come on top)")
	}
	for _, m := range in.Memory {
		t.row(m.Optimizer, byteCount(m.Bytes))
	}
	if len(in.Warnings) > 0 {
		t.heading("\nWarnings")
	}
	for _, warning := range in.Warnings {
		t.row(warning)
	}
	in.writeBlockers(t)
}

func (in *Inspection) writeWeights(t table, trainable bool, heading string) {
	for _, weight := range in.Weights {
		if weight.Trainable != trainable {
			continue
		}
		if heading != "" {
			t.heading("%s", heading)
			heading = ""
		}
		name := weight.Name
		if at := slices.IndexFunc(weight.Aliases, func(alias string) bool { return strings.HasSuffix(alias, ".weight") }); at >= 0 {
			name += " (" + weight.Aliases[at] + ")"
		}
		t.row(name, weight.form(), weight.Reason)
	}
}

func (in *Inspection) writeBlockers(t table) {
	switch {
	case len(in.Blockers) > 0:
		t.heading("\nBlockers: this model cannot be trained as it is")
		for _, blocker := range in.Blockers {
			t.row(graph.Blocker(blocker).String())
		}
	case in.Trainable && len(in.Warnings) > 0:
		t.heading("\nNo blockers: the weights that are listed as trained can be trained, but see the warnings.")
	case in.Trainable:
		t.heading("\nNo blockers: this model can be trained.")
	}
	if in.Unchecked != "" {
		t.heading("\nThe operators were not checked")
		t.row(in.Unchecked)
	}
}

// form gives the type and shape, as in "float32[batch 64]".
func (v Value) form() string {
	if v.Shape == nil {
		return v.Type
	}
	dims := make([]string, len(v.Shape))
	for axis, dim := range v.Shape {
		switch {
		case dim != tensor.Dynamic:
			dims[axis] = strconv.Itoa(dim)
		case axis < len(v.dimNames) && v.dimNames[axis] != "":
			dims[axis] = v.dimNames[axis]
		default:
			dims[axis] = "?"
		}
	}
	return v.Type + "[" + strings.Join(dims, " ") + "]"
}

func byteCount(bytes int64) string {
	size, units := float64(bytes), []string{"B", "kB", "MB", "GB", "TB", "PB", "EB"}
	for size >= 999.5 {
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.3g %s", size, units[0])
}

// WriteText writes the report for a person to read.
func (r *Report) WriteText(w io.Writer) {
	t := newTable(w)
	defer t.Flush()
	for _, finding := range r.Findings {
		cells := []string{finding.Weight, finding.Outcome.String()}
		if finding.Outcome != TooSmall {
			cells = append(cells, fmt.Sprintf("off by %.2g%%", 100*finding.Error))
		}
		if finding.Together > 1 {
			cells = append(cells, fmt.Sprintf("in a group of %d", finding.Together))
		}
		t.row(cells...)
	}
	verdict := "passed"
	if !r.Passed {
		verdict = "FAILED"
	}
	t.heading("%s: %d of %d gradients agree with finite differences within %g%%; %d wrong, %d unclear, %d too small to measure",
		verdict, r.Count(Agrees), len(r.Findings), 100*Tolerance, r.Count(Wrong), r.Count(Unclear), r.Count(TooSmall))
}
