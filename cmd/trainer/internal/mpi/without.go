//go:build !mpi || !cgo

package mpi

import "fmt"

// connect refuses, because every rank would train alone and write over the others' files.
func connect() (*World, error) {
	return nil, fmt.Errorf("%w, and was started as one of several ranks; install Open MPI and build it with `go build -tags mpi`", ErrNotBuilt)
}
