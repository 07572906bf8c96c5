//go:build mpi

package mpi

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

// MPI's constants are macros that cgo cannot use, so the calls that need them are made here.

static int join(int *rank, int *size, int *serialized) {
	int level;
	int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &level);
	if (code != MPI_SUCCESS) return code;
	*serialized = level >= MPI_THREAD_SERIALIZED;
	MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	return MPI_Comm_size(MPI_COMM_WORLD, size);
}

static int sum32(void *values, int count) {
	return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

static int sum64(void *values, int count) {
	return MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static int broadcast(void *data, int count, int root) {
	return MPI_Bcast(data, count, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void abort_job(int code) { MPI_Abort(MPI_COMM_WORLD, code); }
*/
import "C"

import (
	"encoding/binary"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"
)

// maxCount keeps a count within MPI's 32 bits. Only a longer buffer takes more than one call.
const maxCount = 1 << 30

var joined atomic.Bool

type openMPI struct {
	rank int
	// finish and finished reach the thread that initialised MPI, which must also finalise it.
	finish   chan struct{}
	finished chan error
}

func connect() (*World, error) {
	if joined.Swap(true) {
		return nil, errors.New("mpi: a process can join a job only once")
	}
	m := &openMPI{finish: make(chan struct{}), finished: make(chan error)}
	var rank, size, serialized C.int
	started := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := check("joining the job", C.join(&rank, &size, &serialized))
		if err == nil && serialized == 0 {
			err = errors.New("mpi: this MPI library was built without support for threads")
		}
		started <- err
		if err == nil {
			<-m.finish
			m.finished <- check("leaving the job", C.MPI_Finalize())
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	m.rank = int(rank)
	return &World{rank: m.rank, size: int(size), transport: m}, nil
}

func (*openMPI) sum32(values []float32) error {
	return inParts("summing", values, func(part unsafe.Pointer, count C.int) C.int { return C.sum32(part, count) })
}

func (*openMPI) sum64(values []float64) error {
	return inParts("summing", values, func(part unsafe.Pointer, count C.int) C.int { return C.sum64(part, count) })
}

func (m *openMPI) broadcast(data []byte, root int) ([]byte, error) {
	send := func(part unsafe.Pointer, count C.int) C.int { return C.broadcast(part, count, C.int(root)) }
	length := binary.LittleEndian.AppendUint64(nil, uint64(len(data)))
	if err := inParts("broadcasting", length, send); err != nil {
		return nil, err
	}
	if m.rank != root {
		data = make([]byte, binary.LittleEndian.Uint64(length))
	}
	return data, inParts("broadcasting", data, send)
}

func (*openMPI) abort(code int) { C.abort_job(C.int(code)) }

func (m *openMPI) close() error {
	close(m.finish)
	return <-m.finished
}

func inParts[T any](action string, values []T, call func(unsafe.Pointer, C.int) C.int) error {
	for part := range slices.Chunk(values, maxCount) {
		if err := check(action, call(unsafe.Pointer(&part[0]), C.int(len(part)))); err != nil {
			return err
		}
	}
	return nil
}

func check(action string, code C.int) error {
	if code == C.MPI_SUCCESS {
		return nil
	}
	var text [C.MPI_MAX_ERROR_STRING]C.char
	var length C.int
	C.MPI_Error_string(code, &text[0], &length)
	return fmt.Errorf("mpi: %s: %s", action, C.GoStringN(&text[0], length))
}
