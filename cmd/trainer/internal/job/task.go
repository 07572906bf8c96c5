package job

import (
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

func findSpec(specs []tensor.Spec, name string) (tensor.Spec, bool) {
	i := slices.IndexFunc(specs, func(spec tensor.Spec) bool { return spec.Name == name })
	if i < 0 {
		return tensor.Spec{}, false
	}
	return specs[i], true
}
