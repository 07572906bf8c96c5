package graph_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func TestFilesSurviveByteForByte(t *testing.T) {
	for _, name := range corpusNames(t) {
		path := filepath.Join(corpusFolder, name, "model.onnx")
		data := must(os.ReadFile(path))
		m, err := graph.Parse(data)
		if err != nil { // it has external data
			m = must(graph.Open(path))
			if again := must(graph.Parse(must(m.Bytes()))); again.Hash() != m.Hash() {
				t.Errorf("%s: moving the weights inline changed the hash", name)
			}
		} else if !bytes.Equal(must(m.Bytes()), data) {
			t.Errorf("%s was not written as it was read", name)
		}
	}
}

func TestExportChangesOnlyTheWeights(t *testing.T) {
	s := linear(dyn).output("z")
	s.IrVersion, s.OpsetImport[0].Version, s.DocString = new(int64(6)), new(int64(11)), new("notes")
	s.ProtoReflect().SetUnknown([]byte{0xf8, 0x07, 0x2a}) // a field of a later ONNX
	original := s.model()
	changed := must(original.WithValues(batch{"w": filled(0, 3, 4)})).WithMetadata("labels", "old").WithMetadata("labels", "a,b")
	path := filepath.Join(t.TempDir(), "trained.onnx")
	must(0, changed.Save(path))
	reopened := must(graph.Open(path))

	onnxfile.SetData(s.Graph.Initializer[0], filled(0, 3, 4))
	s.MetadataProps = append(s.MetadataProps, onnxfile.Entry("labels", "a,b"))
	if !proto.Equal(protoOf(reopened), s.ModelProto) || reopened.Metadata()["labels"] != "a,b" {
		t.Errorf("got %v", protoOf(reopened))
	}
	if must(original.Value("w")).At(0) == 0 || len(original.Metadata()) > 0 || original.Hash() == changed.Hash() {
		t.Error("the original model changed too")
	}
	if &must(changed.Value("b")).Bytes()[0] != &must(original.Value("b")).Bytes()[0] {
		t.Error("an unchanged weight was copied")
	}
}

func TestBadValuesAreRefused(t *testing.T) {
	m := linear(dyn).output("z").model()
	for want, values := range map[string]batch{
		`no weight or input "v"`:             {"v": filled(0, 4)},
		`"w" float32[3 4], got float32[4 3]`: {"w": filled(0, 4, 3)},
		"has no value":                       {"w": nil},
		"does not fit":                       {"b": tensor.Vector(1e300, 0, 0, 0)},
	} {
		_, err := m.WithValues(values)
		refused(t, err, graph.ErrInvalidInput, want)
	}
}

// external returns a model whose weight "w" is stored as the entries say.
func external(entries ...string) []byte {
	s := linear(dyn).output("z")
	w := s.Graph.Initializer[0]
	w.RawData, w.DataLocation = nil, onnxpb.TensorProto_EXTERNAL.Enum()
	for pair := range slices.Chunk(entries, 2) {
		w.ExternalData = append(w.ExternalData, onnxfile.Entry(pair[0], pair[1]))
	}
	return s.bytes()
}

func TestExternalData(t *testing.T) {
	root := t.TempDir()
	folder, weights := filepath.Join(root, "model"), append([]byte{1, 2, 3}, noise(3, 4).Bytes()...)
	must(0, os.MkdirAll(filepath.Join(folder, "data"), 0o755))
	must(0, os.WriteFile(filepath.Join(folder, "data", "w.bin"), weights, 0o644))
	must(0, os.WriteFile(filepath.Join(root, "outside.bin"), weights, 0o644))
	cases := map[string][]string{
		"":                                 {"location", `data\w.bin`, "offset", "3", "length", "48"},
		`"gone.bin", which must be beside`: {"location", "gone.bin"},
		"outside the model's folder":       {"location", "../outside.bin"},
		`outside.bin" is outside`:          {"location", filepath.Join(root, "outside.bin")},
		"cut short":                        {"location", "data/w.bin", "offset", "4"},
		`the offset "-1"`:                  {"location", "data/w.bin", "offset", "-1"},
		"its shape needs 48 bytes":         {"location", "data/w.bin", "length", "99999999999"},
		"not a regular file":               {"location", "data"},
		"names no file":                    {},
	}
	_ = os.Symlink(root, filepath.Join(folder, "link")) // Windows may make none.
	if _, err := os.Lstat(filepath.Join(folder, "link")); err == nil {
		cases[`external data "link/outside.bin"`] = []string{"location", "link/outside.bin"}
	}
	for want, entries := range cases {
		must(0, os.WriteFile(filepath.Join(folder, "model.onnx"), external(entries...), 0o644))
		fromPath, pathErr := graph.Open(filepath.Join(folder, "model.onnx"))
		fromFS, fsErr := graph.OpenFS(os.DirFS(root), "model/model.onnx")
		if want != "" {
			refused(t, pathErr, graph.ErrInvalidModel, want)
			refused(t, fsErr, graph.ErrInvalidModel, want)
			continue
		}
		for _, m := range []*graph.Model{must(fromPath, pathErr), must(fromFS, fsErr)} {
			elsewhere := filepath.Join(t.TempDir(), "trained.onnx")
			must(0, m.Save(elsewhere))
			near(t, "the exported weight", must(must(graph.Open(elsewhere)).Value("w")).Float32s(), noise(3, 4).Float32s())
		}
	}
}

