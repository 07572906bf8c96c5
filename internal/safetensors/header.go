package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	lengthBytes = 8
	metadataKey = "__metadata__"
	// maxEntryBytes is far above any real entry, and bounds what decoding one may allocate.
	maxEntryBytes = 4096
)

type header struct {
	entries   map[string]entry
	metadata  map[string]string
	dataStart int64
}

// entry is one tensor. Its offsets count from the start of the data.
type entry struct {
	name       string
	dtype      tensor.DType
	shape      []int
	begin, end int64
}

func readHeader(r io.ReaderAt, size int64) (header, error) {
	if size < lengthBytes {
		return header{}, invalid("it has only %d bytes", size)
	}
	var start [lengthBytes]byte
	if _, err := r.ReadAt(start[:], 0); err != nil {
		return header{}, err
	}
	length := binary.LittleEndian.Uint64(start[:])
	if length > uint64(min(size-lengthBytes, MaxHeaderBytes)) {
		return header{}, explainLength(start[:], size)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(r, lengthBytes, int64(length)), text); err != nil {
		return header{}, err
	}
	h := header{entries: map[string]entry{}, dataStart: lengthBytes + int64(length)}
	if err := h.decode(text); err != nil {
		return header{}, invalid("%v", err)
	}
	return h, h.checkLayout(size - h.dataStart)
}

// explainLength recognises what people most often give in place of a safetensors file.
func explainLength(start []byte, size int64) error {
	length := binary.LittleEndian.Uint64(start)
	switch {
	case bytes.HasPrefix(start, []byte("PK\x03\x04")):
		return invalid("it is a zip archive, as torch.save and numpy.savez write")
	case bytes.HasPrefix(start, []byte("version ")):
		return invalid("it is a Git LFS pointer; fetch the real file with `git lfs pull`")
	case bytes.HasPrefix(start, []byte("\x1f\x8b\x08")):
		return invalid("it is compressed with gzip")
	case length <= uint64(size):
		return invalid("its header has %d bytes, and the limit is %d", length, MaxHeaderBytes)
	}
	return invalid("it is cut short or in another format: its header would have %d bytes, and the file has %d", length, size)
}

// decode goes key by key, because json.Unmarshal would let a repeated name hide a tensor.
func (h *header) decode(text []byte) error {
	if !utf8.Valid(text) || !json.Valid(text) {
		return errors.New("its header is not JSON")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if token, _ := decoder.Token(); token != json.Delim('{') {
		return errors.New("its header is not a JSON object")
	}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		var value json.RawMessage
		if err := decoder.Decode(&value); err != nil {
			return err
		}
		if err := h.add(key.(string), value); err != nil {
			return err
		}
	}
	return nil
}

func (h *header) add(name string, value json.RawMessage) error {
	_, repeated := h.entries[name]
	switch {
	case repeated || name == metadataKey && h.metadata != nil:
		return fmt.Errorf("it has %.100q twice", name)
	case name == metadataKey:
		if json.Unmarshal(value, &h.metadata) != nil {
			return errors.New("its metadata is not a map of strings")
		}
		return nil
	case len(h.entries) == MaxTensors:
		return fmt.Errorf("it has more than the limit of %d tensors", MaxTensors)
	}
	e, err := decodeEntry(value)
	if err != nil {
		return fmt.Errorf("tensor %.100q: %w", name, err)
	}
	e.name = name
	h.entries[name] = e
	return nil
}

func decodeEntry(value json.RawMessage) (e entry, err error) {
	// A map, because a struct's fields would match in any letter case.
	var fields map[string]json.RawMessage
	var dtype string
	var offsets []int64
	if len(value) > maxEntryBytes || json.Unmarshal(value, &fields) != nil ||
		json.Unmarshal(fields["dtype"], &dtype) != nil ||
		json.Unmarshal(fields["shape"], &e.shape) != nil || e.shape == nil ||
		json.Unmarshal(fields["data_offsets"], &offsets) != nil || len(offsets) != 2 {
		return e, errors.New("want a dtype, a shape and two data_offsets")
	}
	var known bool
	if e.dtype, known = dtypeNamed(dtype); !known {
		return e, fmt.Errorf("the type %.20q is not supported", dtype)
	}
	size, err := byteSize(e.dtype, e.shape)
	if err != nil {
		return e, err
	}
	e.begin, e.end = offsets[0], offsets[1]
	if e.begin < 0 || e.end < e.begin || e.end-e.begin != size {
		return e, fmt.Errorf("%v%v takes %d bytes, but its offsets are %v", e.dtype, e.shape, size, offsets)
	}
	return e, nil
}

func byteSize(dtype tensor.DType, shape []int) (int64, error) {
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("it has %d dimensions, and the limit is %d", len(shape), MaxRank)
	}
	// An empty tensor's other dimensions are bounded too, since callers multiply them.
	const maxBytes = min(1<<40, math.MaxInt)
	size := int64(dtype.Size())
	for _, dim := range shape {
		if dim < 0 || int64(dim) > maxBytes/size {
			return 0, fmt.Errorf("the shape %v is negative or larger than the limit of %d bytes", shape, int64(maxBytes))
		}
		size *= int64(max(dim, 1))
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return size, nil
}

// checkLayout demands that the tensors cover the data exactly, as the format does. So a small file
// cannot claim the same bytes many times.
func (h *header) checkLayout(dataSize int64) error {
	var end int64
	for _, e := range h.inFileOrder() {
		if e.begin != end {
			return invalid("tensor %.100q starts at byte %d of the data, but the one before ends at %d", e.name, e.begin, end)
		}
		end = e.end
	}
	switch {
	case end > dataSize:
		return invalid("it is cut short: it has %d of %d bytes of data", dataSize, end)
	case end < dataSize:
		return invalid("%d bytes follow the last tensor", dataSize-end)
	}
	return nil
}

func (h *header) inFileOrder() []entry {
	entries := make([]entry, 0, len(h.entries))
	for _, e := range h.entries {
		entries = append(entries, e)
	}
	slices.SortFunc(entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.begin, b.begin), cmp.Compare(a.end, b.end), cmp.Compare(a.name, b.name))
	})
	return entries
}
