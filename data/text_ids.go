package data

import (
	"cmp"
	"maps"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// takesIDs reports whether a language model's data holds token ids, in place of text.
func (s *sequences) takesIDs() bool {
	return s != nil && s.form == scripts && s.text == nil && s.ids.Name != ""
}

// findLabels settles whether such data has labels. If not, the ids are their own.
func (l *loader) findLabels() {
	s, o := l.sequences, &l.options
	if !s.takesIDs() || o.Unlabelled {
		return
	}
	if s.mask.Name != "" { // the shorter lists are padded
		l.schema.Missing = cmp.Or(l.schema.Missing, MissingFill)
	}
	var names []string
	for _, a := range l.content.Arrays {
		names = append(names, a.Name)
		if a.Target {
			return
		}
	}
	for i := 0; l.content.Table != nil && i < len(l.content.Table.Columns); i++ {
		if key, _, ok := splitElement(l.content.Table.Columns[i]); ok && l.content.Table.Named {
			names = append(names, key)
		}
	}
	switch labels := slices.IndexFunc(names, IsTargetName); {
	case len(o.Target) > 0 && o.Target[0] != s.ids.Name, !l.fitting && len(l.schema.Targets) > 0:
	case labels >= 0 && len(o.Target) == 0 && l.fitting:
		o.Target = names[labels : labels+1]
	default:
		s.ownTarget, l.task.Kind, o.Target = true, graph.TargetNone, nil
	}
}

// shiftLabels makes each label the token that follows its position. Hugging Face writes labels equal to
// the inputs, and a row of those is shifted. Any other row has been shifted already.
func (s *sequences) shiftLabels(stored Batch) (Batch, error) {
	if !s.takesIDs() || stored[Target] == nil && !s.ownTarget || stored == nil {
		return stored, nil
	}
	ids, mask, labels := stored[s.ids.Name], stored[s.mask.Name], cmp.Or(stored[Target], stored[s.ids.Name])
	if labels.Len() != ids.Len() || labels.DType().IsFloat() {
		return stored, nil // the trainer says what is wrong with such a target
	}
	width, shifted := ids.Shape()[1], make([]int64, ids.Len())
	isPadding := func(i int) bool { return mask != nil && mask.Len() == ids.Len() && mask.At(i) == 0 }
	for start := 0; start < len(shifted); start += width {
		step := 0
		if s.copies(ids, labels, start, start+width) {
			step = 1
		}
		for i := start; i < start+width; i++ {
			if shifted[i] = s.ignored; i+step < start+width && !isPadding(i) && !isPadding(i+step) {
				shifted[i] = int64(labels.At(i + step))
			}
		}
	}
	batch := maps.Clone(stored)
	batch[Target] = tensor.MustNew(shifted, ids.Shape()...)
	return batch, nil
}

// copies reports whether each label in a range is its own position's id, or ignored.
func (s *sequences) copies(ids, labels *tensor.Tensor, start, end int) bool {
	for i := start; i < end; i++ {
		if label := labels.At(i); label != ids.At(i) && int64(label) != s.ignored {
			return false
		}
	}
	return true
}

// refuseCopying stops a language model from learning to repeat its input under plain cross-entropy.
func (l *loader) refuseCopying() error {
	const sampleRows = 64
	s := l.sequences
	if s.form != tags || s.text != nil || !l.fitting || l.budget.Discard || l.options.Unlabelled || s.ids.Name != "input_ids" {
		return nil
	}
	sample, err := l.set.Example(sampleRows)
	ids, labels := sample[s.ids.Name], sample[Target]
	if err != nil || labels == nil || labels.Len() != ids.Len() || !s.copies(ids, labels, 0, ids.Len()) {
		return err
	}
	return l.faultf("the labels equal the inputs, so the model would only learn to copy them; for a language model, set graph.Loss.Kind to %s", graph.LossNextToken)
}
