package weights

import (
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// warnings finds the traces of an exporter that merged equal weights, or copied a tied one.
func warnings(parameters []candidate) map[string][]string {
	found := map[string][]string{}
	for _, c := range parameters {
		if warning := c.mergedWarning(); warning != "" {
			found[c.name] = append(found[c.name], warning)
		}
		if u, ok := c.withRole(kernel); !ok || u.op() != "Gather" || rewrite.Uniform(c.data) {
			continue
		}
		for _, other := range parameters {
			if other.value != c.value && sameMatrix(c.data, other.data) {
				warning := fmt.Sprintf("%q holds the same values as the embedding %q. If they were tied, the exporter has "+
					"untied them and they will drift apart; export without constant folding to keep them tied", other.name, c.name)
				found[c.name], found[other.name] = append(found[c.name], warning), append(found[other.name], warning)
			}
		}
	}
	return found
}

func (c candidate) mergedWarning() string {
	const advice = "export without optimisation, or with keep_initializers_as_inputs=True, to keep them apart"
	var aliases []string
	for _, u := range c.flow.readers[c.value] {
		if u.op() == "Identity" && u.node.Opset != 0 && c.tracedByPyTorch && len(c.ends) > 1 && u.node.Outputs[0] != nil {
			aliases = append(aliases, u.node.Outputs[0].Name)
		}
	}
	switch {
	case len(aliases) > 0:
		return fmt.Sprintf("the exporter merged %q into %q, so they train as one weight. Unless they were tied, %s", aliases, c.name, advice)
	case len(c.ends) > 1 && rewrite.Uniform(c.data) && c.data.Len() > 1:
		return fmt.Sprintf("%q holds one number repeated and serves %d layers, so the exporter may have merged weights "+
			"that started equal. They train as one; %s", c.name, len(c.ends), advice)
	}
	return ""
}

// sameMatrix reports whether b is a, or its transpose.
func sameMatrix(a, b *tensor.Tensor) bool {
	if len(a.Shape()) != 2 || len(b.Shape()) != 2 || a.Len() != b.Len() {
		return false
	}
	rows, columns := a.Shape()[0], a.Shape()[1]
	left, right := a.Float32s(), b.Float32s()
	if slices.Equal(a.Shape(), b.Shape()) && slices.Equal(left, right) {
		return true
	}
	for i, v := range left {
		if v != right[i%columns*rows+i/columns] {
			return false
		}
	}
	return b.Shape()[0] == columns
}
