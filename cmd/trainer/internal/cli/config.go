package cli

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/internal/version"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

const defaultConfig = "config.yaml"

// withConfig gives a command the optional CONFIG argument and --set, and runs it on the result.
func withConfig(command *cobra.Command, run func(*cobra.Command, *config.Config) error) *cobra.Command {
	overrides := command.Flags().StringArray("set", nil, "override a config key, as `key=value` (repeatable)")
	_ = command.RegisterFlagCompletionFunc("set", completeOverride) // Fails only for an unknown flag.
	command.Args = cobra.MaximumNArgs(1)
	extensions := []string{"yaml", "yml"}
	if _, ok := command.Annotations[takesModel]; ok {
		extensions = append(extensions, "onnx")
	}
	command.ValidArgsFunction = cobra.FixedCompletions(extensions, cobra.ShellCompDirectiveFilterFileExt)
	command.RunE = func(command *cobra.Command, args []string) error {
		cfg, err := loadConfig(command, args, *overrides)
		if err != nil {
			return err
		}
		return run(command, cfg)
	}
	return command
}

// job returns the job for a config. It opens ONNX Runtime only if it needs it.
func (a *app) job(ctx context.Context, cfg *config.Config) *job.Job {
	return &job.Job{
		Config: cfg, Console: a.console, Stdin: a.stdin, Stdout: a.stdout, Version: version.String(), JSON: a.json,
		Runtime: sync.OnceValues(func() (*onnxrt.Runtime, error) { return a.openRuntime(ctx, cfg.Runtime) }),
	}
}

// takesModel is the annotation of a command that accepts a model in place of CONFIG.
const takesModel = "takes_model"

func loadConfig(command *cobra.Command, args, overrides []string) (*config.Config, error) {
	file := defaultConfig
	if len(args) > 0 {
		file = args[0]
	}
	if info, err := os.Stat(file); err == nil && info.IsDir() {
		file = filepath.Join(file, defaultConfig)
	}
	if strings.EqualFold(filepath.Ext(file), ".onnx") || hub.IsName(file) {
		if _, ok := command.Annotations[takesModel]; ok {
			return config.ForModel(file, overrides)
		}
		return nil, usererr.Errorf("%s is a model, and this command takes a config. Write one with:\n"+
			"  trainer init %[1]s --data FILE", file)
	}
	if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
		return nil, usererr.Errorf("there is no %s. Name a config, or write one with:\n"+
			"  trainer init model.onnx --data my.csv   for your own model\n"+
			"  trainer init --example                  for the digits example", file)
	}
	return config.Load(file, overrides)
}

func completeOverride(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var completions []string
	key, _, hasValue := strings.Cut(typed, "=")
	if !hasValue {
		for _, key := range config.Keys() {
			if strings.HasPrefix(key, typed) {
				completions = append(completions, key+"=")
			}
		}
		return completions, cobra.ShellCompDirectiveNoSpace | cobra.ShellCompDirectiveNoFileComp
	}
	for _, choice := range config.Choices(key) {
		completions = append(completions, key+"="+choice)
	}
	return completions, cobra.ShellCompDirectiveNoFileComp
}
