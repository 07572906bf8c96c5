// Package cell reads the text of one cell: numbers as people write them, missing values, truth and times.
package cell

import (
	"fmt"
	"regexp"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// Fold reduces a name to what survives retyping, Excel and R: its letters and digits, in lower case.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, norm.NFKC.String(name))
}

// IsMissing reports whether a cell is empty, or one of the words that programs write for no value.
func IsMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "NaN", "nan", "-nan", "NAN", "NULL", "null", "<NA>", "NaT", `\N`,
		"#N/A", "#NV", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NULL!":
		return true
	}
	return false
}

// IsPlaceholder reports whether a cell means no value among numbers, but may be a category among words.
func IsPlaceholder(cell string) bool {
	switch cell {
	case "?", "-", "--", "\u2013", "\u2014", ".", "None", "none", "na", "n.a.", "missing":
		return true
	}
	return false
}

// Truth reads the words that programs write for true and false, as 1 and 0.
func Truth(cell string) (float64, bool) {
	switch strings.ToLower(cell) {
	case "true", "wahr", "vrai", "verdadero":
		return 1, true
	case "false", "falsch", "faux", "falso":
		return 0, true
	}
	return 0, false
}

var (
	dateLike = regexp.MustCompile(`^(\d{4}[-/.]\d\d?([-/.]\d\d?)?|\d\d?[-/. ](\d\d?|\pL{3,9}\.?)[-/. ]\d{2,4}|\pL{3,9} \d\d?, \d{4})([T ].*)?$|^\d\d?:\d\d(:\d\d)?`)
	withUnit = regexp.MustCompile(`^[-+]?\d[\d.,]*\s*([\pL°µ/²³]{1,6})$`)
)

// LooksLikeTime reports whether a cell is a date or a time of day, in any common form.
func LooksLikeTime(cell string) bool { return dateLike.MatchString(cell) }

// Unit returns the letters after a number, as in "12 kg", or nothing.
func Unit(cell string) string {
	if match := withUnit.FindStringSubmatch(cell); match != nil {
		return match[1]
	}
	return ""
}

var timeLayouts = []string{
	time.RFC3339, "2006-01-02T15:04:05", "2006-01-02 15:04:05Z07:00", "2006-01-02 15:04:05", "2006-01-02",
	"2006-01-02 15:04:05Z07", "2006-01-02T15:04:05Z0700", "2006-01-02 15:04:05 UTC", "2006-01-02 15:04", "2006-01-02T15:04", "2006-01",
	"2006/1/2 15:04:05", "2006/1/2 15:04", "2006/1/2", "2.1.2006 15:04:05", "2.1.2006 15:04", "2.1.2006", "2-Jan-2006", "2 Jan 2006", "Jan 2, 2006",
}

// ParseTime reads a date and time as seconds since 1970. One without a zone is in UTC.
func ParseTime(cell string) (float64, error) {
	for _, layout := range timeLayouts {
		if t, err := time.Parse(layout, cell); err == nil {
			return float64(t.Unix()) + float64(t.Nanosecond())/1e9, nil
		}
	}
	return 0, fmt.Errorf("%s is not a time that has one meaning; write a number, or year first as in 2024-02-01 13:30:00", fault.Quote(cell))
}
