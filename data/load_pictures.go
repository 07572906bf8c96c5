package data

import (
	"context"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/onnxtrain/onnxtrain/data/picture"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// loadPictures decodes every picture once, and keeps it at the model's size with one byte a value.
// Files are relative to folder.
func (s *Set) loadPictures(ctx context.Context, folder string, task Task, o Options) error {
	spec := task.Inputs[0]
	layout, ok := pictureLayout(spec)
	if !ok || len(task.Inputs) > 1 {
		return fault.File(s.path, "these are pictures, and the model takes %s, not one input of 1, 3 or 4 channels", describeSpecs(task.Inputs))
	}
	fitting := s.schema == nil
	if fitting {
		s.schema = &Schema{Version: schemaVersion}
	}
	if err := s.addPictureField(&layout, spec, o, filepath.Join(folder, s.files[0])); err != nil {
		return err
	}
	if len(o.Target) == 1 && o.Target[0] == spec.Name && task.Kind != Classes {
		s.schema.TargetInput = spec.Name
	}
	labels, err := s.addFolderLabels(task, o, fitting)
	if err != nil {
		return err
	}
	s.stored, s.members = len(s.files), fullBitset(len(s.files))
	stores, err := s.newStores(s.stored, o)
	if err != nil {
		return err
	}
	if labels != nil {
		err = stores[1].add(labels)
	}
	if err == nil {
		err = s.decodePictures(ctx, folder, layout, stores[0])
	}
	if err != nil {
		return err
	}
	s.mirrorTarget(task, o)
	return flush(stores...)
}

func (s *Set) addPictureField(layout *picture.Layout, spec tensor.Spec, o Options, first string) (err error) {
	image := s.schema.Image
	if image == nil {
		if image, err = fitImage(*layout, spec, o, first); err != nil {
			return err
		}
		s.schema.Image = image
		s.notef("pictures are resized to %d by %d, scaled to between 0 and 1, and normalised with data.image.mean %.4g and data.image.std %.4g",
			image.Height, image.Width, image.Mean, image.Std)
		if len(s.schema.Targets) > 0 {
			s.notef("the model was not trained on picture files; unless its training data had that scale, the answers mean nothing")
		}
	}
	if !image.suits(*layout) {
		return fault.File(s.path, "data.image gives the size %d by %d, %d means and %d deviations, which do not fit the model's input %v",
			image.Height, image.Width, len(image.Mean), len(image.Std), spec)
	}
	layout.Height, layout.Width = image.Height, image.Width
	f := &field{form: form{name: spec.Name, dtype: spec.DType, shape: slices.Clone(spec.Shape[1:])}, stride: layout.Channels * layout.Height * layout.Width}
	switch {
	case len(f.shape) == 2:
		f.shape = []int{layout.Height, layout.Width}
	case layout.ChannelsLast:
		f.shape = []int{layout.Height, layout.Width, layout.Channels}
	case len(f.shape) == 3:
		f.shape = []int{layout.Channels, layout.Height, layout.Width}
	}
	if f.expand, err = image.expander(*layout, spec.DType); err != nil {
		return fileFault(s.path, err)
	}
	s.fields = append(s.fields, f)
	return nil
}

// countClassFolders tallies the folder that each picture lies in.
func countClassFolders(path string, files []string) (tally, error) {
	seen := tally{}
	for _, file := range files {
		class, _, inFolder := strings.Cut(file, "/")
		if !inFolder {
			return nil, fault.File(path, "%s has no label; keep the pictures in one folder for each class", fault.Quote(file))
		}
		seen.add(class, 0)
	}
	if seen["train"] != nil && seen["test"] != nil || seen["train"] != nil && (seen["val"] != nil || seen["valid"] != nil || seen["validation"] != nil) {
		if strings.Count(files[0], "/") > 1 {
			return nil, fault.File(path, "its folders %s look like parts of a data set, and not classes; give one of them", fault.List(seen.sorted()))
		}
	}
	return seen, nil
}

// addFolderLabels adds the target's field, and returns its rows.
func (s *Set) addFolderLabels(task Task, o Options, fitting bool) ([]byte, error) {
	if o.Unlabelled || task.Kind == None || s.schema.TargetInput != "" {
		return nil, nil
	}
	target, ok := task.targetForm(1)
	if !ok || task.Kind == Values {
		return nil, fault.File(s.path, "folders give each picture one class, which does not suit loss.kind and the output %v; "+
			"to reconstruct the pictures, set data.target to %q", task.Output, task.Inputs[0].Name)
	}
	seen, err := countClassFolders(s.path, s.files)
	if err == nil && fitting {
		err = s.fitLabels(seen, task, o)
	}
	if err != nil {
		return nil, err
	}
	labels, rows := newLabeller(s.schema, task), make([]byte, len(s.files)*target.size())
	for i, file := range s.files {
		label, _, _ := strings.Cut(file, "/")
		class, err := labels.class(label, parseLabel)
		if err == nil {
			err = put(rows, target.dtype, i, class)
		}
		if err != nil {
			return nil, fileFault(filepath.Join(s.path, label), err)
		}
	}
	s.fields, s.sorted = append(s.fields, &field{form: target, stride: target.size()}), len(seen) > 1
	return rows, nil
}

func (s *Set) decodePictures(ctx context.Context, folder string, layout picture.Layout, to *store) error {
	const perWorker = 8
	workers, stride := runtime.GOMAXPROCS(0), to.field.stride
	chunk := min(workers*perWorker, len(s.files))
	pixels, errs := make([]byte, chunk*stride), make([]error, chunk)
	for files := range slices.Chunk(s.files, chunk) {
		var group sync.WaitGroup
		for worker := range workers {
			group.Go(func() {
				for i := worker; i < len(files) && ctx.Err() == nil; i += workers {
					errs[i] = layout.Read(pixels[i*stride:][:stride], filepath.Join(folder, files[i]))
				}
			})
		}
		group.Wait()
		if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
			return fileFault(filepath.Join(folder, files[i]), errs[i])
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		if err := to.add(pixels[:len(files)*stride]); err != nil {
			return err
		}
	}
	return nil
}
