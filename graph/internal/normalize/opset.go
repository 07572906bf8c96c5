package normalize

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
)

// ceilModeOpset is the first opset whose shape inference knows that a pool with ceil_mode drops a
// last window that would start past its input. The kernels always do, so before it the runtime plans
// for sizes that never come. Otherwise it only adds element types to the working opset.
const ceilModeOpset = 22

// withoutKernel lists the operators that ONNX Runtime 1.24 or 1.31 cannot run at ceilModeOpset.
var withoutKernel = []string{
	"GlobalLpPool", "LpNormalization", "MaxRoiPool", "Multinomial", "RoiAlign",
	"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike",
}

// opsetFor returns the opset at which a graph of the working one is best run.
func opsetFor(g *ir.Graph) int {
	needed, possible := false, true
	ir.Walk(g.Roots(), func(node *ir.Node) {
		needed = needed || mayDropLastWindow(node)
		possible = possible && !slices.Contains(withoutKernel, node.Operator())
	})
	if needed && possible {
		return ceilModeOpset
	}
	return ir.WorkingOpset
}

// mayDropLastWindow reports whether some size of input would have a pool drop such a window.
func mayDropLastWindow(node *ir.Node) bool {
	kernel, strides, pads := node.Ints("kernel_shape"), node.Ints("strides"), node.Ints("pads")
	if node.Int("ceil_mode", 0) == 0 || len(strides) != len(kernel) {
		return false
	}
	for axis, stride := range strides {
		if len(pads) == 2*len(kernel) {
			stride += pads[len(kernel)+axis]
		}
		if stride > kernel[axis] {
			return true
		}
	}
	return false
}
