package prediction

import (
	"errors"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
)

func answerOf(parts ...data.Part) data.Answer { return data.Answer{Part: parts[0], Parts: parts} }

func number(name, text string) data.Part { return data.Part{Name: name, Label: text, Number: true} }

func TestRecords(t *testing.T) {
	choice := data.Part{Label: "=A1", Probability: 0.75, Probabilities: []float64{0.75, 0.25}, Classes: []string{"=A1", "b,c"}}
	one, two := answerOf(number("", "1")), answerOf(number("", "2"))
	for name, test := range map[string]struct {
		style   Style
		file    string
		answers []data.Answer
		want    string
	}{
		"a formula stays text": {answers: []data.Answer{answerOf(choice)}, want: "prediction,probability\n'=A1,0.75\n"},
		"every probability": {
			style: Style{Format: JSONLines, Probabilities: true}, answers: []data.Answer{answerOf(choice)},
			want: `{"prediction":"=A1","probability":0.75,"probability_=A1":0.75,"probability_b,c":0.25}` + "\n",
		},
		"values by column": {
			style: Style{Format: TSV}, file: "@a.png", answers: []data.Answer{answerOf(number("u", "-1.5"), number("v", "0.1"))},
			want: "file\tprediction_u\tprediction_v\n'@a.png\t-1.5\t0.1\n",
		},
		"JSON has no NaN": {
			style: Style{Format: JSON}, answers: []data.Answer{answerOf(number("", "NaN")), answerOf(number("", "1e+10"))},
			want: "[\n{\"prediction\":null},\n{\"prediction\":1e+10}\n]\n",
		},
		"raw":                           {answers: []data.Answer{answerOf(data.Part{Output: "out", Name: "0", Label: "0.25"})}, want: "out_0\n0.25\n"},
		"skipped rows keep their place": {answers: []data.Answer{{}, one, {}, {}, two, {}}, want: "prediction\nNA\n1\nNA\nNA\n2\nNA\n"},
		"skipped rows in JSON": {
			style: Style{Format: JSONLines}, answers: []data.Answer{{}, one}, want: "{\"prediction\":null}\n{\"prediction\":1}\n",
		},
	} {
		var text strings.Builder
		var err error
		w := NewWriter(&text, test.style)
		for _, answer := range test.answers {
			err = errors.Join(err, w.Write(test.file, answer))
		}
		if err := errors.Join(err, w.Close()); err != nil || text.String() != test.want {
			t.Errorf("%s: got %v and\n%s\nwant\n%s", name, err, &text, test.want)
		}
	}
}
