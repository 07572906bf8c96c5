package cell

import (
	"strings"
	"testing"
)

func TestNumbersAsSpreadsheetsFormatThem(t *testing.T) {
	for text, want := range map[string]float64{
		"-2.25": -2.25, "3E+01": 30, "+7.": 7, "2,5": 2.5, "1,234.5": 1234.5, "1.234,5": 1234.5, "1\u00a0234,5": 1234.5, "12,34,567": 1234567,
		"$1,200.00": 1200, "12.5%": 0.125, "(2.25)": -2.25, "2.25-": -2.25, "\u22123": -3, "３０": 30, `="007"`: 7, "TRUE": 1,
	} {
		if got, err := NewNumbers(1, "", true).Parse(0, text); got != want || err != nil {
			t.Errorf("%q is %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"3O", "1,2,3", "-Infinity", "1e999", "e5", ""} {
		if got, err := NewNumbers(1, "", true).Parse(0, text); err == nil {
			t.Errorf("%q is %v, want an error", text, got)
		}
	}
}

func TestWhatSettlesANumberOfTwoMeanings(t *testing.T) {
	for _, test := range []struct {
		given, known, earlier string
		want                  float64
		mark                  string
	}{
		{given: ",", want: 1.234, mark: ","},
		{earlier: "2.5", known: ",", want: 1234, mark: "."},
		{earlier: "2,5", want: 1.234, mark: ","},
		{known: ",", want: 1.234},
		{known: ".", want: 1234},
	} {
		n := NewNumbers(1, test.given, true)
		n.Known = test.known
		_, _ = n.Parse(0, test.earlier)
		if got, err := n.Parse(0, "1,234"); got != test.want || err != nil || n.Mark() != test.mark {
			t.Errorf("%+v: got %v (%v) and the mark %q", test, got, err, n.Mark())
		}
	}
	if _, err := NewNumbers(1, "", true).Parse(0, "1,234"); err == nil || !strings.Contains(err.Error(), "table.Options.Decimal") {
		t.Errorf("with nothing to go by: %v", err)
	}
}
