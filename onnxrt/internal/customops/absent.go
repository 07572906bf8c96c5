//go:build !(cgo && (amd64 || (linux && arm64)) && !purego)

package customops

import "unsafe"

// Add does nothing where the operators are not built. Graphs then use standard ones.
func Add(_, _ unsafe.Pointer, _ int, _ bool) unsafe.Pointer { return nil }

// HasBFloat16 is false where the operators are not built.
func HasBFloat16() bool { return false }
