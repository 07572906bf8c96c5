//go:build !mpi || !cgo

package mpi

import (
	"errors"
	"testing"
)

func TestRefusesToBeOneOfSeveralRanks(t *testing.T) {
	for _, variable := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK"} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, "2")
			if _, err := Init(); !errors.Is(err, ErrNotBuilt) {
				t.Errorf("got %v", err)
			}
		})
	}
}
