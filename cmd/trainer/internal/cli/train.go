package cli

import (
	"context"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/mpi"
)

func (a *app) trainCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "train [CONFIG]",
		Short: "Train by epochs, and write the trained model",
		Long: `Train by epochs, and write the trained model. CONFIG defaults to config.yaml.

A run continues from the checkpoint in run.dir if there is one. Ctrl-C saves and stops.`,
		Example: "  trainer train --set optimizer.name=vekf --set run.dir=runs/vekf",
	}
	flags := a.runFlags(command)
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		if err := a.joinRanks(); err != nil {
			return err
		}
		options, err := flags.options(command.Context(), cfg, job.CommandTrain)
		if err != nil {
			return err
		}
		summary, err := job.Train(command.Context(), cfg, options)
		if err != nil {
			return err
		}
		if follower, err := a.leaveRanks(); follower || err != nil {
			return err
		}
		return a.printSummary(summary)
	})
}

// joinRanks joins the other processes of a data-parallel run, if a launcher started any.
func (a *app) joinRanks() error {
	world, err := mpi.Init()
	if err == nil && world.Size() > 1 {
		a.ranks = world
	}
	return err
}

// leaveRanks waits for every rank, and reports whether another one prints the result.
func (a *app) leaveRanks() (follower bool, err error) {
	ranks := a.ranks
	if ranks == nil {
		return false, nil
	}
	a.ranks = nil
	return ranks.Rank() > 0, ranks.Close()
}

// runFlags holds the flags of the commands that learn.
type runFlags struct {
	app                 *app
	fresh, allowChanges bool
}

func (a *app) runFlags(command *cobra.Command) *runFlags {
	f := &runFlags{app: a}
	command.Flags().BoolVar(&f.fresh, "fresh", false, "start again, and move the old run aside")
	command.Flags().BoolVar(&f.allowChanges, "allow-changes", false, "continue although the rate, schedule, batch size or data changed")
	return f
}

func (f *runFlags) options(ctx context.Context, cfg *config.Config, command job.Command) (job.Options, error) {
	options, err := f.app.jobOptions(ctx, cfg)
	options.Command, options.Fresh, options.AllowChanges = command, f.fresh, f.allowChanges
	if options.Group = f.app.ranks; options.Group != nil && options.Group.Rank() > 0 {
		options.Console = console.New(io.Discard)
	}
	return options, err
}

func (a *app) jobOptions(ctx context.Context, cfg *config.Config) (job.Options, error) {
	rt, err := a.openRuntime(ctx, cfg.Runtime)
	return job.Options{Console: a.console, Runtime: rt, Version: version()}, err
}

// printSummary prints a result. For an interrupted run it then returns the error that exits with 130.
func (a *app) printSummary(summary job.Summary) error {
	err := a.print(summary, func(w io.Writer) {
		line := func(name string, present bool, format string, args ...any) {
			if present {
				fmt.Fprintf(w, "%-12s%s\n", name, console.Printable(fmt.Sprintf(format, args...)))
			}
		}
		state := "done"
		if summary.Interrupted {
			state = "stopped"
		}
		line(state, true, "%d steps, %d examples, %.1f s", summary.Steps, summary.Examples, summary.Seconds)
		line("ranks", summary.Ranks > 0, "%d, with %.1f s of communication", summary.Ranks, summary.CommunicationSeconds)
		line("best epoch", summary.BestEpoch > 0, "%d", summary.BestEpoch)
		line("train", summary.Train != nil, "%v", summary.Train)
		line("validation", summary.Validation != nil, "%v", summary.Validation)
		line("prequential", summary.Prequential != nil, "%v", summary.Prequential)
		line("model", summary.Model != "", "%s", summary.Model)
		line("report", summary.Report != "", "%s", summary.Report)
	})
	if err == nil && summary.Interrupted {
		return context.Canceled
	}
	return err
}
