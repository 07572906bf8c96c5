package graph

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/graph/internal/preprocess"
	"github.com/onnxtrain/onnxtrain/graph/internal/rewrite"
	"github.com/onnxtrain/onnxtrain/graph/internal/rules"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Model is an ONNX model with its weights in memory. It never changes, so it is safe for concurrent
// use. The methods that edit it return a new Model that shares whatever they leave alone.
type Model struct {
	// proto is the model as it was read or edited, and as it is saved. It is outline after the changes,
	// which merge adapters. Whatever needs no weights reads the outline, and so spares a copy of them.
	proto   func() *onnxpb.ModelProto
	outline *onnxpb.ModelProto
	changes onnxfile.Changes
	// head names the weights of a new head.
	head     []string
	adapters []rewrite.Adapter
	// aliases holds those of the adapters and their weights, as they were before the side branches.
	aliases  map[string][]string
	exported *gradientGraph

	// working is proto with a tensor for each weight: merged statistics apart, and coefficients out of
	// attributes. The rest are derived on first need.
	working func() *onnxpb.ModelProto
	// running is working without a language model's cache, which only an export keeps.
	running    func() *onnxpb.ModelProto
	slots      func() map[string]onnxfile.Slot
	survey     func() (*weights.Survey, error)
	hash       func() string
	treatments func() map[string][]preprocess.Treatment
}

// operators is the table of gradient rules.
var operators = sync.OnceValue(rules.Table)

// Open reads an ONNX file, and its external data from the same folder.
func Open(path string) (*Model, error) {
	proto, err := onnxfile.Open(path)
	return opened(path, proto, err)
}

// OpenFS is like [Open] for a file system, such as an embedded one.
func OpenFS(fsys fs.FS, name string) (*Model, error) {
	proto, err := onnxfile.OpenFS(fsys, name)
	return opened(name, proto, err)
}

// Parse reads a model that has no external data. It does not keep data.
func Parse(data []byte) (*Model, error) {
	proto, err := onnxfile.Parse(data)
	if err != nil {
		return nil, blame.Model(err)
	}
	return Model{}.with(proto), nil
}

func opened(name string, proto *onnxpb.ModelProto, err error) (*Model, error) {
	if unreadable, ok := err.(*fs.PathError); ok { //nolint:errorlint // a wrapped one concerns external data
		return nil, fmt.Errorf("graph: %w", unreadable)
	}
	if err != nil {
		return nil, fmt.Errorf("%w %s: %w", ErrInvalidModel, name, err)
	}
	return Model{}.with(proto), nil
}

// with returns a copy of m around another graph.
func (m Model) with(proto *onnxpb.ModelProto) *Model { return m.withChanges(proto, nil) }

func (m Model) withChanges(outline *onnxpb.ModelProto, changes onnxfile.Changes) *Model {
	m.outline, m.changes = outline, changes
	m.proto = sync.OnceValue(func() *onnxpb.ModelProto { return changes.Apply(outline) })
	m.working = sync.OnceValue(func() *onnxpb.ModelProto { return rewrite.SeparateStatistics(rewrite.ExposeCoefficients(m.proto())) })
	m.running = sync.OnceValue(func() *onnxpb.ModelProto { return rewrite.WithoutCache(m.working()) })
	m.slots = sync.OnceValue(func() map[string]onnxfile.Slot { return onnxfile.SlotsByName(m.working()) })
	m.survey = sync.OnceValues(func() (*weights.Survey, error) { return weights.Take(m.working(), operators()) })
	m.hash = sync.OnceValue(func() string { return onnxfile.Hash(m.proto()) })
	m.treatments = sync.OnceValue(m.findTreatments)
	return &m
}

// Inputs lists what a caller must supply. An input that has an initializer is a weight instead.
// A language model's cache of earlier tokens is fed empty, and is left out here and in [Model.Outputs].
func (m *Model) Inputs() []tensor.Spec { return onnxfile.Inputs(m.running().GetGraph()) }

// Outputs lists the model's outputs as it declares them. A ZipMap counts as its tensor of scores.
func (m *Model) Outputs() []tensor.Spec { return onnxfile.Outputs(m.running().GetGraph()) }

// IsClassical reports whether the model keeps coefficients in the attributes of a LinearClassifier or
// LinearRegressor, as scikit-learn's exports do. They train as the weights "linear.weight" and "linear.bias".
func (m *Model) IsClassical() bool { return rewrite.ExposeCoefficients(m.outline) != m.outline }

// HasBatchNorm reports whether the model has a BatchNormalization, which an exporter may have folded away.
func (m *Model) HasBatchNorm() bool { return len(rewrite.NormStatistics(m.outline)) > 0 }

// Metadata returns a copy of the model's metadata.
func (m *Model) Metadata() map[string]string { return onnxfile.Entries(m.outline.GetMetadataProps()) }

// WithMetadata returns the model with one entry of its metadata set.
func (m *Model) WithMetadata(key, value string) *Model {
	proto := onnxfile.Clone(m.outline)
	at := slices.IndexFunc(proto.MetadataProps, func(entry *onnxpb.StringStringEntryProto) bool { return entry.GetKey() == key })
	if at < 0 {
		proto.MetadataProps = append(proto.MetadataProps, onnxfile.Entry(key, value))
	} else {
		proto.MetadataProps[at] = onnxfile.Entry(key, value)
	}
	return m.withChanges(proto, m.changes)
}

// Hash identifies the graph and its weights, as 64 hexadecimal digits. Metadata does not count.
func (m *Model) Hash() string { return m.hash() }

// Bytes returns the model as one ONNX file. It fails above 2 GB.
func (m *Model) Bytes() ([]byte, error) {
	data, err := onnxfile.Marshal(m.proto())
	if err != nil {
		return nil, fmt.Errorf("graph: %w", err)
	}
	return data, nil
}

// Save writes the model, and replaces a file at path only once the new one is on disk. A model
// over 2 GB keeps its weights in a second file beside it.
func (m *Model) Save(path string) error {
	if path == "" {
		return errors.New("graph: saving a model needs a path")
	}
	if err := onnxfile.Save(m.outline, m.changes, path, onnxfile.MaxFileBytes); err != nil {
		return fmt.Errorf("graph: saving the model: %w", err)
	}
	return nil
}
