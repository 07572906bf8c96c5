package graph

import (
	"fmt"

	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
)

// ExternalFiles lists the files that [Open] needs beside an ONNX file, as slash-separated paths from its
// folder. They need not be there yet.
func ExternalFiles(path string) ([]string, error) {
	files, err := onnxfile.ExternalFiles(path)
	if err != nil {
		return nil, fmt.Errorf("model %s: %w", path, err)
	}
	return files, nil
}
