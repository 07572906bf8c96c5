package cli

import (
	"fmt"
	"io"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/onnxtrain/onnxtrain/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print trainer's version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			result := struct {
				Version  string `json:"version"`
				Go       string `json:"go"`
				Platform string `json:"platform"`
			}{version.String(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
			return a.print(result, func(w io.Writer) {
				fmt.Fprintf(w, "trainer %s (%s, %s)\n", result.Version, result.Go, result.Platform)
			})
		},
	}
}
