// Package dataset turns the files that people have into batches that fit a model.
package dataset

import (
	"context"

	"github.com/onnxtrain/onnxtrain/internal/dataset/fault"
)

// Open reads and checks a file or folder. With a nil schema it fits one to the data.
func Open(_ context.Context, path string, _ Task, _ Options, _ *Schema) (*Set, error) {
	return nil, fault.File(path, "no reader for this format")
}
