package scaffold

import (
	"bytes"
	_ "embed"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/models"
)

// exampleConfig is the repository's config.yaml, which lies outside what this package can embed.
//
//go:embed example.yaml
var exampleConfig []byte

// Example writes the digits run: the config at out, and a folder of models and data beside it.
func Example(out string, force bool) (Result, error) {
	files := map[string][]byte{out: exampleConfig}
	entries, err := fs.ReadDir(models.Files, ".")
	for i := 0; err == nil && i < len(entries); i++ {
		name := entries[i].Name()
		files[filepath.Join(filepath.Dir(out), "models", name)], err = fs.ReadFile(models.Files, name)
	}
	if err != nil {
		return Result{}, err
	}
	for path, content := range files {
		if existing, _ := os.ReadFile(path); bytes.Equal(existing, content) {
			delete(files, path)
		} else if err := refuseToReplace(path, force); err != nil {
			return Result{}, err
		}
	}
	for path, content := range files {
		if err := writeFile(path, content); err != nil {
			return Result{}, err
		}
	}
	return Result{Config: out, Loss: string(graph.LossCrossEntropy), Output: "logits", Target: []string{"label"}}, nil
}

func refuseToReplace(path string, force bool) error {
	if _, err := os.Lstat(path); err == nil && !force {
		return usererr.Errorf("%s exists already; add --force to replace it, or write the config elsewhere with --out", path)
	}
	return nil
}

func writeFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
