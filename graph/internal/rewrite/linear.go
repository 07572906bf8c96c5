package rewrite

import (
	"cmp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ExposeCoefficients writes each LinearClassifier and LinearRegressor in standard operators, so that
// the coefficients in its attributes become weights. Every value keeps its name and meaning.
// A model without such a node is returned as it is.
func ExposeCoefficients(model *onnxpb.ModelProto) *onnxpb.ModelProto {
	if !slices.ContainsFunc(model.GetGraph().GetNode(), isLinear) {
		return model
	}
	e := edit(model)
	e.raiseUnusedOpset()
	store := e.initializer
	if slices.ContainsFunc(e.graph.Initializer, isLayer) { // beside other layers only those train, as stored runs expect
		store = e.constant
	}
	for _, node := range slices.Clone(e.graph.Node) {
		if l, ok := readLinear(node); ok {
			e.spellOut(l, store)
		}
	}
	exposed, err := e.finish()
	if err != nil {
		return model // too old to edit; the survey of weights says why it cannot train
	}
	return exposed
}

// raiseUnusedOpset lets a model be edited that names an early opset, and has no operator that depends on it.
func (e *editor) raiseUnusedOpset() {
	depends := func(node *onnxpb.NodeProto) bool {
		return onnxfile.IsStandard(node.GetDomain()) && node.GetOpType() != "Identity"
	}
	if e.opset >= oldestOpset || slices.ContainsFunc(e.graph.Node, depends) {
		return
	}
	e.opset = defaultOpset
	for _, opset := range e.model.OpsetImport {
		if onnxfile.IsStandard(opset.GetDomain()) {
			opset.Version = new(int64(defaultOpset))
		}
	}
}

// linear is the content of a LinearClassifier or LinearRegressor.
type linear struct {
	node *onnxpb.NodeProto
	// coefficients has a row for each score.
	coefficients, intercepts []float32
	transform                string
	// classes is nil for a regressor.
	classes *tensor.Tensor
}

func isLinear(node *onnxpb.NodeProto) bool {
	_, ok := readLinear(node)
	return ok
}

// readLinear takes the forms that scikit-learn's exports have, in which a classifier has a row for each class.
func readLinear(node *onnxpb.NodeProto) (l linear, ok bool) {
	if node.GetDomain() != "ai.onnx.ml" || len(node.Input) != 1 {
		return l, false
	}
	l = linear{
		node:         node,
		coefficients: slices.Clone(onnxfile.Attribute(node, "coefficients").GetFloats()),
		intercepts:   slices.Clone(onnxfile.Attribute(node, "intercepts").GetFloats()),
		transform:    cmp.Or(string(onnxfile.Attribute(node, "post_transform").GetS()), "NONE"),
	}
	scores := len(l.intercepts)
	switch node.GetOpType() {
	case "LinearRegressor":
		ok = len(node.Output) == 1 && int64(scores) == cmp.Or(onnxfile.Attribute(node, "targets").GetI(), 1) && l.transform == "NONE"
	case "LinearClassifier":
		l.classes = classesOf(node)
		ok = len(node.Output) == 2 && scores > 1 && scores == l.classes.Len() && slices.Contains([]string{"NONE", "SOFTMAX", "LOGISTIC"}, l.transform)
	}
	return l, ok && !slices.Contains(node.Output, "") && len(l.coefficients) > 0 && len(l.coefficients)%scores == 0
}

func classesOf(classifier *onnxpb.NodeProto) *tensor.Tensor {
	var words []string
	for _, word := range onnxfile.Attribute(classifier, "classlabels_strings").GetStrings() {
		words = append(words, string(word))
	}
	if words != nil {
		return tensor.Vector(words...)
	}
	return tensor.Vector(onnxfile.Attribute(classifier, "classlabels_ints").GetInts()...)
}

// pairAsSoftmax rewrites a binary classifier's sigmoid of [-z, z] as the equal softmax of
// [-z/2, z/2], which still sums to 1 once training has moved the two rows apart.
func (l *linear) pairAsSoftmax() {
	opposite := func(pair []float32) bool {
		return slices.EqualFunc(pair[:len(pair)/2], pair[len(pair)/2:], func(a, b float32) bool { return a == -b })
	}
	if l.transform != "LOGISTIC" || len(l.intercepts) != 2 || !opposite(l.coefficients) || !opposite(l.intercepts) {
		return
	}
	l.transform = "SOFTMAX"
	for _, values := range [][]float32{l.coefficients, l.intercepts} {
		for i := range values {
			values[i] /= 2
		}
	}
}

// spellOut replaces the node. Store adds a weight to the model.
func (e *editor) spellOut(l linear, store func(name string, value *tensor.Tensor) string) {
	l.pairAsSoftmax()
	x := newIndex(e.graph)
	input, output := l.node.Input[0], l.node.Output[len(l.node.Output)-1]
	e.graph.Node = slices.DeleteFunc(e.graph.Node, func(node *onnxpb.NodeProto) bool { return node == l.node })

	scores := len(l.intercepts)
	features := len(l.coefficients) / scores
	rows := e.add("Reshape", []string{e.cast(input, tensor.Float32), e.constant("rows", tensor.Vector(-1, int64(features)))})
	weight, bias := store("linear.weight", tensor.MustNew(l.coefficients, scores, features)), store("linear.bias", tensor.Vector(l.intercepts...))
	logits := e.add("Gemm", []string{rows, weight, bias}, intAttribute("transB", 1))

	// A loss knows a softmax, and not a Normalizer that makes the probabilities sum to 1.
	if normalizer := e.soleNormalizer(x, output); normalizer != nil && l.transform != "NONE" {
		normalizer.Domain, normalizer.OpType, normalizer.Attribute = nil, new("Identity"), nil
		if l.transform == "LOGISTIC" { // one class against the rest: the softmax of each sigmoid's logarithm
			logits = e.add("Neg", []string{e.add("Softplus", []string{e.add("Neg", []string{logits})})})
		}
		l.transform = "SOFTMAX"
	}
	e.addAs(output, map[string]string{"NONE": "Identity", "SOFTMAX": "Softmax", "LOGISTIC": "Sigmoid"}[l.transform], []string{logits})
	if l.classes != nil {
		best := e.add("ArgMax", []string{logits}, intAttribute("axis", 1), intAttribute("keepdims", 0))
		e.addAs(l.node.Output[0], "Gather", []string{e.constant("classes", l.classes), best})
	}
}

// isLayer reports whether a tensor is one of the model's own matrices, or a new head's.
func isLayer(t *onnxpb.TensorProto) bool {
	long := slices.DeleteFunc(slices.Clone(t.Dims), func(dim int64) bool { return dim == 1 })
	return t.GetName() == "head.weight" || len(long) > 1 && !strings.HasPrefix(t.GetName(), ConstantPrefix)
}

// soleNormalizer returns the Normalizer that divides a value by its sum, if nothing else uses the value.
func (e *editor) soleNormalizer(x index, value string) *onnxpb.NodeProto {
	readers := x.readers[value]
	if len(readers) != 1 || slices.Contains(names(e.graph.Output), value) {
		return nil
	}
	if node := readers[0]; node.GetOpType() == "Normalizer" && string(onnxfile.Attribute(node, "norm").GetS()) == "L1" {
		return node
	}
	return nil
}
