package onnxrt

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// chooseProvider fails now, rather than at the first model, if the provider cannot be used.
func (r *Runtime) chooseProvider(config Config) (err error) {
	if r.providers, err = r.library.Providers(); err != nil {
		return err
	}
	wanted := strings.TrimSuffix(strings.ToLower(strings.TrimSpace(config.Provider)), "executionprovider")
	switch wanted {
	case "", "cpu":
		if len(config.ProviderOptions) > 0 {
			return errors.New("there are provider options, but no execution provider to take them")
		}
		return nil
	case "directml":
		wanted = "dml"
	}
	i := slices.IndexFunc(r.providers, func(name string) bool { return strings.EqualFold(name, wanted) })
	if i < 0 {
		return fmt.Errorf("%s has no execution provider %q, only %s; set %s to a build that has it",
			r.library.Path, config.Provider, strings.Join(r.providers, ", "), libraryVariable)
	}
	r.options.Provider = r.providers[i]
	r.options.ProviderOptions = maps.Clone(config.ProviderOptions)
	if err := r.library.CheckOptions(r.options); err != nil {
		return fmt.Errorf("the execution provider %s does not start: %w", r.options.Provider, err)
	}
	return nil
}
