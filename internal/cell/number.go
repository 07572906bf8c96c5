package cell

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// reading is what a cell means if the decimal mark is a point, and if it is a comma.
type reading struct {
	point, comma     float64
	asPoint, asComma bool
}

// Numbers reads one table's numbers. Most cells have one meaning. For those such as 1,234 that have
// two, it goes by the other cells of the column, and then by those of the table.
type Numbers struct {
	// Known is the decimal mark of an earlier table, which decides where nothing in this one does.
	Known string

	given string
	plain bool
	// leaning counts cells that need a decimal point, less those that need a comma.
	leaning        []int
	points, commas bool
}

// NewNumbers returns a reader for so many columns. An empty decimal leaves the mark to the cells, and
// plain lets 1.234 be taken at face value where none of them speaks against it.
func NewNumbers(columns int, decimal string, plain bool) *Numbers {
	return &Numbers{given: decimal, plain: plain, leaning: make([]int, columns)}
}

// Mark returns the decimal mark that was given, or that the cells so far agree on: ".", "," or "".
func (n *Numbers) Mark() string {
	switch {
	case n.given != "":
		return n.given
	case n.points && !n.commas:
		return "."
	case n.commas && !n.points:
		return ","
	}
	return ""
}

func (n *Numbers) learn(column int, r reading) {
	if r.asPoint && !r.asComma {
		n.leaning[column]++
		n.points = true
	} else if r.asComma && !r.asPoint {
		n.leaning[column]--
		n.commas = true
	}
}

// Parse returns a cell's finite value, and learns from its form. True is 1 and false is 0.
func (n *Numbers) Parse(column int, cell string) (float64, error) {
	r := read(cell)
	n.learn(column, r)
	r.asPoint, r.asComma = r.asPoint && n.given != ",", r.asComma && n.given != "."
	if r.asPoint && r.asComma && r.point != r.comma {
		mark := n.mark(column, cell)
		if mark == 0 {
			return 0, fmt.Errorf(`%s may mean %v or %v, and nothing else in the file tells; set table.Options.Decimal to "." or ","`,
				fault.Quote(cell), r.point, r.comma)
		}
		r.asPoint = mark == '.'
	}
	value := r.comma
	if r.asPoint {
		value = r.point
	} else if !r.asComma {
		return n.parseWord(cell)
	}
	if math.IsInf(value, 0) {
		return 0, fmt.Errorf("%s is not a finite number", fault.Quote(cell))
	}
	return value, nil
}

func (n *Numbers) parseWord(cell string) (float64, error) {
	if value, ok := Truth(cell); ok {
		return value, nil
	}
	if IsNumber(cell) {
		return 0, fmt.Errorf("%s is not a number with the decimal mark %q (table.Options.Decimal)", fault.Quote(cell), n.given)
	}
	return 0, notNumber(cell)
}

// IsWord reports whether an error of [Numbers.Parse] is about a cell that is no number at all.
func IsWord(err error) bool { return errors.As(err, new(notNumber)) }

// notNumber puts off its formatting, because every cell of a column of words gets one.
type notNumber string

func (cell notNumber) Error() string { return fault.Quote(string(cell)) + " is not a number" }

// mark returns the decimal mark for a cell that has two meanings, or 0.
func (n *Numbers) mark(column int, cell string) byte {
	switch leaning := n.leaning[column]; {
	case leaning > 0, leaning == 0 && n.points && !n.commas:
		return '.'
	case leaning < 0, n.commas && !n.points:
		return ','
	case n.Known != "":
		return n.Known[0]
	case n.plain && !n.commas && !strings.Contains(cell, ","):
		return '.'
	}
	return 0
}

// IsNumber reports whether a cell is a number under either decimal mark.
func IsNumber(cell string) bool {
	r := read(cell)
	return r.asPoint || r.asComma
}

func read(cell string) reading {
	if r, ok := readPlain(cell); ok {
		return r
	}
	if strings.ContainsFunc(cell, func(r rune) bool { return r > unicode.MaxASCII }) {
		cell = width.Fold.String(cell)
	}
	if !strings.ContainsAny(cell, "0123456789") {
		word := strings.TrimLeft(cell, "+-")
		infinite := strings.EqualFold(word, "inf") || strings.EqualFold(word, "infinity")
		return reading{math.Inf(1), math.Inf(1), infinite, infinite}
	}
	digits, sign, exponent := undress(cell)
	var r reading
	r.point, r.asPoint = readGrouped(digits, ".", exponent)
	r.comma, r.asComma = readGrouped(digits, ",", exponent)
	r.point, r.comma = sign*r.point, sign*r.comma
	return r
}

