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
	words := len(data) / 4
	planes := make([]byte, len(data))
	for at := range words {
		word := binary.LittleEndian.Uint32(data[4*at:])
		if guess != nil {
			word -= math.Float32bits(guess[at]) - offset
		}
		word = bits.RotateLeft32(word, 1)
		planes[at], planes[words+at], planes[2*words+at], planes[3*words+at] = byte(word), byte(word>>8), byte(word>>16), byte(word>>24)
	}
	var packed bytes.Buffer
	for plane := range slices.Chunk(planes, words) {
		w, _ := flate.NewWriter(&packed, levelFor(plane)) // The level is valid, and a buffer takes every write.
		_, _ = w.Write(plane)
		_ = w.Close()
	}
	return packed.Bytes()
}

// levelFor looks for repeats only where a sample is mostly runs. Huffman codes alone suit noise better.
func levelFor(plane []byte) int {
	const stride = 61
	changes := 0
	for at := 2; at < len(plane); at += stride {
		if plane[at] != plane[at-2] { // a float64 is two words
			changes++
		}
	}
	if changes < len(plane)/stride/16 {
		return flate.BestSpeed
	}
	return flate.HuffmanOnly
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
