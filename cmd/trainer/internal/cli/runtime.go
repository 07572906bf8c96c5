package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// openRuntime loads ONNX Runtime, and installs it first if there is none. It stays open until the
// command ends.
func (a *app) openRuntime(ctx context.Context, settings config.Runtime) (*onnxrt.Runtime, error) {
	if settings.Threads > 0 {
		runtime.GOMAXPROCS(settings.Threads) // The optimizers follow this.
	}
	rt, err := a.loadRuntime(settings)
	if errors.Is(err, onnxrt.ErrNotInstalled) {
		a.console.Printf("ONNX Runtime is not installed yet. Installing it now; this happens once.")
		if _, err := onnxrt.Install(ctx, onnxrt.InstallConfig{Log: a.console}); err != nil {
			return nil, err
		}
		rt, err = a.loadRuntime(settings)
	}
	if errors.Is(err, onnxrt.ErrUnavailable) && (settings.Library != "" || settings.Provider != "") {
		return nil, usererr.Mark(err) // The config asked for something that is not there.
	}
	if err == nil && settings.Precision == string(onnxrt.BFloat16) && rt.Precision() != onnxrt.BFloat16 {
		a.console.Printf("runtime.precision: there are no faster bfloat16 products for this processor and provider, so they stay float32.")
	}
	return rt, err
}

func (a *app) loadRuntime(settings config.Runtime) (*onnxrt.Runtime, error) {
	rt, err := onnxrt.Open(onnxrt.Config{
		Library:         string(settings.Library),
		Threads:         settings.Threads,
		Provider:        settings.Provider,
		ProviderOptions: settings.ProviderOptions,
		Precision:       onnxrt.Precision(settings.Precision),
	})
	if err == nil {
		a.cleanups = append(a.cleanups, rt.Close)
	}
	return rt, err
}

func (a *app) runtimeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "runtime",
		Short: "Install or describe ONNX Runtime",
		Args:  cobra.NoArgs,
		RunE:  func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(a.runtimeInstallCommand(), &cobra.Command{
		Use:   "info",
		Short: "Show which ONNX Runtime library is used; installs nothing",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.describeRuntime("") },
	})
	return command
}

func (a *app) runtimeInstallCommand() *cobra.Command {
	settings := onnxrt.InstallConfig{Log: a.console}
	command := &cobra.Command{
		Use:   "install",
		Short: "Put ONNX Runtime in the user's cache folder",
		Long: `Put ONNX Runtime in the user's cache folder.

It takes Microsoft's build through pip or npm, so their mirror settings apply, or else straight
from PyPI, and checks a pinned SHA-256. Other commands do the same on first need.`,
		Example: "  trainer runtime install --from onnxruntime-linux-aarch64-1.31.1.tgz",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			path, err := onnxrt.Install(command.Context(), settings)
			if err != nil {
				return err
			}
			return a.describeRuntime(path)
		},
	}
	command.Flags().StringVar(&settings.From, "from", "", "a `FILE` or URL: a wheel, the npm package, a release archive or the bare library")
	command.Flags().StringVar(&settings.SHA256, "sha256", "", "the `CHECKSUM` that the file must have; a URL needs one, unless it holds a pinned package")
	return command
}

func (a *app) describeRuntime(library string) error {
	rt, err := a.loadRuntime(config.Runtime{Library: config.Path(library)})
	if err != nil {
		return err
	}
	result := struct {
		Version   string   `json:"version"`
		Library   string   `json:"library"`
		Providers []string `json:"providers"`
		Threads   int      `json:"threads"`
	}{rt.Version(), rt.Library(), rt.Providers(), runtime.GOMAXPROCS(0)}
	return a.print(result, func(w io.Writer) {
		fmt.Fprintf(w, "ONNX Runtime %s\nlibrary:   %s\nproviders: %s\nthreads:   %d\n",
			result.Version, result.Library, strings.Join(result.Providers, ", "), result.Threads)
	})
}
