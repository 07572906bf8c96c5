//go:build !cgo

package native

import (
	"errors"

	"github.com/onnxtrain/onnxtrain/tensor"
)

var errNoCgo = errors.New("this program was built without cgo; build it with a C compiler and CGO_ENABLED=1")

// Library stands in for the real type. None can be made, so its methods are never reached.
type Library struct {
	Path    string
	Version string
}

// Session stands in for the real type.
type Session struct{ Inputs, Outputs []tensor.Spec }

// Call stands in for the real type.
type Call struct{}

func Loaded() (*Library, error)                               { return nil, errNoCgo }
func Load(string) (*Library, error)                           { return nil, errNoCgo }
func (*Library) Providers() ([]string, error)                 { return nil, errNoCgo }
func (*Library) CheckOptions(Options) error                   { return errNoCgo }
func (*Library) NewSession([]byte, Options) (*Session, error) { return nil, errNoCgo }
func (*Session) NewCall(_, _ []Argument) (*Call, error)       { return nil, errNoCgo }
func (*Session) Close() error                                 { return errNoCgo }
func (*Call) Run() error                                      { return errNoCgo }
func (*Call) TakeOutput(int) (*tensor.Tensor, error)          { return nil, errNoCgo }
func (*Call) SetTerminated(bool)                              {}
func (*Call) Close()                                          {}
