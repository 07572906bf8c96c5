package data_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

func forecaster(row ...int) data.Task {
	return data.Task{Kind: graph.TargetValues, Inputs: []tensor.Spec{spec("x", tensor.Float32, row...)}, Output: spec("out", tensor.Float32, 1)}
}

func TestWindowsFitEachLayout(t *testing.T) {
	const text = "Date,Rain,Temp\n2024-01-01,10,1\n2024-01-02,20,2\n2024-01-03,30,3\n2024-01-04,40,4\n2024-01-05,50,5\n"
	for want, row := range map[string][]int{
		"float32[1 6] [10 1 20 2 30 3]":   {6},
		"float32[1 3 2] [10 1 20 2 30 3]": {tensor.Dynamic, 2},
		"float32[1 2 3] [10 20 30 1 2 3]": {2, 3},
	} {
		set := mustRead(t, text, forecaster(row...), data.Options{Target: []string{"Temp"}, Window: 3, Horizon: 2})
		batch, _ := set.Example(9)
		if got := fmt.Sprint(batch["x"], batch["x"].Float32s()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		wantValues(t, set, data.Target, 5)
	}
}

func TestEachSeriesHasItsOwnPastAndOtherInputsTheLatestRow(t *testing.T) {
	task := forecaster(2, 1)
	task.Inputs = append(task.Inputs, spec("price", tensor.Float32, 1))
	const text = "day,shop,price,sold\n1,a,.5,1\n1,b,.25,10\n2,a,1.5,2\n2,b,1.25,20\n3,b,2.25,30\n3,a,2.5,3\n"
	o := data.Options{Target: []string{"sold"}, Time: "day", Series: "shop", Window: 2}
	set := mustRead(t, text, task, o)
	wantValues(t, set, "x", 10, 20, 1, 2)
	wantValues(t, set, "price", 1.25, 1.5)
	wantValues(t, set, data.Target, 30, 3)

	rows := mustOpen(t, writeFile(t, "new.csv", text), task, data.Options{Unlabelled: true}, set.Schema())
	if wantValues(t, rows, "x", 1, 2, 10, 20, 20, 30, 2, 3); !slices.Equal(rows.Skipped(), []int{0, 1}) {
		t.Errorf("the rows without a forecast are %v", rows.Skipped())
	}
}

func TestAMissingReadingKeepsItsPlaceAndIsNoTarget(t *testing.T) {
	const text = "Date,Temp\n1/1/81,\n2/1/81,1\n3/1/81,2\n4/1/81,NA\n5/1/81,4\n6/1/81,5\n"
	for _, rule := range []string{data.MissingSkip, data.MissingFill} {
		set := mustRead(t, text, forecaster(2), data.Options{Window: 2, Missing: rule})
		wantValues(t, set, "x", 2, 2, 2, 4)
		wantValues(t, set, data.Target, 4, 5)
	}
	_, err := open(t, writeFile(t, "t.csv", text), forecaster(2), data.Options{Window: 2}, nil)
	wantFault(t, err, "line 2", "missing")
}

func TestValidationIsTheLatestStretch(t *testing.T) {
	// Each reading is its own day, and the series "old" ends early.
	var text strings.Builder
	text.WriteString("time,name,reading\n")
	for name, days := range map[string]int{"old": 30, "new": 100} {
		for day := 1; day <= days; day++ {
			fmt.Fprintf(&text, "%d,%s,%d\n", day, name, day)
		}
	}
	set := mustRead(t, text.String(), forecaster(1), data.Options{Series: "name", Window: 1, Horizon: 5})
	train, validation, err := set.Split(0.25, 7)
	if err != nil {
		t.Fatal(err)
	}
	order := data.Order{BatchSize: 16}
	learned, from := slices.Max(drain(t, train, order, data.Target)), slices.Min(drain(t, validation, order, "x"))
	if learned != 70 || from != 70 || validation.Len() != 26 || train.Len() != 90 {
		t.Errorf("%d forecasts learn up to day %v, and %d validate from day %v", train.Len(), learned, validation.Len(), from)
	}
	_, _, err = set.Split(0.01, 7)
	wantFault(t, err, "shorter than the horizon")
}

func TestASeriesThatCannotBeReadSaysWhy(t *testing.T) {
	const good = "Date,Temp\n2024-01-01,1\n2024-01-02,2\n2024-01-03,3\n"
	for want, test := range map[string]struct {
		text string
		o    data.Options
	}{
		"oldest first":             {"Date,Temp\n2024-01-03,1\n2024-01-02,2\n2024-01-01,3\n", data.Options{Window: 2}},
		"the 4 rows":               {good, data.Options{Window: 2, Horizon: 2}},
		"[batch, 3, columns]":      {good, data.Options{Window: 3}},
		"need data.Options.Window": {good, data.Options{Horizon: 2}},
		"from 1 to 65536":          {good, data.Options{Window: 1 << 30}},
		"data.Options.Series":      {good, data.Options{Window: 2, Series: "town"}},
	} {
		_, err := open(t, writeFile(t, "t.csv", test.text), forecaster(2), test.o, nil)
		wantFault(t, err, want)
	}
	schema := mustRead(t, good, forecaster(2), data.Options{Window: 2}).Schema()
	_, err := open(t, writeFile(t, "t.csv", good), forecaster(2), data.Options{Horizon: 3}, schema)
	wantFault(t, err, "has learned with")
}
