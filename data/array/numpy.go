package array

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The header is parsed here because npyio allocates whatever length a file claims, and panics on damage.
const (
	npyMagic       = "\x93NUMPY"
	maxHeaderBytes = 1 << 16
)

var (
	descrPattern = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([a-zA-Z])(\d{0,6})`)
	orderPattern = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapePattern = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)

	numpyTypes = map[string]tensor.DType{
		"f2": tensor.Float16, "f4": tensor.Float32, "f8": tensor.Float64, "b1": tensor.Bool,
		"i1": tensor.Int8, "i2": tensor.Int16, "i4": tensor.Int32, "i8": tensor.Int64,
		"u1": tensor.Uint8, "u2": tensor.Uint16, "u4": tensor.Uint32, "u8": tensor.Uint64,
	}

	errNotNumPy = errors.New("this is not a NumPy array, or its header is damaged")
)

// npy is an array that is being read, and the bytes that its values take.
type npy struct {
	data.Array
	size int64
}

type npyHeader struct {
	length int64
	// kind is NumPy's letter for the type. An item is made of units, which have the byte order.
	kind               string
	itemSize, unitSize int
	bigEndian, fortran bool
}

func readNPY(name string, file *io.SectionReader) ([]*data.Array, error) {
	a := &npy{Array: data.Array{Name: name, Loose: true}}
	open := func() (io.Reader, error) { return io.NewSectionReader(file, 0, file.Size()), nil }
	return []*data.Array{&a.Array}, a.readNumPy(open, file.Size(), file)
}

func readNPZ(_ string, file *io.SectionReader) ([]*data.Array, error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, fmt.Errorf("this is not an .npz archive, or it is cut short: %w", err)
	}
	if len(archive.File) > maxArrays {
		return nil, fmt.Errorf("it holds more than the limit of %d arrays", maxArrays)
	}
	var arrays []*data.Array
	budget := int64(maxLoadedBytes)
	for _, entry := range archive.File {
		name, found := strings.CutSuffix(entry.Name, ".npy")
		if !found {
			continue
		}
		a := &npy{Array: data.Array{Name: name}}
		open := func() (io.Reader, error) { return entry.Open() }
		a.Err = a.readNumPy(open, int64(min(entry.UncompressedSize64, maxBytes)), nil)
		if a.Open == nil {
			if budget -= a.size; budget < 0 {
				return nil, errLoadedTooLarge
			}
		}
		arrays = append(arrays, &a.Array)
	}
	return arrays, nil
}

var errLoadedTooLarge = errors.New("text, big-endian and Fortran-ordered arrays are limited to 2 GiB; save it with numpy.ascontiguousarray")

// readNumPy reads the header of size bytes of .npy content. At is nil if that can only be read in order.
func (a *npy) readNumPy(open func() (io.Reader, error), size int64, at io.ReaderAt) error {
	r, err := open()
	if err != nil {
		return err
	}
	h, err := a.readHeader(r)
	if err != nil {
		return err
	}
	if a.size, err = byteSize(a.Shape, h.itemSize); err != nil {
		return err
	}
	switch {
	case a.size > size-h.length:
		return fmt.Errorf("it is cut short: the shape %v needs %d bytes, and there are %d", a.Shape, a.size, size-h.length)
	case a.DType == 0 || h.bigEndian || h.fortran:
		return a.load(r, h)
	case at != nil:
		a.At = io.NewSectionReader(at, h.length, a.size)
	}
	a.Open = func() (io.Reader, error) {
		r, err := open()
		if err == nil {
			_, err = io.CopyN(io.Discard, r, h.length)
		}
		return r, err
	}
	return nil
}

func (a *npy) readHeader(r io.Reader) (npyHeader, error) {
	start := make([]byte, len(npyMagic)+2)
	if _, err := io.ReadFull(r, start); err != nil || string(start[:len(npyMagic)]) != npyMagic {
		return npyHeader{}, errNotNumPy
	}
	var field [4]byte
	fieldSize := len(field)
	if start[len(npyMagic)] == 1 {
		fieldSize = 2
	}
	_, err := io.ReadFull(r, field[:fieldSize])
	length := binary.LittleEndian.Uint32(field[:])
	if err != nil || length > maxHeaderBytes {
		return npyHeader{}, errNotNumPy
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return npyHeader{}, errNotNumPy
	}
	h, err := a.parseHeader(string(text))
	h.length = int64(len(start) + fieldSize + len(text))
	return h, err
}

func (a *npy) parseHeader(text string) (npyHeader, error) {
	descr, order, shape := descrPattern.FindStringSubmatch(text), orderPattern.FindStringSubmatch(text), shapePattern.FindStringSubmatch(text)
	if order == nil || shape == nil {
		return npyHeader{}, errNotNumPy
	}
	if descr == nil {
		return npyHeader{}, errors.New("it is an array of records; save each field as an array of its own")
	}
	a.Shape = []int{}
	for _, word := range strings.FieldsFunc(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		dim, err := strconv.Atoi(word)
		if err != nil {
			return npyHeader{}, errNotNumPy
		}
		a.Shape = append(a.Shape, dim)
	}
	count, _ := strconv.Atoi(descr[3]) // an object has no size
	h := npyHeader{kind: descr[2], itemSize: count, unitSize: count, bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	switch a.DType = numpyTypes[descr[2]+descr[3]]; {
	case h.kind == "U" && count > 0:
		h.itemSize, h.unitSize = 4*count, 4
	case h.kind == "S" && count > 0:
		h.unitSize = 1
	case h.kind == "O":
		return h, errors.New("it holds pickled Python objects; convert it with astype(float) or astype(str) before saving")
	case a.DType == 0:
		return h, fmt.Errorf("its type %s%s is not a kind of real number or text", descr[2], descr[3])
	}
	return h, nil
}

// load reads an array whose bytes cannot be used as they lie.
func (a *npy) load(r io.Reader, h npyHeader) error {
	if a.size > maxLoadedBytes {
		return errLoadedTooLarge
	}
	values, err := io.ReadAll(io.LimitReader(r, a.size+1)) // grows only as far as there is content
	if err != nil || int64(len(values)) < a.size {
		return errors.Join(errors.New("it is damaged or cut short"), err)
	}
	values = values[:a.size]
	if h.bigEndian {
		for unit := range slices.Chunk(values, h.unitSize) {
			slices.Reverse(unit)
		}
	}
	if h.fortran {
		values = toRowMajor(values, a.Shape, h.itemSize)
	}
	if a.DType == 0 {
		a.DType, a.Text = tensor.String, decodeText(values, h)
	}
	a.At = bytes.NewReader(values)
	return nil
}

func toRowMajor(values []byte, shape []int, itemSize int) []byte {
	out := make([]byte, len(values))
	for i := range len(values) / itemSize {
		target, rest := 0, i
		for _, dim := range shape { // in Fortran order the first axis runs fastest
			target, rest = target*dim+rest%dim, rest/dim
		}
		copy(out[target*itemSize:], values[i*itemSize:][:itemSize])
	}
	return out
}

func decodeText(values []byte, h npyHeader) []string {
	texts := make([]string, 0, len(values)/h.itemSize)
	for item := range slices.Chunk(values, h.itemSize) {
		text := string(item)
		if h.kind == "U" {
			runes := make([]rune, len(item)/4)
			for i := range runes {
				runes[i] = rune(binary.LittleEndian.Uint32(item[4*i:]))
			}
			text = string(runes)
		}
		texts = append(texts, strings.ToValidUTF8(strings.TrimRight(text, "\x00"), "\ufffd"))
	}
	return texts
}
