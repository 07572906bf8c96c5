package safetensors

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/atomicfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// maxPipeBytes bounds a file that cannot be read in place.
const maxPipeBytes int64 = 2 << 30

// Reader reads tensors, or some of their rows, on demand. It is safe for concurrent use.
type Reader struct {
	header header
	source io.ReaderAt
	file   *os.File // nil unless Open made the reader
}

// Open reads and checks a file's header. A pipe is read into memory.
func Open(path string) (*Reader, error) {
	file, err := atomicfile.Open(path)
	if err != nil {
		return nil, err
	}
	r, err := readerOf(file)
	if err != nil {
		file.Close()
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	r.file = file
	return r, nil
}

func readerOf(file *os.File) (*Reader, error) {
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.Mode().IsRegular():
		return NewReader(file, info.Size())
	case info.Mode()&os.ModeNamedPipe == 0:
		return nil, invalid("it is a folder or a device")
	}
	data, err := io.ReadAll(io.LimitReader(file, maxPipeBytes+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > maxPipeBytes {
		return nil, invalid("a pipe may carry at most %d GiB", maxPipeBytes>>30)
	}
	return NewReader(bytes.NewReader(data), int64(len(data)))
}

// NewReader reads and checks the header of size bytes of content.
func NewReader(source io.ReaderAt, size int64) (*Reader, error) {
	h, err := readHeader(source, size)
	if err != nil {
		return nil, err
	}
	return &Reader{header: h, source: source}, nil
}

// Specs describes the tensors, sorted by name.
func (r *Reader) Specs() []tensor.Spec {
	specs := make([]tensor.Spec, 0, len(r.header.entries))
	for _, name := range slices.Sorted(maps.Keys(r.header.entries)) {
		e := r.header.entries[name]
		specs = append(specs, tensor.Spec{Name: name, DType: e.dtype, Shape: slices.Clone(e.shape)})
	}
	return specs
}

// Tensor reads a whole tensor.
func (r *Reader) Tensor(name string) (*tensor.Tensor, error) {
	e, found := r.header.entries[name]
	if !found {
		return nil, r.named(fmt.Errorf("there is no tensor %q", name))
	}
	t, err := tensor.Zeros(e.dtype, e.shape...)
	if err != nil {
		return nil, r.named(err)
	}
	return t, r.read(e, 0, t.Bytes())
}

// ReadRows fills dst with whole rows of a tensor, from index start of its axis 0.
func (r *Reader) ReadRows(name string, start int, dst []byte) error {
	e, found := r.header.entries[name]
	if !found || len(e.shape) == 0 {
		return r.named(fmt.Errorf("there is no tensor %q with rows", name))
	}
	stride := (e.end - e.begin) / int64(max(e.shape[0], 1))
	size := int64(len(dst))
	if start < 0 || start > e.shape[0] || size%max(stride, 1) != 0 || size > int64(e.shape[0]-start)*stride {
		return r.named(fmt.Errorf("tensor %q, %v%v, has no %d bytes of whole rows at row %d", name, e.dtype, e.shape, size, start))
	}
	return r.read(e, int64(start)*stride, dst)
}

// Close closes the file, if Open opened one.
func (r *Reader) Close() error {
	if r.file == nil {
		return nil
	}
	return r.file.Close()
}

func (r *Reader) read(e entry, offset int64, dst []byte) error {
	if n, err := r.source.ReadAt(dst, r.header.dataStart+e.begin+offset); n < len(dst) {
		return r.named(fmt.Errorf("reading tensor %q: %w", e.name, err))
	}
	if e.dtype == tensor.Bool && len(dst) > 0 && slices.Max(dst) > 1 {
		return r.named(invalid("tensor %q holds a bool that is neither 0 nor 1", e.name))
	}
	return nil
}

func (r *Reader) readAll() (File, error) {
	file := File{Tensors: make(map[string]*tensor.Tensor, len(r.header.entries)), Metadata: map[string]string{}}
	maps.Copy(file.Metadata, r.header.metadata)
	for _, e := range r.header.inFileOrder() {
		var err error
		if file.Tensors[e.name], err = r.Tensor(e.name); err != nil {
			return File{}, err
		}
	}
	return file, nil
}

func (r *Reader) named(err error) error {
	if r.file == nil {
		return err
	}
	return fmt.Errorf("%s: %w", r.file.Name(), err)
}
