package checkpoint

import (
	"bytes"
	"cmp"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// packedPrefix starts the name of a vector that is stored compressed, and the metadata key that describes it.
const packedPrefix = "onnxtrain.packed/"

// packing describes a packed vector.
//
// Its bytes are taken as 32-bit words. Each word, less that of its guess, is rotated left by one bit, which
// gives a float's exponent a byte of its own. The lowest bytes of all words then make one DEFLATE stream,
// and three more follow for the others.
type packing struct {
	Type   tensor.DType `json:"type"`
	Length int          `json:"length"`
	// Guess names float32 tensors. The first, less each of the others in turn, is close to the vector.
	Guess []string `json:"guess,omitempty"`
}

// Pack compresses, without loss, the large vectors whose names start with a prefix. [Read] undoes it.
//
// Guesses may name other tensors for a vector: a sum, and all its other terms. Those have no guess themselves.
func Pack(file File, prefix string, guesses map[string][]string) error {
	const leastBytes = 1 << 16
	plain := maps.Clone(file.Tensors)
	for name, vector := range plain {
		if !strings.HasPrefix(name, prefix) || len(vector.Shape()) != 1 || vector.DType().Size() < 4 || len(vector.Bytes()) < leastBytes {
			continue
		}
		p := packing{vector.DType(), vector.Len(), guesses[name]}
		if slices.ContainsFunc(p.Guess, func(term string) bool { return guesses[term] != nil }) {
			return fmt.Errorf("packing %q: its guess needs a vector that is guessed too", name)
		}
		guess, err := p.guess(plain)
		if err != nil {
			return fmt.Errorf("packing %q: %w", name, err)
		}
		text, _ := json.Marshal(p) // Numbers and strings always encode.
		delete(file.Tensors, name)
		file.Tensors[packedPrefix+name], file.Metadata[packedPrefix+name] = tensor.Vector(deflate(vector.Bytes(), guess)...), string(text)
	}
	return nil
}

// guess returns nil if there is none.
func (p packing) guess(tensors map[string]*tensor.Tensor) (guess []float32, err error) {
	for i, name := range p.Guess {
		term := tensors[name]
		if term == nil || term.DType() != tensor.Float32 || p.Type != tensor.Float32 || term.Len() != p.Length {
			return nil, fmt.Errorf("its guess needs %d float32 values in %q", p.Length, name)
		}
		if i == 0 {
			guess = slices.Clone(term.Float32s())
			continue
		}
		for at, value := range term.Float32s() {
			guess[at] -= value
		}
	}
	return guess, nil
}

// offset keeps a small miss to either side within a word's lowest byte.
const offset = 64

func deflate(data []byte, guess []float32) []byte {
	var packed []byte
	plane := make([]byte, len(data)/4)
	for shift := 0; shift < 32; shift += 8 {
		for at := range plane {
			word := binary.LittleEndian.Uint32(data[4*at:])
			if guess != nil {
				word -= math.Float32bits(guess[at]) - offset
			}
			plane[at] = byte(bits.RotateLeft32(word, 1) >> shift)
		}
		// Huffman codes alone suit noise, but take a bit for each byte of a run.
		best := compress(plane, flate.HuffmanOnly)
		if len(best) < len(plane)/3 {
			best = slices.MinFunc([][]byte{best, compress(plane, flate.BestSpeed)}, func(a, b []byte) int { return len(a) - len(b) })
		}
		packed = append(packed, best...)
	}
	return packed
}

func compress(plane []byte, level int) []byte {
	var out bytes.Buffer
	w, _ := flate.NewWriter(&out, level) // The level is valid, and a buffer takes every write.
	_, _ = w.Write(plane)
	_ = w.Close()
	return out.Bytes()
}

func inflate(packed []byte, words int, guess []float32) ([]byte, error) {
	var planes [4][]byte
	in := bytes.NewReader(packed)
	for i := range planes {
		// Memory grows only with what the stream really holds.
		plane, err := io.ReadAll(io.LimitReader(flate.NewReader(in), int64(words)+1))
		if planes[i] = plane; err != nil || len(plane) != words {
			return nil, cmp.Or(err, errors.New("it has another length than it says"))
		}
	}
	data := make([]byte, 0, 4*words)
	for at := range words {
		word := bits.RotateLeft32(binary.LittleEndian.Uint32([]byte{planes[0][at], planes[1][at], planes[2][at], planes[3][at]}), -1)
		if guess != nil {
			word += math.Float32bits(guess[at]) - offset
		}
		data = binary.LittleEndian.AppendUint32(data, word)
	}
	return data, nil
}

// unpackVectors undoes [Pack]. The vectors with a guess come last, since it needs the others.
func unpackVectors(file File) error {
	for _, guessed := range []bool{false, true} {
		for key, text := range file.Metadata {
			name, isPacked := strings.CutPrefix(key, packedPrefix)
			if !isPacked {
				continue
			}
			var p packing
			err := json.Unmarshal([]byte(text), &p)
			if err == nil && len(p.Guess) > 0 != guessed {
				continue
			} else if err == nil {
				file.Tensors[name], err = p.unpack(file.Tensors[key], file.Tensors)
			}
			if err != nil {
				return fmt.Errorf("%w: the packed vector %q is unreadable: %w", ErrDamaged, name, err)
			}
			delete(file.Tensors, key)
			delete(file.Metadata, key)
		}
	}
	return nil
}

func (p packing) unpack(stored *tensor.Tensor, others map[string]*tensor.Tensor) (*tensor.Tensor, error) {
	packed, err := tensor.Data[byte](stored)
	if err != nil {
		return nil, err
	}
	guess, err := p.guess(others)
	if err != nil {
		return nil, err
	}
	data, err := inflate(packed, p.Length*(p.Type.Size()/4), guess)
	if err != nil {
		return nil, err
	}
	return tensor.FromBytes(p.Type, data, p.Length)
}
