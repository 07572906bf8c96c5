package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/diagnose"
	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/safetensors"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

func (a *app) gradCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "grad MODEL --batch FILE --loss KIND --out FILE",
		Short: "Write one batch's loss and gradients",
		Long:  `Write one batch's mean loss as "loss", and the gradient of each trained weight as "grad/NAME", to a safetensors file.`,
		Example: `  trainer grad model.onnx --batch batch.safetensors --loss cross_entropy --out grads.safetensors
  trainer grad --gradient joint.onnx --weights weights.safetensors --batch batch.safetensors --out grads.safetensors`,
	}
	flags := addSubjectFlags(command)
	out := command.Flags().String("out", "", "the safetensors `FILE` to write")
	noDropout := command.Flags().Bool("no-dropout", false, "make Dropout pass its input through")
	command.RunE = func(command *cobra.Command, args []string) error {
		switch {
		case flags.batch == "" || *out == "":
			return usererr.Errorf("grad needs --batch FILE and --out FILE")
		case *flags.loss == "" && flags.gradient == "":
			return usererr.Errorf("grad needs --loss KIND, or a gradient graph with --gradient")
		}
		subject, batch, err := a.openSubject(command, args, flags)
		if err != nil {
			return err
		}
		subject.NoDropout = *noDropout
		gradient, err := diagnose.Gradients(command.Context(), subject, batch)
		if err != nil {
			return err
		}
		return a.writeGradient(gradient, *out)
	}
	return command
}

func (a *app) writeGradient(gradient diagnose.Gradient, path string) error {
	for _, warning := range gradient.Warnings {
		a.console.Warnf("%s", warning)
	}
	err := atomicfile.Write(path, func(w io.Writer) error { return safetensors.Write(w, safetensors.File{Tensors: gradient.Tensors()}) })
	if err != nil {
		return err
	}
	result := struct {
		Loss      float64 `json:"loss"`
		Gradients int     `json:"gradients"`
		Out       string  `json:"out"`
	}{gradient.Loss, len(gradient.ByWeight), path}
	return a.print(result, func(w io.Writer) {
		fmt.Fprintf(w, "loss %.8g; wrote it and %d gradients to %s\n", result.Loss, result.Gradients, path)
	})
}
