package weights

import (
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

// scopesKey is where PyTorch's default exporter lists the modules that a node lies within, and
// then the node itself.
const scopesKey = "pkg.torch.onnx.name_scopes"

var (
	// lostName fits what exporters call a weight that they have folded or transposed.
	lostName = regexp.MustCompile(`^(onnx::\w+|val_\d+|_?\d+|_v_\d+|const_\w+|(permute|transpose|t|view)(_\d+)?|/.*_output_\d+)(_quantized|_Q4|_Bnb4)?$`)
	// innermostScope captures the last module in a Python list under scopesKey.
	innermostScope = regexp.MustCompile(`'([^']+)', '[^']*'\]$`)
)

// modulesByValue returns the module that computes each value, where the exporter has noted it.
func modulesByValue(model *onnxpb.ModelProto) map[string]string {
	modules := map[string]string{}
	for _, node := range model.GetGraph().GetNode() {
		if found := innermostScope.FindStringSubmatch(onnxfile.Entries(node.GetMetadataProps())[scopesKey]); found != nil && len(node.Output) > 0 {
			modules[node.Output[0]] = found[1]
		}
	}
	return modules
}

// aliases lists the other names by which a user may know a weight: those of the nodes that apply
// it, those of its copies, and the one that it had before an exporter folded it.
func (c candidate) aliases() (names []string, original string) {
	for _, u := range c.steps {
		if u.op() == "Identity" && u.node.Opset != 0 && attributeName.MatchString(u.node.Out(0).Name) {
			names = append(names, u.node.Out(0).Name)
		}
	}
	for _, u := range c.ends {
		names = append(names, u.node.Name)
		if module := c.moduleOf(u.node); module != "" && lostName.MatchString(c.name) {
			original = module + "." + c.partIn(u)
			names = append(names, original)
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" || name == c.name }), original
}

func (c candidate) partIn(u use) string {
	if u.role() == bias || u.op() == "Add" || u.role() == gain && u.index == 2 {
		return "bias"
	}
	return "weight"
}

// moduleOf returns the path of a node's layer in the framework's own notation, or "".
func (e *evidence) moduleOf(node *ir.Node) string {
	if len(node.Outputs) == 0 || node.Outputs[0] == nil {
		return ""
	}
	biases := slices.Clone(node.Inputs)
	for _, u := range e.flow.readers[node.Outputs[0]] {
		if u.op() == "Add" && node.Op == "MatMul" {
			biases = append(biases, u.other())
		}
	}
	for _, v := range biases {
		if v != nil && !e.flow.data[v] && strings.HasSuffix(v.Name, ".bias") {
			return strings.TrimSuffix(v.Name, ".bias")
		}
	}
	if module := e.modules[node.Outputs[0].Name]; module != "" {
		return module
	}
	return modulePath(node.Name)
}

// modulePath turns a node's name, such as "/layer1/layer1.0/conv/Conv", into "layer1.0.conv". The
// exporter repeats a container's name in each of its members'.
func modulePath(node string) string {
	scopes := strings.Split(strings.TrimPrefix(node, "/"), "/")
	var path []string
	for i, scope := range scopes[:len(scopes)-1] {
		if !strings.HasPrefix(scopes[i+1], scope+".") {
			path = append(path, scope)
		}
	}
	return strings.Join(path, ".")
}
