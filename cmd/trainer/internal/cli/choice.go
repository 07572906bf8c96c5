package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// choice is a flag that takes one of a few words.
type choice struct {
	value   string
	choices []string
}

// choiceFlag adds such a flag, with its completion, and returns where its value goes.
func choiceFlag(command *cobra.Command, name, usage, initial string, choices ...string) *string {
	c := &choice{value: initial, choices: choices}
	command.Flags().Var(c, name, usage)
	// Registering fails only for an unknown flag.
	_ = command.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
	return &c.value
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.choices, "|") }

func (c *choice) Set(value string) error {
	if value = strings.ToLower(value); !slices.Contains(c.choices, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.choices, ", "))
	}
	c.value = value
	return nil
}
