package data

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/profile"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// textRows is the part of an [encoder] that reads text. A stored row holds its tokens as one string,
// which [sequences.finish] spreads over the model's inputs.
type textRows struct {
	// learning says that rows are encoded for a loss, and not only for answers.
	learning bool
	// words counts those of the latest row, under tags.
	words int
	// cut counts the rows over the limit, and longest the tokens of the longest before its cut.
	cut, longest int
	// idle counts the rows that leave a language model nothing to learn.
	idle int
}

// bindText lets a row that is only answered lack one of two texts, where the model reads them apart.
func (l *loader) bindText(b binding, schema *Schema, learning bool) error {
	s := l.sequences
	if s.form == pairs && learning && l.streamed {
		return l.faultf("the contrastive loss compares the pairs of a batch, so it is learned by epochs and not as a stream")
	}
	if s.form != pairs && s.form != scripts || learning {
		return nil
	}
	names := (&Schema{Inputs: schema.Inputs[:min(len(schema.Inputs), 1)]}).columnNames()
	if lacking := b.lacks(names); len(lacking) == 1 && len(names) == 2 {
		b[lacking[0]] = absent
	}
	return nil
}

func packedField(name string) *store.Field {
	return &store.Field{Name: name, DType: tensor.String, Prose: true}
}

func (e *encoder) encodeText(line Line) error {
	s, slots := e.sequences, e.slots[0]
	texts := make([]string, len(slots))
	for i := range slots {
		texts[i] = slots[i].text(line)
	}
	if s.form == pairs && !e.text.learning {
		texts = texts[max(slices.IndexFunc(texts, func(text string) bool { return text != "" }), 0):][:1]
	}
	if i := slices.Index(texts, ""); i == 0 || i > 0 && (e.text.learning || s.form != scripts) {
		if e.schema.Missing != MissingFill {
			return e.rowFault(line, slots[i].column, e.missing("", "skip, or to fill, which reads it as an empty text"))
		}
		e.filled++
	}
	encoded, err := e.tokenize(texts)
	if err != nil {
		return e.rowFault(line, slots[0].column, err)
	}
	lists, cut := make([][]tokens.Token, len(encoded)), 0
	for i, sequence := range encoded {
		lists[i], cut = sequence.Tokens, cut+sequence.Cut
		e.text.longest = max(e.text.longest, len(sequence.Tokens)+sequence.Cut)
		if at := slices.IndexFunc(lists[i], func(t tokens.Token) bool { return s.table > 0 && t.ID >= s.table }); at >= 0 {
			return e.rowFault(line, slots[0].column, fmt.Errorf("the tokenizer gives the id %d, and the model knows only %d tokens; is data.Options.Tokenizer this model's?", lists[i][at].ID, s.table))
		}
	}
	if e.text.cut += min(cut, 1); s.form == scripts && !slices.ContainsFunc(lists[0][min(len(lists[0]), 1):], isMarked) {
		e.text.idle++
	}
	e.fields[0].PutWord(e.rows[0], 0, tokens.Pack(lists...))
	return nil
}

func isMarked(t tokens.Token) bool { return t.Marked }

func (e *encoder) tokenize(texts []string) ([]tokens.Sequence, error) {
	s, encoded := e.sequences, make([]tokens.Sequence, 1, 2)
	var err error
	switch {
	case s.form == scripts:
		encoded[0], err = s.encoder.Script(s.limit, texts)
	case s.form == tags:
		if strings.HasPrefix(texts[0], "['") && strings.HasSuffix(texts[0], "]") {
			return nil, tokens.ErrPythonList
		}
		words := tokens.List(texts[0])
		e.text.words = len(words)
		encoded[0], err = s.encoder.Words(s.limit, words)
	case s.form == pairs && len(texts) == 2:
		first, errFirst := s.encoder.Text(s.limit, texts[:1])
		second, errSecond := s.encoder.Text(s.limit, texts[1:])
		encoded, err = []tokens.Sequence{first, second}, errors.Join(errFirst, errSecond)
	default:
		encoded[0], err = s.encoder.Text(s.limit, texts)
	}
	return encoded, err
}

// encodeTags stores the class of each word as a token's id, marked unless it is ignored.
func (e *encoder) encodeTags(line Line) error {
	column, last := e.targets[0], len(e.fields)-1
	labels := tokens.List(line.Cells[column])
	switch {
	case len(labels) == 0 && e.schema.Missing != MissingError && e.schema.Missing != "":
		return e.rowFault(line, column, ErrSkipped)
	case len(labels) != e.text.words:
		return e.rowFault(line, column, fmt.Errorf("there are %d tags for %d words; give each as a JSON list, or as text with spaces between them", len(labels), e.text.words))
	}
	classes := make([]tokens.Token, len(labels))
	for i, label := range labels {
		class, err := e.class(label, parsePlain)
		if err != nil {
			return e.rowFault(line, column, err)
		}
		classes[i] = tokens.Token{ID: max(int(class), 0), Marked: int64(class) != e.sequences.ignored}
	}
	e.fields[last].PutWord(e.rows[last], 0, tokens.Pack(classes))
	return nil
}

// textProfile keeps whole texts out of a table's profile, and counts single tags in place of their lists.
type textProfile struct {
	columns []int
	// tags is nil unless the column tagged holds them.
	tagged int
	tags   profile.Tally
}

func (f *fitter) newTextProfile() (p textProfile) {
	if f.contract == nil || !f.fitting || f.sequences.text == nil {
		return p
	}
	p.columns, _ = f.names.Pick(f.options.Text) // choosing the columns reports a wrong name
	if targets, _ := f.names.Pick(f.targetPatterns()); f.sequences.form == tags && len(targets) == 1 {
		p.columns, p.tagged, p.tags = append(p.columns, targets[0]), targets[0], profile.Tally{}
	}
	return p
}

func (f *fitter) checkTextColumns() error {
	columns, err := f.pick("Text", f.options.Text)
	if err == nil && len(columns) != len(f.options.Text) {
		return f.faultf("data.Options.Text must name each of its columns once, and it matches %d", len(columns))
	}
	return err
}

func (p textProfile) summarize(line Line) []string {
	if p.tags != nil && len(p.tags) < profile.MaxPerColumn {
		for _, tag := range tokens.List(line.Cells[p.tagged]) {
			p.tags.Add(tag, line.Number)
		}
	}
	for _, column := range p.columns {
		if line.Cells[column] != "" {
			line.Cells[column] = "text"
		}
	}
	return line.Cells
}

// noteText reports what the limit has done to a set's rows.
func (l *loader) noteText(seen textRows) error {
	s, rows := l.sequences, l.set.Len()
	if s.text == nil || rows == 0 {
		return nil
	}
	if seen.cut > 0 {
		l.notef("%d of %d rows are cut to %d tokens (data.Options.MaxTokens); the longest has %d", seen.cut, rows, s.limit, seen.longest)
	}
	const why = "for want of a message from the role assistant within the limit, or of a second token"
	switch {
	case !seen.learning || seen.idle == 0:
	case seen.idle >= rows:
		return l.faultf("no row has a token to learn, " + why)
	default:
		l.notef("%d rows have no token to learn, "+why, seen.idle)
	}
	// A model without a mask reads its padding, so all batches get one length: no more than the data needs.
	if l.fitting && s.width > 0 && s.ids.Shape[1] == tensor.Dynamic && l.options.MaxTokens == 0 && !l.options.PadToLimit && l.task.Schema == nil {
		s.width = min(s.width, max(seen.longest, 1))
		s.limit, s.text.MaxTokens = s.width, s.width
	}
	return nil
}
