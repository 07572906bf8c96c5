// Experiments reproduces the experiments of the ALiSE and multiscale EKF papers.
//
//	go run . NAME [--quick] [--out DIR] [--data PATH]
//
// It prints the tables and claims, and writes NAME.json and NAME.png. README.md discusses
// the results.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/onnxtrain/onnxtrain/experiments/internal/cbow"
	"github.com/onnxtrain/onnxtrain/experiments/internal/continual"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/experiments/internal/lfr"
	"github.com/onnxtrain/onnxtrain/experiments/internal/pink"
	"github.com/onnxtrain/onnxtrain/experiments/internal/reddi"
	"github.com/onnxtrain/onnxtrain/experiments/internal/spin"
	"github.com/onnxtrain/onnxtrain/experiments/internal/tracking"
)

var experiments = []lab.Experiment{
	reddi.Experiment,
	tracking.Experiment,
	cbow.Experiment,
	lfr.Experiment,
	spin.Experiment,
	pink.Regression,
	pink.Classification,
	continual.Drift,
	continual.Forgetting,
}

func main() {
	err := run(context.Background(), os.Args[1:], os.Stdout, os.Stderr)
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return
	}
	fmt.Fprintln(os.Stderr, "experiments:", err)
	if errors.Is(err, lab.ErrBadInput) {
		os.Exit(2)
	}
	os.Exit(1)
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	env := &lab.Env{Log: stderr}
	defer env.Close()
	experiment, out, err := parse(args, env)
	if errors.Is(err, flag.ErrHelp) {
		printUsage(stdout)
	}
	if err != nil {
		return err
	}
	// An unusable folder should fail now, and not after a long run.
	if err := os.MkdirAll(out, 0o755); err != nil {
		return fmt.Errorf("%w: --out: %w", lab.ErrBadInput, err)
	}
	start := time.Now()
	result, err := experiment.Run(ctx, env)
	if err != nil {
		return fmt.Errorf("%s: %w", experiment.Name, err)
	}
	record := lab.Record{Name: experiment.Name, Quick: env.Quick, Seconds: time.Since(start).Seconds(), Result: result}
	record.Print(stdout)
	paths, err := record.Write(out)
	if err == nil {
		env.Logf("wrote %s and %s after %.1f s", paths[0], paths[1], record.Seconds)
	}
	return err
}

// parse takes the flags before or after the experiment's name.
func parse(args []string, env *lab.Env) (experiment lab.Experiment, out string, err error) {
	flags := flag.NewFlagSet("experiments", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.BoolVar(&env.Quick, "quick", false, "")
	flags.StringVar(&env.Data, "data", "", "")
	flags.StringVar(&out, "out", "results", "")
	var names []string
	for err = flags.Parse(args); err == nil && flags.NArg() > 0; err = flags.Parse(flags.Args()[1:]) {
		names = append(names, flags.Arg(0))
	}
	if err != nil {
		return experiment, "", fmt.Errorf("%w: %w", lab.ErrBadInput, err)
	}
	if len(names) != 1 {
		return experiment, "", fmt.Errorf("%w: name one of %v; --help describes them", lab.ErrBadInput, experimentNames())
	}
	i := slices.Index(experimentNames(), names[0])
	if i < 0 {
		return experiment, "", fmt.Errorf("%w: no experiment is named %q; want one of %v", lab.ErrBadInput, names[0], experimentNames())
	}
	return experiments[i], out, experiments[i].CheckData(env)
}

func experimentNames() []string {
	var names []string
	for _, experiment := range experiments {
		names = append(names, experiment.Name)
	}
	return names
}

func printUsage(w io.Writer) {
	fmt.Fprint(w, `Usage: go run . NAME [--quick] [--out DIR] [--data PATH]

  --quick      a small run of a few seconds that needs no outside data
  --out DIR    where NAME.json and NAME.png go (default "results")
  --data PATH  the data set, for the experiments that name one

`)
	for _, experiment := range experiments {
		fmt.Fprintf(w, "  %-15s %s\n", experiment.Name, experiment.Summary)
		if experiment.Data != "" {
			fmt.Fprintf(w, "  %-15s --data: %s\n", "", experiment.Data)
		}
	}
}
