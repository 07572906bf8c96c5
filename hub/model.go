package hub

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/graph"
)

// The small files that describe a model's inputs and outputs.
var (
	tokenizerFiles = []string{"tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja"}
	configFiles    = []string{"config.json", "genai_config.json", "preprocessor_config.json"}
)

// File is a file in the cache.
type File struct {
	Name Name   // with the file's whole path and its commit, so it names the same bytes for ever
	Path string // on disk
}

// Model fetches an ONNX model with its external data, tokenizer and configs; [Find] locates those.
// If name is a repository or a folder, the model is its onnx/model.onnx, its model.onnx or its only ONNX file.
func (c *Client) Model(ctx context.Context, name string) (File, error) {
	return c.resolve(ctx, name, func(s *snapshot, place string) (string, error) {
		model, err := s.chooseModel(ctx, place)
		if err != nil {
			return "", err
		}
		if err := s.fetch(ctx, model); err != nil {
			return "", err
		}
		external, err := graph.ExternalFiles(s.path(model))
		if err != nil {
			return "", err
		}
		for _, location := range external {
			if err := s.fetch(ctx, path.Join(path.Dir(model), location)); err != nil {
				return "", fmt.Errorf("the weights of %s: %w", model, err)
			}
		}
		return model, s.fetchNearest(ctx, path.Dir(model), slices.Concat(tokenizerFiles, configFiles))
	})
}

// Tokenizer fetches a tokenizer.json and the configs beside it, and no model.
func (c *Client) Tokenizer(ctx context.Context, name string) (File, error) {
	return c.resolve(ctx, name, func(s *snapshot, file string) (string, error) {
		if path.Ext(file) != ".json" {
			file = path.Join(file, tokenizerFiles[0])
		}
		if err := s.fetch(ctx, file); err != nil {
			return "", err
		}
		return file, s.fetchNearest(ctx, path.Dir(file), tokenizerFiles[1:])
	})
}

func (c *Client) resolve(ctx context.Context, text string, fetch func(s *snapshot, place string) (string, error)) (File, error) {
	name, err := ParseName(text)
	if err != nil {
		return File{}, err
	}
	s, err := c.open(ctx, name)
	if err == nil {
		name.Path, err = fetch(s, name.Path)
	}
	if err != nil {
		return File{}, fmt.Errorf("%s: %w", text, err)
	}
	s.keep()
	name.Revision = s.commit
	return File{Name: name, Path: s.path(name.Path)}, nil
}

func (s *snapshot) chooseModel(ctx context.Context, place string) (string, error) {
	if path.Ext(place) == ".onnx" {
		return place, nil
	}
	for _, usual := range []string{"onnx/model.onnx", "model.onnx"} {
		if ok, err := s.has(ctx, path.Join(place, usual)); ok || err != nil {
			return path.Join(place, usual), err
		}
	}
	if err := s.list(ctx); err != nil {
		return "", err
	}
	var models []string
	for _, file := range s.files {
		if path.Ext(file) == ".onnx" && (place == "" || strings.HasPrefix(file, place+"/")) {
			models = append(models, file)
		}
	}
	switch {
	case len(models) == 0 && s.offline != nil:
		return "", fmt.Errorf("it is not in the cache, and %w", s.offline)
	case len(models) == 0:
		return "", errors.New("it has no ONNX file: look for an ONNX copy, as the owners onnx-community and Xenova publish, or export one")
	case len(models) == 1:
		return models[0], nil
	}
	return "", fmt.Errorf("it has %d ONNX files, so add the path of one to the name: %s", len(models), strings.Join(models, ", "))
}

// fetchNearest fetches each of the names from dir, or else from the nearest folder above that has it.
func (s *snapshot) fetchNearest(ctx context.Context, dir string, names []string) error {
	for _, name := range names {
		for folder := dir; ; folder = path.Dir(folder) {
			ok, err := s.has(ctx, path.Join(folder, name))
			if ok {
				err = s.fetch(ctx, path.Join(folder, name))
			}
			if err != nil {
				return err
			}
			if ok || folder == "." {
				break
			}
		}
	}
	return nil
}

// Find returns the path of a file that was published with a model, such as "tokenizer.json", or "" if
// there is none. It looks beside the model, and above it as far as the repository's root. Outside the
// cache, that root is known only for a model in a folder named onnx. Find downloads nothing.
func Find(model, name string) string {
	dir, err := filepath.Abs(filepath.Dir(model))
	if err != nil {
		return ""
	}
	root := dir
	if filepath.Base(dir) == "onnx" {
		root = filepath.Dir(dir)
	}
	for above := dir; above != filepath.Dir(above); above = filepath.Dir(above) {
		if commitPattern.MatchString(filepath.Base(above)) && filepath.Base(filepath.Dir(above)) == "snapshots" {
			root = above
			break
		}
	}
	for ; ; dir = filepath.Dir(dir) {
		if file := filepath.Join(dir, name); exists(file) {
			return file
		}
		if dir == root {
			return ""
		}
	}
}
