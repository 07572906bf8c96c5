package cli

import (
	"context"
	"fmt"
	"io"
	"os/signal"
	"syscall"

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
	learningJob := a.learningFlags(command)
	return withConfig(command, func(command *cobra.Command, cfg *config.Config) error {
		if err := a.joinRanks(); err != nil {
			return err
		}
		j := learningJob(cfg)
		if a.ranks != nil && a.ranks.Rank() > 0 {
			j.Console = console.New(io.Discard)
		}
		summary, err := j.Train(command.Context(), a.ranks)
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

// learningFlags adds the flags of the commands that learn, and returns what makes their job.
func (a *app) learningFlags(command *cobra.Command) func(*config.Config) *job.Job {
	fresh := command.Flags().Bool("fresh", false, "start again, and move the old run aside")
	allowChanges := command.Flags().Bool("allow-changes", false, "continue although the rate, schedule, batch size or data changed")
	return func(cfg *config.Config) *job.Job {
		signal.Ignore(syscall.SIGPIPE) // A reader that leaves would otherwise end the process before it saves.
		j := a.job(command.Context(), cfg)
		j.Fresh, j.AllowChanges = *fresh, *allowChanges
		return j
	}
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
