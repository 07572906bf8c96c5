package native

// #cgo nocallback onnxrt_run
// #include "calls.h"
import "C"

import (
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// Call is a session with its arguments in place. Only SetTerminated may be called during Run.
type Call struct {
	library   *Library
	call      *C.onnxrt_call
	options   *ort.RunOptions
	names     []*C.char      // in C memory
	values    []C.onnxrt_ref // in C memory
	allocated []int          // the places in values that the runtime fills
	texts     []boundText
	// pins keeps the tensors alive as well as in place, which nothing on the C side does.
	pins runtime.Pinner
}

// boundText is an input of strings. The runtime cannot read Go's, so each run copies them.
type boundText struct {
	tensor *tensor.Tensor
	value  C.onnxrt_ref
}

// NewCall pins the arguments' memory until Close.
func (s *Session) NewCall(inputs, outputs []Argument) (*Call, error) {
	count := len(inputs) + len(outputs)
	c := &Call{
		library: s.library,
		call:    &allocate[C.onnxrt_call](1)[0],
		names:   allocate[*C.char](count),
		values:  allocate[C.onnxrt_ref](count),
	}
	c.call.api, c.call.session = s.library.api, s.handle
	c.call.inputs, c.call.outputs = C.size_t(len(inputs)), C.size_t(len(outputs))
	c.call.names, c.call.values = unsafe.SliceData(c.names), unsafe.SliceData(c.values)
	if err := c.prepare(slices.Concat(inputs, outputs)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func (c *Call) prepare(arguments []Argument) (err error) {
	if c.options, err = ort.NewRunOptions(); err != nil {
		return err
	}
	if c.call.options, err = handle(c.options, "OrtRunOptions"); err != nil {
		return err
	}
	memory, err := ort.GetMemoryInfo()
	if err != nil {
		return err
	}
	for i, argument := range arguments {
		c.names[i] = C.CString(argument.Name)
		if argument.Tensor == nil {
			c.allocated = append(c.allocated, i)
		} else if err := c.wrap(argument.Tensor, C.onnxrt_ref(unsafe.Pointer(memory)), &c.values[i]); err != nil {
			return fmt.Errorf("%q: %w", argument.Name, err)
		}
	}
	return nil
}

func (c *Call) wrap(t *tensor.Tensor, memory C.onnxrt_ref, value *C.onnxrt_ref) error {
	rank := len(t.Shape())
	dims := make([]C.int64_t, rank+1) // a scalar too needs an address
	for axis, dim := range t.Shape() {
		dims[axis] = C.int64_t(dim)
	}
	if t.DType() == tensor.String {
		err := c.library.check(C.onnxrt_allocate(c.library.api, C.int(t.DType()), &dims[0], C.size_t(rank), value))
		c.texts = append(c.texts, boundText{t, *value})
		return err
	}
	var data unsafe.Pointer
	if t.Len() > 0 {
		data = unsafe.Pointer(&t.Bytes()[0])
		c.pins.Pin(data)
	}
	return c.library.check(C.onnxrt_wrap(c.library.api, memory, data, C.size_t(len(t.Bytes())),
		C.int(t.DType()), &dims[0], C.size_t(rank), value))
}

// Run runs the model once.
func (c *Call) Run() error {
	for _, i := range c.allocated {
		c.release(i) // else the runtime would take it for an output of a fixed shape
	}
	for _, text := range c.texts {
		data := (*C.char)(unsafe.Pointer(unsafe.SliceData(text.tensor.Bytes())))
		if err := c.library.check(C.onnxrt_set_strings(c.library.api, text.value, data, C.size_t(text.tensor.Len()))); err != nil {
			return err
		}
	}
	return c.library.check(C.onnxrt_run(c.call))
}

// TakeOutput moves output i, which the last run allocated, into Go memory.
func (c *Call) TakeOutput(i int) (*tensor.Tensor, error) {
	i += int(c.call.inputs)
	defer c.release(i)
	var info C.onnxrt_info
	defer C.onnxrt_free_info(&info)
	if err := c.library.check(C.onnxrt_inspect(c.library.api, c.values[i], &info)); err != nil {
		return nil, err
	}
	spec := specOf(&info)
	out, err := tensor.Zeros(spec.DType, spec.Shape...)
	if err != nil {
		return nil, err
	}
	copy(out.Bytes(), unsafe.Slice((*byte)(info.data), len(out.Bytes())))
	return out, nil
}

// SetTerminated makes the current run and all later ones fail at their next node, or undoes that.
func (c *Call) SetTerminated(terminated bool) {
	// Both only set a flag, and cannot fail.
	if terminated {
		_ = c.options.Terminate()
	} else {
		_ = c.options.UnsetTerminate()
	}
}

// Close releases the values and unpins their memory.
func (c *Call) Close() {
	for i, name := range c.names {
		c.release(i)
		C.free(unsafe.Pointer(name))
	}
	C.free(unsafe.Pointer(c.call.names))
	C.free(unsafe.Pointer(c.call.values))
	C.free(unsafe.Pointer(c.call))
	if c.options != nil {
		_ = c.options.Destroy() // fails only when it is called twice
	}
	c.pins.Unpin()
}

func (c *Call) release(i int) {
	if c.values[i] != nil {
		C.onnxrt_release(c.library.api, c.values[i])
		c.values[i] = nil
	}
}

// allocate returns zeroed C memory.
func allocate[T any](count int) []T {
	var zero T
	return unsafe.Slice((*T)(C.calloc(C.size_t(count+1), C.size_t(unsafe.Sizeof(zero)))), count)
}
