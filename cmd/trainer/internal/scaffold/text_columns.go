package scaffold

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// textLabel matches the folded names that people give to the label of a text, beside the usual ones.
var textLabel = regexp.MustCompile(`^(category|topic|sentiment|intent|genre|score|rating|stars|(ner)?tags?|ner)$`)

type fields []*field

func (fs fields) where(holds func(*field) bool) fields {
	return slices.DeleteFunc(slices.Clone(fs), func(f *field) bool { return !holds(f) })
}

func (fs fields) without(others ...*field) fields {
	return fs.where(func(f *field) bool { return !slices.Contains(others, f) })
}

func (fs fields) named(names ...string) (found fields) {
	for _, name := range names {
		found = append(found, fs.where(func(f *field) bool { return cell.Fold(f.name) == cell.Fold(name) })...)
	}
	return found
}

func (fs fields) names() (names []string) {
	for _, f := range fs {
		names = append(names, f.name)
	}
	return names
}

func (fs fields) String() string { return fault.List(fs.names()) }

// longest keeps so many fields, in the table's order.
func (fs fields) longest(count int) fields {
	ranked := slices.SortedStableFunc(slices.Values(fs), func(a, b *field) int { return cmp.Compare(b.bytes, a.bytes) })
	return fs.without(ranked[min(count, len(ranked)):]...)
}

// plainestLabel returns the field whose name best marks it as the target, or nil.
func (fs fields) plainestLabel() *field {
	for _, matches := range []func(string) bool{alwaysTarget, data.IsTargetName, textLabel.MatchString, targetLike.MatchString} {
		if found := fs.where(func(f *field) bool { return matches(cell.Fold(f.name)) }); len(found) > 0 {
			return found[len(found)-1]
		}
	}
	return nil
}

// chooseLabel sets t.label, unless no column looks like one.
func (t *textTable) chooseLabel() error {
	given, others := t.given.Data.Target, t.free.without(t.texts...)
	if earlier := t.task.Schema; len(given) == 0 && earlier != nil && len(others.named(earlier.Targets...)) == 1 {
		t.label = others.named(earlier.Targets...)[0]
		t.set("data.target", t.label.name, "The model was trained to predict it.")
		return nil
	}
	if len(given) > 0 {
		found := t.find(given)
		if len(found) == 0 {
			return usererr.Errorf("--target names %s, which is not among %v", fault.List(given), t.free)
		}
		t.label, t.moreLabels = found[0], found[1:]
		return nil
	}
	tags := others.where(func(f *field) bool { return slices.ContainsFunc(t.free, f.tags) })
	labels := others.where(func(f *field) bool {
		// Sentences are labels only if there are far fewer of them than of some other column's.
		return f.repeats() && !f.isProse() || f.repeats() && slices.ContainsFunc(t.free, func(text *field) bool { return len(text.cells) > 10*len(f.cells) })
	})
	if len(tags) > 0 {
		labels = tags
	}
	short := others.where(func(f *field) bool { return f.rows > 0 && !f.isProse() && len(tags) == 0 })
	switch named := slices.Concat(short, labels).plainestLabel(); {
	case named != nil:
		t.label = named
		t.set("data.target", named.name, "The name marks it as what to predict.")
	case len(labels) == 1:
		t.label = labels[0]
		t.set("data.target", t.label.name, "The only column that holds labels.")
	case len(labels) > 1:
		t.label = labels[len(labels)-1]
		t.set("data.target", t.label.name, "%s", t.doubt("Of %v, the last is taken for the target; give --target for another.", labels))
	}
	return nil
}

// chooseTexts sets t.texts to at most so many columns, unless the user or the model has named them.
func (t *textTable) chooseTexts(most int) error {
	others := t.free.without(append(t.moreLabels, t.label)...).where(func(f *field) bool { return f.rows > 0 && !f.isNumeric() })
	if len(t.texts) > 0 {
		return nil
	}
	prose := others.where((*field).isProse)
	switch chats := others.where((*field).isChat); {
	case t.label != nil && slices.ContainsFunc(others, t.label.tags):
		prose, most = others.where(t.label.tags), 1
	case len(chats) > 0:
		prose = chats
	case len(prose) < 2 && t.label == nil && most == 2: // a reply or an answer may be short
		prose = others.where(func(f *field) bool { return f.isProse() || !identifierName.MatchString(f.name) })
	case len(prose) == 0:
		prose = others.longest(1)
	}
	if t.texts = prose.longest(most); len(t.texts) == 0 {
		return usererr.Errorf("none of the columns %v holds text for the model; name one with --set data.text=COLUMN", t.free)
	}
	why := "The text that the model reads. Two columns are a pair."
	if len(prose) > most {
		why = t.doubt("Of %v, the model reads %v; set data.text for others.", prose, t.texts)
	}
	t.set("data.text", t.texts.names(), "%s", why)
	return nil
}
