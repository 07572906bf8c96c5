package cli

import (
	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/diagnose"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/train"
)

// subjectFlags are the flags with which inspect, grad and check say what they look at.
type subjectFlags struct {
	gradient, weights, batch, output string
	loss                             *string
	classAxis                        int
	train                            []string
}

func addSubjectFlags(command *cobra.Command) *subjectFlags {
	f := &subjectFlags{}
	command.Args = cobra.MaximumNArgs(1)
	flags := command.Flags()
	flags.StringVar(&f.batch, "batch", "", "a safetensors `FILE` with the inputs by name, and the target")
	var losses []string
	for _, kind := range graph.LossKinds() {
		losses = append(losses, string(kind))
	}
	f.loss = choiceFlag(command, "loss", "the `KIND` of loss, as in loss.kind", "", losses...)
	flags.StringVar(&f.output, "output", "", "the `NAME` of the output that the loss applies to")
	flags.IntVar(&f.classAxis, "class-axis", 0, "the axis `N` that holds the classes (default: settled by the model or the target)")
	flags.StringArrayVar(&f.train, "train", nil, "a weight's `NAME` or a glob; repeatable (default: every parameter)")
	flags.StringVar(&f.weights, "weights", "", "a safetensors `FILE` or an ONNX Runtime training checkpoint with the weights")
	flags.StringVar(&f.gradient, "gradient", "", "an exported gradient graph: a `FILE` in place of MODEL and --loss")
	return f
}

// openSubject reads what the flags name. The batch is nil if they name none.
func (a *app) openSubject(command *cobra.Command, args []string, f *subjectFlags) (s diagnose.Subject, batch train.Batch, err error) {
	s = diagnose.Subject{Train: f.train, Exported: f.gradient != "", Loss: graph.Loss{Kind: graph.LossKind(*f.loss), Output: f.output, Delta: 1}}
	if command.Flags().Changed("class-axis") {
		s.Loss.ClassAxis = &f.classAxis
	}
	if len(args) == 0 && f.gradient == "" {
		return s, nil, usererr.Errorf("name an ONNX model, or a gradient graph with --gradient")
	}
	files := job.ModelFiles{
		Gradient: job.ModelFile{Path: f.gradient, GivenBy: "--gradient"}, Weights: job.ModelFile{Path: f.weights, GivenBy: "--weights"},
		Names: graph.GradientNames{Loss: f.output},
	}
	if len(args) > 0 {
		file, err := job.FetchModel(command.Context(), args[0], a.console)
		if err != nil {
			return s, nil, err
		}
		files.Graph.Path = file.Path
	}
	var trainable []string
	if s.Model, trainable, err = files.Open(); err != nil {
		return s, nil, err
	}
	if len(s.Train) == 0 {
		s.Train = trainable
	}
	if s.Exported {
		s.Loss = graph.Loss{}
	}
	if f.batch != "" {
		file, err := safetensors.Read(f.batch)
		if err != nil {
			return s, nil, usererr.Errorf("--batch: %w", err)
		}
		batch = file.Tensors
	}
	s.Runtime, err = a.openRuntime(command.Context(), config.Runtime{})
	return s, batch, err
}
