// Package usererr marks errors that the user can fix by changing a file, a flag or the config.
// The command line exits with code 2 for them.
package usererr

import (
	"errors"
	"fmt"
)

type marked struct{ error }

func (m marked) Unwrap() error { return m.error }

// Errorf is [fmt.Errorf] for a marked error.
func Errorf(format string, args ...any) error {
	return marked{fmt.Errorf(format, args...)}
}

// Mark returns err, marked and with its text unchanged. It returns nil for nil.
func Mark(err error) error {
	if err == nil {
		return nil
	}
	return marked{err}
}

// Is reports whether err, or an error that it wraps, is marked.
func Is(err error) bool {
	return errors.As(err, new(marked))
}