func TestMissingFileIsNotAnInvalidModel(t *testing.T) {
	if _, err := graph.OpenFS(fstest.MapFS{}, "model.onnx"); !errors.Is(err, fs.ErrNotExist) || errors.Is(err, graph.ErrInvalidModel) {
		t.Errorf("got %v", err)
	}
}

func TestLargeModelsAreSavedWithExternalData(t *testing.T) {
	folder := t.TempDir()
	path := filepath.Join(folder, "large.onnx")
	for _, rows := range []int{300, 301} {
		s := linear(dyn).weight("first", rows, 3).weight("second", 257).output("z")
		must(0, onnxfile.Save(s.ModelProto, nil, path, 1000))
		if size := must(os.Stat(path)).Size(); size > 1000 || must(graph.Open(path)).Hash() != s.model().Hash() {
			t.Errorf("the model of %d bytes does not read back", size)
		}
		if files := must(os.ReadDir(folder)); len(files) != 2 {
			t.Errorf("the folder holds %v", files)
		}
	}
}

func TestSavingMergesAdaptersAsItWrites(t *testing.T) {
	base := linear(dyn).weight("wide", 4, 300).nodes("y = MatMul z wide").output("y").model()
	adapted := must(base.WithLoRA(graph.LoRA{Rank: 2, Alpha: 3}))
	trained := batch{"w.lora_B": noise(2, 4), "wide.lora_B": noise(2, 300)}
	export, path := must(adapted.ForInference(trained)).WithMetadata("note", "kept"), filepath.Join(t.TempDir(), "model.onnx")
	must(0, export.Save(path))
	if !bytes.Equal(must(os.ReadFile(path)), must(export.Bytes())) {
		t.Error("the file differs from the model's bytes")
	}
	b := batch{"x": noise(2, 3)}
	near(t, "export", stock(t, must(graph.Open(path)), b)["y"].Float32s(), predict(t, must(adapted.WithValues(trained)), b)["y"])

	stored, changes := protoOf(base), onnxfile.Changes{"wide": func(data []byte) { data[0]++ }, "w": func(data []byte) { data[1]++ }}
	must(0, onnxfile.Save(stored, changes, path, 1000))
	if saved := must(graph.Open(path)).Hash(); saved != onnxfile.Hash(changes.Apply(stored)) || saved == base.Hash() || onnxfile.Hash(stored) != base.Hash() {
		t.Error("external data must have the changes, and the model that was saved must not")
	}
}

func nested(depth int) *sketch {
	s := newSketch(18).nodes(fmt.Sprintf("y%d = Identity x", depth))
	if depth > 0 {
		s = newSketch(18).nodes(fmt.Sprintf("y%d = If x", depth), attributes{"then_branch": nested(depth - 1)})
	}
	return s.output(fmt.Sprintf("y%d", depth))
}

// doubling has functions that each call the next twice, and the last calls the one named.
func doubling(levels int, last string) *sketch {
	s := newSketch(18).input("x", 1).nodes("y = local.f0 x").output("y")
	for i := range levels {
		next := fmt.Sprintf("local.f%d", i+1)
		if i == levels-1 {
			next = last
		}
		s.Functions = append(s.Functions, &onnxpb.FunctionProto{
			Domain: new("local"), Name: new(fmt.Sprintf("f%d", i)), Input: []string{"a"}, Output: []string{"c"},
			Node: newSketch(18).nodes(fmt.Sprintf("b = %s a; c = %[1]s b", next)).Graph.Node,
		})
	}
	return s
}

