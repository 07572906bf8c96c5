package tabular

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// countKnown returns how many of the known columns the cells name, or 0 if they are not that header.
func (o Options) countKnown(cells []string) int {
	if len(o.Want.Header) == 0 {
		return 0
	}
	key := func(name string) string {
		if cell.IsNumber(name) {
			return name
		}
		return cmp.Or(cell.Fold(name), name)
	}
	left := make(map[string]bool, len(o.Want.Header))
	for _, name := range o.Want.Header {
		left[key(name)] = true
	}
	names, numbers := 0, 0
	for _, text := range cells {
		switch fresh, known := left[key(text)]; {
		case fresh:
			left[key(text)], names, numbers = false, names+1, numbers+countNumbers([]string{text})
		case known && cell.IsNumber(text): // data repeats its numbers, and a header does not
			return 0
		}
	}
	// Columns may be called 400 or 2023, and a row of data may hold some of those numbers among others.
	byChance := numbers < countNumbers(cells) && numbers < max(countNumbers(o.Want.Header), 1) && names-numbers < 2
	if byChance || names*2 <= min(filled(cells), len(o.Want.Header)) {
		return 0
	}
	return names
}

// knownSeparator returns the separator under which a line is the known header, or 0.
func (o Options) knownSeparator(l line) rune {
	if len(o.Want.Header) == 0 {
		return 0
	}
	candidates := separators
	if given, _ := parseSeparator(o.Separator); given != 0 {
		candidates = []rune{given}
	}
	best, most := rune(0), 0
	for _, separator := range candidates {
		for _, row := range splitSample([]line{l}, separator, true) {
			if names := o.countKnown(row.Cells); names > most {
				best, most = separator, names
			}
		}
	}
	return best
}

// startsKnown reports whether a line is the known header, or a JSON object with its keys.
func (o Options) startsKnown(l line) bool {
	return o.knownSeparator(l) != 0 || len(o.Want.Header) > 0 && o.countKnown(keysOf([]line{l}, o).layout().names()) > 0
}

// skipTitle passes over the lines that SkipRows counts, and returns the last. SkipRows was set for
// the training file, and this one may have a shorter title or none, so it stops at the known header.
func skipTitle(l *lines, o Options) (last line, err error) {
	if o.SkipRows == 0 {
		return line{}, nil
	}
	ahead, err := l.peek(func(ahead []line) bool {
		if o.Live {
			return len(ahead) == o.SkipRows || o.startsKnown(ahead[len(ahead)-1])
		}
		return len(ahead) == min(o.SkipRows, sampleLines)+maxTitleRows
	})
	if err != nil || len(ahead) == 0 {
		return line{}, err
	}
	title, below := ahead[:min(len(ahead), o.SkipRows)], ahead[min(len(ahead), o.SkipRows):]
	early := slices.IndexFunc(title, o.startsKnown)
	last = title[len(title)-1]
	switch {
	case slices.ContainsFunc(below, o.startsKnown) && (early < 0 || !o.Want.EveryRow || !isJSON(title[early:])):
	case early >= 0:
		return line{}, l.dropThrough(early)
	case len(o.Want.Header) > 0 && !o.Live && o.SkipRows <= sampleLines: // a table without its header has no title either
		return line{}, nil
	case o.Want.EveryRow && isJSON([]line{last}):
		return line{}, errSkippedRow(l.file, last)
	}
	return last, l.dropThrough(o.SkipRows)
}

func errSkippedRow(file string, skipped line) error {
	return fault.File(file, "line %d looks like a row, and table.Options.SkipRows would leave it without an answer; set that to 0 for this file", skipped.number)
}
