package cli

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/onnxtrain/onnxtrain/internal/manualtest"
)

func TestManualListsEveryCommand(t *testing.T) {
	cobra.EnableCommandSorting = false
	var text strings.Builder
	describe(&text, (&app{}).rootCommand(), map[string]bool{})
	manualtest.Generated(t, "docs/cli.md", text.String())
}

// describe writes the commands under parent. A flag that several share is explained once.
func describe(text *strings.Builder, parent *cobra.Command, explained map[string]bool) {
	for _, command := range parent.Commands() {
		if command.HasSubCommands() {
			describe(text, command, explained)
			continue
		}
		fmt.Fprintf(text, "\n### `%s %s`\n\n%s.", parent.CommandPath(), command.Use, command.Short)
		var own, shared []string
		command.NonInheritedFlags().VisitAll(func(flag *pflag.Flag) {
			value, usage := pflag.UnquoteUsage(flag)
			if explained[flag.Name+usage] {
				shared = append(shared, "`--"+flag.Name+"`")
				return
			}
			explained[flag.Name+usage] = true
			name := strings.TrimSpace("--" + flag.Name + " " + value)
			if flag.Shorthand != "" {
				name = "-" + flag.Shorthand + ", " + name
			}
			own = append(own, fmt.Sprintf("- `%s`: %s%s\n", name, usage, shownDefault(flag)))
		})
		if len(shared) > 0 {
			fmt.Fprintf(text, " It takes %s as above.", strings.Join(shared, ", "))
		}
		text.WriteString("\n" + strings.Join(own, ""))
	}
}

func shownDefault(flag *pflag.Flag) string {
	switch flag.DefValue {
	case "", "false", "0", "[]":
		return ""
	}
	return " (default " + flag.DefValue + ")"
}
