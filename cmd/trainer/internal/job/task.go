package job

import (
	"maps"
	"slices"
	"strings"

	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// describeTask says what the data must supply.
func (s *Setup) describeTask() (dataset.Task, error) {
	loss := s.Config.Loss
	task := dataset.Task{Kind: dataset.KindOf(loss.Kind), ClassAxis: loss.ClassAxis, IgnoreLabel: loss.IgnoreLabel}
	for _, input := range s.Model.Inputs() {
		if _, tracked := s.Config.Model.Tracked[input.Name]; !tracked {
			task.Inputs = append(task.Inputs, input)
		}
	}
	var err error
	switch {
	case s.Config.Model.Gradient != "":
		task.Kind, task.Output = s.exportedTarget()
	case task.Kind != dataset.None:
		task.Output, err = s.scoredOutput()
	}
	return task, err
}

// exportedTarget describes the target of an exported gradient graph, by the input that takes it.
func (s *Setup) exportedTarget() (dataset.Kind, tensor.Spec) {
	target, ok := s.Model.Target()
	output, _ := s.scoredOutput() // The graph has its loss already, so it needs no output named.
	if !ok {
		return dataset.None, output
	}
	if !target.DType.IsFloat() {
		return dataset.Classes, output
	}
	target.Name = output.Name
	if s.Config.Loss.Kind == graph.LossBCE {
		return dataset.Binary, target
	}
	return dataset.Values, target
}

// scoredOutput returns the output that the loss applies to.
func (s *Setup) scoredOutput() (tensor.Spec, error) {
	outputs := s.Model.Outputs()
	if name := s.Config.Loss.Output; name != "" {
		output, ok := findSpec(outputs, name)
		if !ok {
			return output, usererr.Errorf("loss.output is %q, but the model's outputs are %v", name, outputs)
		}
		return output, nil
	}
	observed := slices.Collect(maps.Values(s.Config.Model.Tracked))
	candidates := slices.DeleteFunc(slices.Clone(outputs), func(output tensor.Spec) bool {
		return !output.DType.IsFloat() || slices.Contains(observed, output.Name)
	})
	switch len(candidates) {
	case 0:
		return tensor.Spec{}, nil // Compiling says why such a model cannot train.
	case 1:
		return candidates[0], nil
	}
	if slices.ContainsFunc(candidates, func(output tensor.Spec) bool { return strings.HasSuffix(output.Name, "_grad") }) {
		return tensor.Spec{}, usererr.Errorf("model.path has gradients among its outputs: name such a graph in model.gradient, " +
			"and its weights in model.weights, or else set loss.output")
	}
	return tensor.Spec{}, usererr.Errorf("the model has several outputs, so loss.output must name one of %v", candidates)
}

func findSpec(specs []tensor.Spec, name string) (tensor.Spec, bool) {
	i := slices.IndexFunc(specs, func(spec tensor.Spec) bool { return spec.Name == name })
	if i < 0 {
		return tensor.Spec{}, false
	}
	return specs[i], true
}
