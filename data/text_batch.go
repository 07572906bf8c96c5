package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"

	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// form is what a task makes of a row's text.
type form int

const (
	whole   form = iota // one answer for a text or a pair
	tags                // an answer for each word
	scripts             // a language model learns to write it
	pairs               // two texts become neighbouring rows
)

func (t Task) form() form {
	switch {
	case t.Loss.Kind == graph.LossNextToken:
		return scripts
	case t.Loss.Kind == graph.LossContrastive:
		return pairs
	case t.scoresTokens():
		return tags
	}
	return whole
}

func (t Task) ignoredLabel() int64 { return *cmp.Or(t.Loss.IgnoreLabel, new(int64(ignoredToken))) }

// sequences finishes the batches of a model that takes tokens. It leaves those of any other alone.
type sequences struct {
	tokenInputs
	form    form
	ignored int64
	// table is the number of tokens that the model knows, or 0 if that is unknown.
	table int

	// text is nil where the data holds ids already. Only then may the target be missing, as ownTarget says.
	text      *Text
	ownTarget bool
	encoder   tokens.Encoder
	// limit is the most tokens in a row. Width is that of every batch, or 0 for that of its longest row.
	limit, width int
}

func newSequences(t Task) *sequences {
	s := &sequences{tokenInputs: t.tokenInputs(), form: t.form(), ignored: t.ignoredLabel()}
	s.table = t.preprocessing[s.ids.Name].Lookup
	return s
}

func (s *sequences) tagsWords() bool { return s.text != nil && s.form == tags }

// isBag reports whether a text is the sum of its hashed words.
func (s *sequences) isBag() bool { return s.ids.DType.IsFloat() }

// readText prepares the encoder. It gives a new text its limit.
func (s *sequences) readText(t Task, text *Text, o Options) (err error) {
	if s.text = text; text.Input != s.ids.Name {
		ids, ok := t.input(text.Input)
		if !ok || len(ids.Shape) != 2 {
			return fmt.Errorf("the model has no input %q for its text", text.Input)
		}
		s.tokenInputs = tokenInputs{ids: ids}
	}
	switch count := len(text.Columns); {
	case count < 1 || count > 2 || s.form == tags && count != 1 || s.form == pairs && count != 2:
		return fmt.Errorf("data.Options.Text names %d columns: tags take one, the contrastive loss two, and the rest one or two", count)
	case text.Tokenizer != Hashing:
		if s.encoder, err = text.unpack(); err != nil {
			return fmt.Errorf("the tokenizer cannot be used: %w", err)
		}
	case s.isBag() && s.ids.Shape[1] > 1:
		s.encoder = tokens.Linked.Hashing(s.ids.Shape[1], true)
	case s.table > 1:
		s.encoder = tokens.Linked.Hashing(s.table, false)
	default:
		return errors.New("hashing needs the size of the model's table of embeddings, and its input does not lead straight to one")
	}
	fixed := max(s.ids.Shape[1], 0)
	s.limit = min(max(cmp.Or(o.MaxTokens, text.MaxTokens, fixed, s.encoder.Limit(), DefaultMaxTokens), 1), mostTokens)
	switch {
	case s.isBag():
	case fixed > 0 && s.limit > fixed:
		return fmt.Errorf("data.Options.MaxTokens is %d, and the model takes %v", s.limit, s.ids)
	case fixed > 0 || o.PadToLimit || s.mask.Name == "" && s.form != scripts:
		s.width = cmp.Or(fixed, s.limit)
	}
	if text.MaxTokens == 0 {
		text.MaxTokens = s.limit
	}
	return nil
}

// purpose is what a batch is finished for.
type purpose int

const (
	forLoss purpose = iota
	// forAnswers gives a model with an output for each token a target that marks which of them to read.
	forAnswers
	// forShow leaves a lone row unpadded.
	forShow
)

func purposeOf(labelled bool) purpose {
	if labelled {
		return forLoss
	}
	return forAnswers
}

