package train

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// pile is a growing list of a tensor's rows: bytes for numbers, or else strings.
type pile struct {
	// stride is the bytes, or the strings, in a row.
	stride int
	data   []byte
	text   []string
}

// pileOf shares a tensor's memory.
func pileOf(t *tensor.Tensor) pile {
	p := pile{stride: tensor.Elements(t.Shape()[1:]) * cmp.Or(t.DType().Size(), 1)}
	if t.DType() == tensor.String {
		p.text, _ = tensor.Data[string](t)
	} else {
		p.data = t.Bytes()
	}
	return p
}

// rows returns a view of some rows.
func (p pile) rows(start, count int) pile {
	if p.text != nil {
		return pile{stride: p.stride, text: p.text[start*p.stride:][:count*p.stride]}
	}
	return pile{stride: p.stride, data: p.data[start*p.stride:][:count*p.stride]}
}

func (p *pile) add(rows pile) {
	p.stride, p.data, p.text = rows.stride, append(p.data, rows.data...), append(p.text, rows.text...)
}

func (p pile) set(start int, rows pile) {
	copy(p.data[min(start*p.stride, len(p.data)):], rows.data)
	copy(p.text[min(start*p.stride, len(p.text)):], rows.text)
}

func (p *pile) empty() { p.data, p.text = p.data[:0], p.text[:0] }

// tensor returns the pile's own memory as that many rows, each like those of model.
func (p pile) tensor(model *tensor.Tensor, rows int) *tensor.Tensor {
	if model.DType() == tensor.String {
		return tensor.MustNew(p.text, slices.Concat([]int{rows}, model.Shape()[1:])...)
	}
	return resized(model, p.data, 0, rows)
}
