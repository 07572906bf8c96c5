package data

import (
	"maps"
	"math"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// WithPlaces prepares a model's outputs for decoding, given the batch that they came from. Where a text
// model has an output for each token, the batch's [Target] marks the tokens that make up the answers.
func WithPlaces(outputs, inputs Batch) Batch {
	if places := inputs[Target]; places != nil && len(places.Shape()) == 2 && outputs != nil && outputs[Target] == nil {
		outputs = maps.Clone(outputs)
		outputs[Target] = places
	}
	return outputs
}

// decodeText answers for a model that has an output for each token, or an embedding for each row.
func (t Task) decodeText(schema *Schema, scores, places *tensor.Tensor) ([]Answer, error) {
	shape := scores.Shape()
	if len(shape) == 3 && (places == nil || places.Len() != shape[0]*shape[1]) {
		return nil, fault.File("", "the output %q has a row for each token: pass the outputs through data.WithPlaces, with the batch that they came from", t.Output.Name)
	}
	if len(shape) != 3 && (len(shape) != 2 || t.form() != pairs) {
		return nil, fault.File("", "the output %q is %v, and not [batch, tokens, values]", t.Output.Name, scores)
	}
	answers, width := make([]Answer, shape[0]), shape[len(shape)-1]
	length := scores.Len() / max(width*len(answers), 1)
	for row := range answers {
		var chosen []float64
		for at := row * length; at < (row+1)*length; at++ {
			for i := 0; i < width && (len(shape) == 2 || int64(places.At(at)) != t.ignoredLabel()); i++ {
				chosen = append(chosen, scores.At(at*width+i))
			}
		}
		if t.form() == pairs {
			answers[row].add(values(embedding(chosen, width)), "", nil)
			continue
		}
		count := len(chosen) / width
		layout := metric.LayoutOf([]int{count, width}, 1)
		answers[row] = joinParts(choose(schema, t.classProbabilities(tensor.MustNew(chosen, count, width), layout), width))
	}
	return answers, nil
}

// embedding is the mean of some vectors, scaled to a length of 1 so that a dot product is the cosine.
func embedding(vectors []float64, width int) *tensor.Tensor {
	sums, squares := make([]float64, width), 0.0
	for i, value := range vectors {
		sums[i%width] += value
	}
	for _, sum := range sums {
		squares += sum * sum
	}
	unit := make([]float32, width)
	for i := 0; i < width && squares != 0; i++ {
		unit[i] = float32(sums[i] / math.Sqrt(squares))
	}
	return tensor.Vector(unit...)
}

// joinParts makes one part of a row's tags, as sure as its least sure one, so that every row has the same columns.
func joinParts(words []Part) Answer {
	joined, labels := Part{Probability: 1}, make([]string, len(words))
	for i, word := range words {
		labels[i], joined.Probability = word.Label, min(joined.Probability, word.Probability)
	}
	joined.Label = strings.Join(labels, " ")
	joined.Probabilities, joined.Classes = []float64{}, []string{}
	return Answer{Part: joined, Parts: []Part{joined}, Words: words}
}