// finish turns a batch of stored rows into what the model takes.
func (s *sequences) finish(stored Batch, use purpose) (Batch, error) {
	if s == nil || s.text == nil || stored == nil {
		return s.shiftLabels(stored)
	}
	packed, _ := tensor.Data[string](stored[s.ids.Name]) // packedField gave it this type
	rows, batch := tokens.Unpack(packed), maps.Clone(stored)
	if s.isBag() {
		var err error
		batch[s.ids.Name], err = bagOfWords(rows, s.ids.Shape[1]).Convert(s.ids.DType)
		return batch, err
	}
	g := grid{rows: rows, width: 1}
	for _, row := range rows {
		g.width = max(g.width, len(row))
	}
	if use != forShow {
		g.width = max(g.width, s.width)
	}
	var errs []error
	put := func(spec tensor.Spec, padding int, value func(row []tokens.Token, at int) int) {
		if spec.Name != "" {
			filled, err := g.fill(padding, func(row, at int) int { return value(rows[row], at) }).Convert(spec.DType)
			batch[spec.Name], errs = filled, append(errs, err)
		}
	}
	put(s.ids, s.encoder.PadID(), func(row []tokens.Token, at int) int { return row[at].ID })
	put(s.mask, 0, func([]tokens.Token, int) int { return 1 })
	put(s.types, 0, func(row []tokens.Token, at int) int { return row[at].Type })
	put(s.positions, 0, func(_ []tokens.Token, at int) int { return at })
	switch {
	case s.form != whole && use == forAnswers:
		put(tensor.Spec{Name: Target, DType: tensor.Int64}, int(s.ignored), s.place)
	case s.form == scripts && use == forLoss:
		batch[Target] = g.nextTokens(int(s.ignored))
	case s.form == pairs && use == forLoss:
		partners := make([]int64, len(rows))
		for row := range partners {
			partners[row] = int64(row ^ 1)
		}
		batch[Target] = tensor.Vector(partners...)
	case s.form == tags && stored[Target] != nil:
		packed, _ = tensor.Data[string](stored[Target])
		batch[Target] = g.tags(tokens.Unpack(packed), int(s.ignored))
	}
	return batch, errors.Join(errs...)
}

// place ignores all but a word's first token, and a language model's last. An embedding reads them all.
func (s *sequences) place(row []tokens.Token, at int) int {
	if s.form == tags && !row[at].Marked || s.form == scripts && at < len(row)-1 {
		return int(s.ignored)
	}
	return 0
}

// grid is rows of tokens, padded on the right to one width.
type grid struct {
	rows  [][]tokens.Token
	width int
}

// fill asks for the value of each token, in order.
func (g grid) fill(padding int, value func(row, at int) int) *tensor.Tensor {
	values := make([]int64, 0, len(g.rows)*g.width)
	for row := range g.rows {
		for at := range g.width {
			if values = append(values, int64(padding)); at < len(g.rows[row]) {
				values[len(values)-1] = int64(value(row, at))
			}
		}
	}
	return tensor.MustNew(values, len(g.rows), g.width)
}

func (g grid) nextTokens(ignored int) *tensor.Tensor {
	return g.fill(ignored, func(row, at int) int {
		if rest := g.rows[row][at+1:]; len(rest) > 0 && rest[0].Marked {
			return rest[0].ID
		}
		return ignored
	})
}

// tags uses up the classes of each row, one at the first token of each word.
func (g grid) tags(classes [][]tokens.Token, ignored int) *tensor.Tensor {
	return g.fill(ignored, func(row, at int) int {
		if !g.rows[row][at].Marked || len(classes[row]) == 0 {
			return ignored
		}
		class := classes[row][0]
		if classes[row] = classes[row][1:]; !class.Marked {
			return ignored
		}
		return class.ID
	})
}

// bagOfWords sums each row's signed words, and scales the sums to a length of 1.
func bagOfWords(rows [][]tokens.Token, width int) *tensor.Tensor {
	values := make([]float32, len(rows)*width)
	for i, row := range rows {
		sums, squares := values[i*width:][:width], 0.0
		for _, word := range row {
			sums[word.ID] += float32(1 - 2*word.Type)
		}
		for _, sum := range sums {
			squares += float64(sum) * float64(sum)
		}
		for bucket := 0; bucket < width && squares > 0; bucket++ {
			sums[bucket] /= float32(math.Sqrt(squares))
		}
	}
	return tensor.MustNew(values, len(rows), width)
}

// withoutBatchAxis changes a batch of one row. A pair's two rows stay as they are.
func withoutBatchAxis(row Batch) (_ Batch, err error) {
	for name, value := range row {
		if shape := value.Shape(); shape[0] == 1 && err == nil {
			row[name], err = value.Reshape(shape[1:]...)
		}
	}
	return row, err
}