// readPlain is the fast way through digits with at most a sign and a point.
func readPlain(cell string) (reading, bool) {
	const exactDigits = 15
	digits := strings.TrimPrefix(cell, "-")
	whole, point := int64(0), -1
	for i := range len(digits) {
		if c := digits[i]; '0' <= c && c <= '9' {
			whole = whole*10 + int64(c-'0')
		} else if c == '.' && point < 0 && len(digits) > 1 {
			point = i
		} else {
			return reading{}, false
		}
	}
	r := reading{comma: float64(whole), asPoint: digits != ""}
	if len(digits) < len(cell) {
		r.comma = -r.comma
	}
	switch decimals := len(digits) - point - 1; {
	case len(digits) > exactDigits:
		r.point, _ = strconv.ParseFloat(cell, 64) // the form is valid, and overflow gives an infinity
	case point < 0:
		r.point = r.comma
	default:
		r.point = r.comma / math.Pow10(decimals)
	}
	if point < 0 {
		r.comma, r.asComma = r.point, r.asPoint
	} else {
		r.asComma = 1 <= point && point <= 3 && len(digits)-point == 4 && digits[0] != '0'
	}
	return r, true
}

// undress removes what a spreadsheet's formats add: signs, brackets, currency and per cent.
func undress(cell string) (digits string, sign float64, exponent int) {
	if strings.HasPrefix(cell, `="`) && strings.HasSuffix(cell, `"`) {
		cell = strings.Trim(cell[1:], `"`)
	}
	ornament := func(r rune) bool { return unicode.IsSpace(r) || unicode.Is(unicode.Sc, r) || r == '\'' }
	digits, sign = strings.TrimFunc(cell, ornament), 1
	if strings.HasPrefix(digits, "(") && strings.HasSuffix(digits, ")") {
		digits, sign = digits[1:len(digits)-1], -1
	} else if rest, found := strings.CutSuffix(digits, "-"); found { // as SAP writes it
		digits, sign = rest, -1
	} else {
		for _, prefix := range []string{"+", "-", "\u2212", "\u2013"} {
			if rest, found := strings.CutPrefix(digits, prefix); found {
				if digits = rest; prefix != "+" {
					sign = -1
				}
				break
			}
		}
	}
	if rest, found := strings.CutSuffix(digits, "%"); found {
		digits, exponent = rest, -2
	}
	return strings.TrimFunc(digits, ornament), sign, exponent
}

// readGrouped reads a number without a sign, whose thousands may be set apart.
func readGrouped(text, mark string, exponent int) (float64, bool) {
	if at := strings.IndexAny(text, "eE"); at >= 0 {
		power, err := strconv.ParseInt(text[at+1:], 10, 16)
		if err != nil || strings.Count(text[:at], ".")+strings.Count(text[:at], ",") > strings.Count(text[:at], mark) {
			return 0, false
		}
		text, exponent = text[:at], exponent+int(power)
	}
	whole, fraction, _ := strings.Cut(text, mark)
	whole, ok := ungroup(whole)
	if !ok || !allDigits(fraction) || whole+fraction == "" {
		return 0, false
	}
	value, _ := strconv.ParseFloat(whole+"."+fraction+"e"+strconv.Itoa(exponent), 64) // overflow gives an infinity
	return value, true
}

func ungroup(whole string) (string, bool) {
	if allDigits(whole) {
		return whole, true
	}
	for _, separator := range []string{",", ".", " ", "\u00a0", "\u202f", "'", "\u2019"} {
		if !strings.Contains(whole, separator) {
			continue
		}
		groups := strings.Split(whole, separator)
		ok := 1 <= len(groups[0]) && len(groups[0]) <= 3 && whole[0] != '0' && len(groups[len(groups)-1]) == 3
		for _, group := range groups[1:] {
			ok = ok && (len(group) == 3 || len(group) == 2 && separator == ",") // India groups by two
		}
		joined := strings.Join(groups, "")
		return joined, ok && allDigits(joined)
	}
	return "", false
}

func allDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }
