package native

// #include "calls.h"
import "C"

import (
	"errors"
	"strings"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"

	"github.com/onnxtrain/onnxtrain/onnxrt/internal/customops"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Session is a loaded model.
type Session struct {
	Inputs, Outputs []tensor.Spec

	library *Library
	owner   *ort.DynamicAdvancedSession
	handle  C.onnxrt_ref
	// leaveArena is called once the model is released.
	leaveArena func() error
}

// NewSession loads a serialised model.
func (l *Library) NewSession(model []byte, o Options) (*Session, error) {
	options, err := o.build()
	if err != nil {
		return nil, err
	}
	defer options.Destroy() //nolint:errcheck // fails only when it is called twice
	if err := l.addCustomOps(options, o); err != nil {
		return nil, err
	}
	s := &Session{library: l, leaveArena: func() error { return nil }}
	if o.SharedArena {
		if err := joinSharedArena(options); err != nil {
			return nil, err
		}
		s.leaveArena = leaveSharedArena
	}
	if s.owner, err = ort.NewDynamicAdvancedSessionWithONNXData(model, nil, nil, options); err != nil {
		return nil, errors.Join(errors.New(strings.TrimPrefix(err.Error(), "Error creating C session: ")), s.leaveArena())
	}
	if o.SharedArena || o.Unplanned {
		C.onnxrt_trim() // Loading a large graph, or the one before it, leaves tens of megabytes behind.
	}
	if err := s.readInterface(); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (l *Library) addCustomOps(options *ort.SessionOptions, o Options) error {
	inner, err := handle(options, "OrtSessionOptions")
	if err != nil {
		return err
	}
	return l.check(C.onnxrt_ref(customops.Add(unsafe.Pointer(l.api), unsafe.Pointer(inner), o.Threads, o.BFloat16)))
}

// Close releases the model. Its calls must be closed first.
func (s *Session) Close() error { return errors.Join(s.owner.Destroy(), s.leaveArena()) }

func (s *Session) readInterface() (err error) {
	if s.handle, err = handle(s.owner, "OrtSession"); err != nil {
		return err
	}
	const inputs, outputs = 0, 1
	if s.Inputs, err = s.specs(inputs); err != nil {
		return err
	}
	s.Outputs, err = s.specs(outputs)
	return err
}

func (s *Session) specs(side C.int) ([]tensor.Spec, error) {
	var count C.size_t
	if err := s.library.check(C.onnxrt_count(s.library.api, s.handle, side, &count)); err != nil {
		return nil, err
	}
	specs := make([]tensor.Spec, count)
	for i := range count {
		var info C.onnxrt_info
		err := s.library.check(C.onnxrt_describe(s.library.api, s.handle, side, i, &info))
		specs[i] = specOf(&info)
		C.onnxrt_free_info(&info)
		if err != nil {
			return nil, err
		}
	}
	return specs, nil
}

func specOf(info *C.onnxrt_info) tensor.Spec {
	spec := tensor.Spec{Name: C.GoString(info.name), DType: tensor.DType(info.dtype)}
	if info.rank < 0 {
		return spec
	}
	spec.Shape = make([]int, info.rank)
	for axis, dim := range unsafe.Slice(info.dims, info.rank) {
		spec.Shape[axis] = max(int(dim), tensor.Dynamic)
	}
	if info.dim_names == nil {
		return spec
	}
	for axis, name := range unsafe.Slice(info.dim_names, info.rank) {
		if *name == 0 {
			continue
		}
		if spec.DimNames == nil {
			spec.DimNames = make([]string, info.rank)
		}
		spec.DimNames[axis] = C.GoString(name)
	}
	return spec
}
