//go:build !linux

package journal

import "github.com/onnxtrain/onnxtrain/internal/atomicfile"

func syncData(file atomicfile.File) error { return file.Sync() }
