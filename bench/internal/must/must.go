// Package must ends a benchmark at its first error, since no figure after it could be trusted.
package must

import "log"

// Get returns a value, unless there is an error.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Do returns only if err is nil.
func Do(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
