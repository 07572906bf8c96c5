package native

// #cgo linux LDFLAGS: -ldl
// #include "calls.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"
	"syscall"
	"unsafe"

	ort "github.com/yalue/onnxruntime_go"
)

// Library is the process's one copy of ONNX Runtime. It is never unloaded: the host program may
// have come to rely on it, and its threads do not survive that.
type Library struct {
	Path    string
	Version string
	api     C.onnxrt_ref
}

// Loaded returns the library that we or the host program have initialised, or nil if there is none.
func Loaded() (*Library, error) {
	if !ort.IsInitialized() {
		return nil, nil
	}
	l := &Library{Version: ort.GetVersion()}
	version := C.CString(l.Version)
	defer C.free(unsafe.Pointer(version))
	var path [4096]C.char
	if l.api = C.onnxrt_find_api(version, &path[0], C.size_t(len(path))); l.api == nil {
		return nil, fmt.Errorf("the program uses ONNX Runtime %s, which is not among its shared libraries", l.Version)
	}
	l.Path = C.GoString(&path[0])
	return l, nil
}

// Load initialises the library at path. After a failure, another path may be tried.
func Load(path string) (*Library, error) {
	// Only the variable stops the uploader from starting, and only the call stops Windows' events.
	const noTelemetry = "ORT_DISABLE_TELEMETRY"
	if _, chosen := os.LookupEnv(noTelemetry); !chosen {
		if err := os.Setenv(noTelemetry, "1"); err != nil {
			return nil, err
		}
	}
	ort.SetSharedLibraryPath(path)
	if err := ort.InitializeEnvironment(); err != nil {
		return nil, explainLoadFailure(err, path)
	}
	if os.Getenv(noTelemetry) != "0" {
		if err := ort.DisableTelemetry(); err != nil {
			return nil, err
		}
	}
	return Loaded()
}

func explainLoadFailure(err error, path string) error {
	message := err.Error()
	switch {
	case strings.Contains(message, "ORT API base: 2"):
		return errors.New("too old: version 1.24 is the least, and a newer onnxruntime_go in go.mod raises that")
	case strings.Contains(message, "OrtGetApiBase"):
		return errors.New("a shared library, but not ONNX Runtime")
	}
	if code, ok := errors.AsType[syscall.Errno](err); ok { // from Windows
		return code
	}
	if _, cause, found := strings.Cut(message, path+`": `); found {
		return errors.New(strings.TrimPrefix(cause, path+": "))
	}
	return err
}

// Providers lists the execution providers that the library was built with, spelt as in [Options].
func (l *Library) Providers() ([]string, error) {
	var names [2048]C.char
	if err := l.check(C.onnxrt_providers(l.api, &names[0], C.size_t(len(names)))); err != nil {
		return nil, err
	}
	return strings.Fields(strings.ReplaceAll(C.GoString(&names[0]), "ExecutionProvider", "")), nil
}

// check consumes a status.
func (l *Library) check(status C.onnxrt_ref) error {
	if status == nil {
		return nil
	}
	message := C.onnxrt_take_message(l.api, status)
	defer C.free(unsafe.Pointer(message))
	return errors.New(strings.TrimSpace(C.GoString(message)))
}

// handle returns the C object, such as the OrtSession, that a value of onnxruntime_go wraps. It
// goes by type and not by field name, so that it holds across versions of the binding.
func handle(wrapper any, cType string) (C.onnxrt_ref, error) {
	if found := findPointer(reflect.ValueOf(wrapper), "_Ctype_struct_"+cType); found != nil {
		return C.onnxrt_ref(found), nil
	}
	return nil, fmt.Errorf("this version of onnxruntime_go is not supported: %T holds no %s", wrapper, cType)
}

func findPointer(value reflect.Value, typeName string) unsafe.Pointer {
	if value.Kind() != reflect.Pointer || value.IsNil() {
		return nil
	}
	target := value.Type().Elem()
	if target.Name() == typeName {
		return value.UnsafePointer()
	}
	if target.Kind() != reflect.Struct || strings.HasPrefix(target.Name(), "_Ctype_") {
		return nil
	}
	for i := range target.NumField() {
		if found := findPointer(value.Elem().Field(i), typeName); found != nil {
			return found
		}
	}
	return nil
}