func malformed() map[string][]byte {
	reshaped := func(dims ...int64) []byte {
		s := linear(dyn).output("z")
		s.Graph.Initializer[0].Dims = dims
		return s.bytes()
	}
	with := func(text string, set ...attributes) []byte {
		return linear(dyn).ints("zero", 0).ints("index", 9).ints("size", 1, 1, 4).nodes(text, set...).output("y").bytes()
	}
	sparse := linear(dyn).output("z")
	sparse.Graph.SparseInitializer = []*onnxpb.SparseTensorProto{{Dims: []int64{1 << 20, 1 << 10}}}
	sound := linear(dyn).output("z").bytes()
	return map[string][]byte{
		"it is empty":                        nil,
		"not an ONNX file, or":               []byte("label,pixel\n1,2\n"),
		"cut short":                          sound[:len(sound)/2],
		"Git LFS pointer":                    []byte("version https://git-lfs.github.com/spec/v1\n"),
		"zip archive":                        []byte("PK\x03\x04 a PyTorch checkpoint"),
		"has no outputs":                     linear(dyn).bytes(),
		`computes the output "y"`:            linear(dyn).output("y").bytes(),
		"needs 60 bytes, and it holds 48":    reshaped(3, 5),
		"negative dimension":                 reshaped(-3, -4),
		"over the limit of 16 GB":            reshaped(1<<40, 1<<40),
		"the limit is 32":                    reshaped(slices.Repeat([]int64{1}, 33)...),
		"the sparse tensor":                  sparse.bytes(),
		"has a cycle":                        with("a = Add z y; y = Relu a"),
		`computes its input "v"`:             with("y = Relu v"),
		`"z" is defined twice`:               with("z = Relu x; y = Relu z"),
		`divides integers by "zero"`:         with("y = Div index zero"),
		`Mod node "y_node"`:                  with("y = Mod index zero"),
		"strides must be positive":           with("y = Conv x w", attributes{"strides": []int64{1, 0}}),
		"point outside its output":           with("y = MaxUnpool x index size"),
		"nest deeper than the limit of 30":   nested(31).input("x", 1).bytes(),
		"subgraphs nest deeper":              nested(200).input("x", 1).bytes(),
		"call themselves":                    doubling(2, "local.f0").bytes(),
		"expanded it has more nodes":         doubling(25, "Relu").bytes(),
		"it has more nodes than the limit o": append([]byte{0x3a, 0x82, 0x89, 0x7a}, bytes.Repeat([]byte{0x0a, 0}, onnxfile.MaxNodes+1)...),
	}
}

func TestMalformedModelsAreRefused(t *testing.T) {
	for want, data := range malformed() {
		_, err := graph.Parse(data)
		refused(t, err, graph.ErrInvalidModel, want)
	}
	if _, err := graph.Parse(nested(30).input("x", 1).bytes()); err != nil {
		t.Errorf("at the limit of nesting: %v", err)
	}
}

// FuzzParse takes a file through everything that needs no runtime.
func FuzzParse(f *testing.F) {
	for _, data := range malformed() {
		if len(data) < 2000 {
			f.Add(data)
		}
	}
	for _, m := range []*graph.Model{layered(), branching(), mergedNorm(), backbone(9)} {
		f.Add(must(m.Bytes()))
	}
	for _, name := range []string{"linear-joint", "two_input-legacy", "train_bn-legacy"} {
		f.Add(must(os.ReadFile(filepath.Join(corpusFolder, name, "model.onnx"))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := graph.Parse(data)
		if err != nil {
			refused(t, err, graph.ErrInvalidModel)
			return
		}
		if again, err := graph.Parse(must(m.Bytes())); err != nil || again.Hash() != m.Hash() {
			t.Fatalf("the model does not read back: %v", err)
		}
		for _, w := range m.Weights() {
			if value, err := m.Value(w.Name); err == nil {
				must(must(m.WithValues(batch{w.Name: value})).Bytes())
			}
		}
		for _, output := range m.Outputs() {
			m.Activation(output.Name)
			_, _ = m.WithScaling(graph.Scaling{Name: output.Name, Mean: filled(0), Deviation: filled(1)})
		}
		if adapted, err := m.WithLoRA(graph.LoRA{Rank: 1, Alpha: 1}); err == nil {
			_, _ = adapted.Merged()
		}
		_, _ = m.Select(nil, nil)
		_, _ = graph.FromGradientGraph(m, batch{"weight": filled(0, 3, 5), "bias": filled(0, 3)}, graph.GradientNames{})
	})
}
