// Package mpi joins the ranks of a data-parallel run. Built with the tag mpi, it calls Open MPI.
// Without the tag, or without a launcher such as mpirun, the world is this process alone.
//
// Every rank must make the same calls in the same order. If one dies, the launcher ends the rest.
package mpi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	// ErrNotBuilt means that the program is one of several ranks, but cannot talk to the others.
	ErrNotBuilt = errors.New("this program was built without MPI")
	// ErrDisagreement means that the ranks were given different work.
	ErrDisagreement = errors.New("the ranks differ")

	errClosed = errors.New("mpi: closed")
)

// transport carries the collective operations.
type transport interface {
	sum32(values []float32) error
	sum64(values []float64) error
	broadcast(data []byte, root int) ([]byte, error)
	abort(code int)
	close() error
}

// World is all the ranks of the job. It is a train.Reducer, and any goroutine may call it.
type World struct {
	rank, size int

	mu        sync.Mutex
	transport transport // nil once closed
	elapsed   time.Duration
}

// Init joins the job. Under a launcher, a process may call it only once.
func Init() (*World, error) {
	if launchedRanks() == 1 {
		return &World{size: 1, transport: alone{}}, nil
	}
	return connect()
}

// launchedRanks returns the size of the job as its launcher states it, or 0 if that states only
// that there is one.
func launchedRanks() int {
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"} {
		if size, err := strconv.Atoi(os.Getenv(name)); err == nil {
			return size
		}
	}
	if os.Getenv("PMIX_RANK") != "" {
		size, _ := strconv.Atoi(os.Getenv("SLURM_STEP_NUM_TASKS")) // 0 outside Slurm
		return size
	}
	return 1
}

// Rank returns this process's number, from 0.
func (w *World) Rank() int { return w.rank }

// Size returns the number of ranks.
func (w *World) Size() int { return w.size }

// Sum replaces values by their sum over all ranks, with one all-reduce. It ignores the context: a
// rank that left early would hang the others, so ranks must agree among themselves when to stop.
func (w *World) Sum(_ context.Context, values []float32) error {
	return w.communicate(func(t transport) error { return t.sum32(values) })
}

// SumFloat64 is [World.Sum] for counts and metrics.
func (w *World) SumFloat64(_ context.Context, values []float64) error {
	return w.communicate(func(t transport) error { return t.sum64(values) })
}

// Broadcast returns rank 0's data on every rank.
func (w *World) Broadcast(data []byte) ([]byte, error) { return w.broadcast(data, 0) }

func (w *World) broadcast(data []byte, root int) (received []byte, err error) {
	err = w.communicate(func(t transport) (err error) {
		received, err = t.broadcast(data, root)
		return err
	})
	return received, err
}

// Agree checks that every rank holds the same facts, such as a model's hash. If not, every rank
// gets the same error, which matches [ErrDisagreement] and names the differences.
func (w *World) Agree(facts map[string]string) error {
	mine, err := json.Marshal(facts)
	if err != nil {
		return err
	}
	all := make([]map[string]string, w.size)
	for rank := range all {
		theirs, err := w.broadcast(mine, rank)
		if err == nil {
			err = json.Unmarshal(theirs, &all[rank])
		}
		if err != nil {
			return err
		}
	}
	for rank, theirs := range all {
		if found := differences(all[0], theirs, rank); len(found) > 0 {
			return fmt.Errorf("%w: %s", ErrDisagreement, strings.Join(found, "; "))
		}
	}
	return nil
}

func differences(first, other map[string]string, rank int) (found []string) {
	both := map[string]string{}
	maps.Copy(both, first)
	maps.Copy(both, other)
	for _, key := range slices.Sorted(maps.Keys(both)) {
		if first[key] != other[key] {
			found = append(found, fmt.Sprintf("%s is %q on rank 0 and %q on rank %d", key, first[key], other[key], rank))
		}
	}
	return found
}

// Elapsed returns the time spent communicating, which includes waiting for slower ranks.
func (w *World) Elapsed() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.elapsed
}

// Abort ends every rank with an exit code, and does not return. It is for a failure that the other
// ranks do not know of.
func (w *World) Abort(code int) {
	// MPI may not be entered twice at once. The launcher also ends a job when one rank exits.
	if w.mu.TryLock() && w.transport != nil {
		w.transport.abort(code)
	}
	os.Exit(code)
}

// Close waits for every rank to close. It may be called more than once.
func (w *World) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.transport == nil {
		return nil
	}
	last := w.transport
	w.transport = nil
	return last.close()
}

func (w *World) communicate(operation func(transport) error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.transport == nil {
		return errClosed
	}
	start := time.Now()
	err := operation(w.transport)
	w.elapsed += time.Since(start)
	return err
}

// alone is the transport of a world of one.
type alone struct{}

func (alone) sum32([]float32) error                        { return nil }
func (alone) sum64([]float64) error                        { return nil }
func (alone) broadcast(data []byte, _ int) ([]byte, error) { return data, nil }
func (alone) abort(int)                                    {}
func (alone) close() error                                 { return nil }
