package data

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/array"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// arrays is the tensors that a file, or a folder of files, has not yet given to the model.
type arrays struct {
	all   []*array.Array
	names names
	taken map[*array.Array]bool
}

func newArrays(all []*array.Array) *arrays {
	list := make([]string, len(all))
	for i, a := range all {
		list[i] = a.Name
	}
	return &arrays{all: all, names: newNames(list), taken: map[*array.Array]bool{}}
}

// take returns the first free array that has one of the names, or nil.
func (as *arrays) take(candidates ...string) *array.Array {
	for _, name := range candidates {
		if i := as.names.find(name); i >= 0 && !as.taken[as.all[i]] {
			as.taken[as.all[i]] = true
			return as.all[i]
		}
	}
	return nil
}

func (as *arrays) free() []*array.Array {
	return slices.DeleteFunc(slices.Clone(as.all), func(a *array.Array) bool { return as.taken[a] })
}

func (as *arrays) String() string {
	const shown = 12
	var texts []string
	for _, a := range as.all[:min(len(as.all), shown)] {
		texts = append(texts, a.String())
	}
	if len(as.all) > shown {
		texts = append(texts, fmt.Sprintf("and %d more", len(as.all)-shown))
	} else if len(texts) == 0 {
		return "no arrays"
	}
	return strings.Join(texts, ", ")
}

func (s *Set) readArrays(paths ...string) ([]*array.Array, error) {
	var all []*array.Array
	for _, path := range paths {
		file, data, err := openFile(path)
		if err != nil {
			return nil, err
		}
		s.closers = append(s.closers, file)
		found, err := array.Read(path, data)
		if err != nil {
			return nil, fileFault(path, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

// arrayFiles lists the array files that lie directly in a folder.
func arrayFiles(folder string) []string {
	entries, _ := os.ReadDir(folder) // reading it as pictures reports the error
	var paths []string
	for _, entry := range entries {
		if !entry.IsDir() && array.HasExtension(entry.Name()) && !strings.HasPrefix(entry.Name(), ".") {
			paths = append(paths, filepath.Join(folder, entry.Name()))
		}
	}
	return paths
}

var (
	inputWord  = regexp.MustCompile(`(^|[-_.])([xX]|inputs?|features|images)($|[-_.])`)
	targetWord = regexp.MustCompile(`(^|[-_.])([yY]|targets?|labels)($|[-_.])`)
)

// respell swaps the word that pattern finds in name for each of the others, as from x_train to y_train.
func respell(name string, pattern *regexp.Regexp, words ...string) []string {
	at := pattern.FindStringSubmatchIndex(name)
	if at == nil {
		return nil
	}
	spelled := make([]string, len(words))
	for i, word := range words {
		spelled[i] = name[:at[4]] + word + name[at[5]:]
	}
	return spelled
}

// targetFile finds the labels of a file that holds one array. The config can name them for the
// training file alone, so other files go by the custom of x_test and y_test.
func (s *Set) targetFile(o Options) string {
	folder, name := filepath.Split(s.path)
	if len(o.Target) == 1 && array.HasExtension(o.Target[0]) && (s.schema.Source == "" || s.schema.Source == name) {
		s.schema.Source = name
		if beside := filepath.Join(folder, filepath.Base(o.Target[0])); exists(beside) && !filepath.IsAbs(o.Target[0]) {
			return beside
		}
		return o.Target[0]
	}
	for _, sibling := range respell(name, inputWord, "y", "Y", "labels", "target", "targets", "output") {
		if path := filepath.Join(folder, sibling); exists(path) {
			return path
		}
	}
	return ""
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// takeTarget returns nil if there is no target among the arrays.
func (as *arrays) takeTarget(task Task, o Options) *array.Array {
	if len(o.Target) > 0 && o.Target[0] != Target {
		return as.take(o.Target[0])
	}
	candidates := append(slices.Clip(targetNames), task.Output.Name, "output_0")
	if o.GuessArrays {
		candidates = append(candidates, "y_train", "train_labels", "arr_1")
	}
	for _, name := range candidates {
		if _, isInput := task.input(name); !isInput || task.Kind == None {
			if a := as.take(name); a != nil {
				return a
			}
		}
	}
	if o.GuessArrays && len(task.Inputs) == 1 {
		return as.takeMisfit(task.Inputs[0])
	}
	return nil
}

// takeMisfit returns the one of two arrays that cannot be the input, if the other can.
func (as *arrays) takeMisfit(input tensor.Spec) *array.Array {
	misfits := slices.DeleteFunc(as.free(), func(a *array.Array) bool {
		return len(a.Shape) > 0 && len(input.Shape) > 0 && fitsDims(input.Shape[1:], a.Shape[1:])
	})
	if len(as.all) != 2 || len(misfits) != 1 {
		return nil
	}
	return as.take(misfits[0].Name)
}

// takeInputs matches arrays to the model's inputs by name. A last input may take an array whose name means nothing.
func (s *Set) takeInputs(as *arrays, task Task, o Options, target *array.Array) ([]*array.Array, error) {
	inputs := make([]*array.Array, len(task.Inputs))
	var open []int
	for i, spec := range task.Inputs {
		if inputs[i] = as.take(arrayNamesFor(spec, i, task, o)...); inputs[i] == nil {
			open = append(open, i)
		}
	}
	if len(open) == 0 {
		return inputs, nil
	}
	spec, found := task.Inputs[open[0]], (*array.Array)(nil)
	if free := as.free(); len(open) == 1 && len(free) > 0 && (free[0].Loose || o.GuessArrays && len(o.Inputs) == 0) {
		found = as.guessInput(target)
	}
	if found == nil {
		return nil, fault.File(s.path, "nothing here is named for the input %q: the model takes %s, and the data holds %v; match them in data.inputs",
			spec.Name, describeSpecs(task.Inputs), as)
	}
	s.notef("%v fills the input %q", found, spec.Name)
	inputs[open[0]], s.guessed = found, map[string]string{spec.Name: found.Name}
	return inputs, nil
}

func (as *arrays) guessInput(target *array.Array) *array.Array {
	if free := as.free(); len(free) == 1 {
		return free[0]
	}
	candidates := []string{"x", "input", "inputs", "features", "images", "data"}
	if target != nil {
		candidates = append(respell(target.Name, targetWord, candidates...), candidates...)
	}
	return as.take(candidates...)
}

func arrayNamesFor(spec tensor.Spec, position int, task Task, o Options) []string {
	for name, given := range o.Inputs {
		if mapped, _ := task.input(name); mapped.Name == spec.Name {
			return given
		}
	}
	candidates := []string{spec.Name, fmt.Sprintf("input_%d", position)} // as the ONNX project names its test data
	if labels, ok := task.labelInput(); ok && labels.Name == spec.Name {
		candidates = slices.Concat(o.Target, candidates, []string{Target})
	}
	return candidates
}
