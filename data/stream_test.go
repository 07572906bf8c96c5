package data_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
)

// describeStream gives each row's values, or what was wrong with it.
func describeStream(t *testing.T, s *data.Stream) []string {
	t.Helper()
	var rows []string
	for {
		record, err := s.Next()
		switch {
		case errors.Is(err, io.EOF):
			return rows
		case data.IsBadRow(err):
			fault, _ := errors.AsType[*data.Error](err)
			rows = append(rows, fmt.Sprint("bad ", fault.Line))
		case err != nil:
			t.Fatal(err)
		case record.Labelled:
			rows = append(rows, fmt.Sprint(record.Batch["x"].Float32s(), record.Batch[data.Target].At(0)))
		default:
			rows = append(rows, fmt.Sprint(record.Batch["x"].Float32s()))
		}
	}
}

func pipe(text string) data.Source {
	return table.Pipe("pipe", strings.NewReader(text), table.Options{})
}

func openBothWays(t *testing.T, text string, task data.Task, o data.Options, test func(*testing.T, *data.Stream)) {
	for name, source := range map[string]data.Source{"file": table.File(writeFile(t, "rows", text), table.Options{}), "pipe": pipe(text)} {
		t.Run(name, func(t *testing.T) {
			s, err := data.OpenStream(t.Context(), source, task, nil, o)
			if err != nil {
				t.Fatal(err)
			}
			defer s.Close()
			test(t, s)
		})
	}
}

func TestAStreamGoesOnAfterBadRows(t *testing.T) {
	const text = "a,b,label\n1,oops,zebra\n1,2,yes\n3,\"4,no\n5,6,\n7\n8,NaN,no\n9,10,no\n1,1,maybe\n2,2,yes\n3,3,no\n"
	want := []string{"bad 2", "[1 2] 1", "bad 4", "[5 6]", "bad 6", "bad 7", "[9 10] 0", "bad 9", "[2 2] 1", "[3 3] 0"}
	openBothWays(t, text, dense(graph.TargetClasses, 2, 2), target("label"), func(t *testing.T, s *data.Stream) {
		if got := describeStream(t, s); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAPipeMayBeJoinedInTheMiddleOfALine(t *testing.T) {
	openBothWays(t, "3,0\n1,2,3,1\n4,5,6,0\n", dense(graph.TargetClasses, 3, 2), data.Options{}, func(t *testing.T, s *data.Stream) {
		if got, want := describeStream(t, s), []string{"bad 1", "[1 2 3] 1", "[4 5 6] 0"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAKnownStreamMayLackItsTargetColumn(t *testing.T) {
	task := dense(graph.TargetClasses, 2, 2)
	schema := mustRead(t, clean, task, target("label")).Schema()
	s, err := data.OpenStream(t.Context(), pipe("weight,size\n1,2\n"), task, schema, data.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	if got := describeStream(t, s); !slices.Equal(got, []string{"[2 1]"}) {
		t.Errorf("got %q", got)
	}
}

func TestJSONMayStartWithoutLabels(t *testing.T) {
	const text = `{"a":1,"b":2}` + "\n" + `{"a":3,` + "\n" + `{"b":4,"a":3,"y":1}` + "\n" + `{"a":5,"b":6,"y":null}`
	openBothWays(t, text, dense(graph.TargetClasses, 2, 2), target("y"), func(t *testing.T, s *data.Stream) {
		if got, want := describeStream(t, s), []string{"[1 2]", "bad 2", "[3 4] 1", "[5 6]"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})
}

func TestAPipesFirstObjectMayLackAKeyOrAnArrayOfTargets(t *testing.T) {
	const whole = `{"a":3,"b":4,"y":[5,6]}` + "\n"
	task, o := dense(graph.TargetValues, 2, 2), target("y")
	for _, schema := range []*data.Schema{nil, mustRead(t, whole, task, o).Schema()} {
		first, want := `{"b":2}`, []string{"bad 1", "[3 4] 5"}
		if schema != nil {
			first, want[0] = `{"a":1,"b":2}`, "[1 2]"
		}
		s, err := data.OpenStream(t.Context(), pipe(first+"\n"+whole), task, schema, o)
		if err != nil {
			t.Fatal(err)
		}
		if got := describeStream(t, s); !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		_ = s.Close()
	}
}

func TestAnOddFirstObjectDoesNotChangeAKnownStream(t *testing.T) {
	const whole = `{"a":[3,4],"b":5,"y":6}` + "\n"
	task, o := dense(graph.TargetValues, 3, 1), target("y")
	schema := mustRead(t, whole, task, o).Schema()
	for _, first := range []string{`{"a":[1,2,3],"b":5,"y":6}`, `{"a":[1],"b":5,"y":6}`, `{"a":[1,2],"y":6}`, `{"b":5,"y":6}`} {
		s, err := data.OpenStream(t.Context(), pipe(first+"\n"+whole), task, schema, o)
		if err != nil {
			t.Fatal(err)
		}
		if got, want := describeStream(t, s), []string{"bad 1", "[3 4 5] 6"}; !slices.Equal(got, want) {
			t.Errorf("%s: got %q, want %q", first, got, want)
		}
		_ = s.Close()
	}
}

func TestStreamTimes(t *testing.T) {
	const text = "at,a,target\n1,1,1\n\n1970-01-02 00:00:01.5,2,2\n01/02/2024,3,3\n"
	openBothWays(t, text, dense(graph.TargetValues, 1, 1), data.Options{Time: "at"}, func(t *testing.T, s *data.Stream) {
		if record, err := s.Next(); err != nil || record.Time != 1 {
			t.Errorf("the time is %v (%v)", record.Time, err)
		}
		if record, err := s.Next(); err != nil || record.Time != 86401.5 {
			t.Errorf("the time is %v (%v)", record.Time, err)
		}
		_, err := s.Next()
		wantFault(t, err, "line 5", "year first")
	})
}

// The writer stays open, so any read beyond the first row would hang the test.
func TestAPipesFirstRowIsNotHeldBack(t *testing.T) {
	for _, start := range []string{
		"a,b,target\n1,2,1\n", "1,2,1\r", "Sensor log\n\na;b;target\r\n1,0;2;1\r", "1\t2\t1\n", "1,2,yes\n",
		`{"a":1,"b":2,"target":1}` + "\n",
	} {
		r, w := io.Pipe()
		go func() { _, _ = io.WriteString(w, start) }()
		ctx, cancel := context.WithCancel(t.Context())
		s, err := data.OpenStream(ctx, table.Pipe("pipe", r, table.Options{}), dense(graph.TargetClasses, 2, 2), nil, data.Options{})
		if err != nil {
			t.Fatal(err)
		}
		record, err := s.Next()
		if err != nil || !slices.Equal(record.Batch["x"].Float32s(), []float32{1, 2}) || record.Batch[data.Target].At(0) != 1 {
			t.Errorf("%q gave %v (%v)", start, record, err)
		}
		cancel()
		if _, err := s.Next(); !errors.Is(err, context.Canceled) {
			t.Errorf("a blocked read ended with %v", err)
		}
		_, _ = s.Close(), w.Close()
	}
}

func TestAFilesLastLineIsReadOnlyIfItIsWhole(t *testing.T) {
	values, classes, pair := dense(graph.TargetValues, 1, 1), dense(graph.TargetClasses, 1, 12), dense(graph.TargetClasses, 1, 2)
	for _, test := range []struct {
		task       data.Task
		rows, last string
		whole      bool
	}{
		{values, "5,100.5\n", "5,1", false},
		{values, "5,100.5\n", "5,102.5", true},
		{values, "5,1.5\n5,1.25\n", "5,1.5", false},
		{values, "5,100\n", "5,100", false},
		{values, "5,100\n", `5,"1"`, true},
		{values, "5,100\n", "5", false},
		{classes, "5,0\n", "5,1", false},
		{classes, "5,0\n", "5,2", true},
		{pair, "5,cat\n5,cattle\n", "5,cat", false},
		{pair, "5,cat\n5,cattle\n", "5,catt", false},
		{pair, "5,cat\n5,cattle\n", "5,cattle", true},
	} {
		text := "a,target\n" + strings.Repeat(test.rows, 3)
		stream := func(text string, schema *data.Schema) *data.Stream {
			s := must(data.OpenStream(t.Context(), table.File(writeFile(t, "log.csv", text), table.Options{}), test.task, schema, data.Options{}))
			t.Cleanup(func() { _ = s.Close() })
			return s
		}
		first := stream(text+test.last, nil)
		read := len(describeStream(t, first)) - 3*strings.Count(test.rows, "\n")
		if noted := strings.Contains(fmt.Sprint(first.Notes()), "half written"); (read == 1) != test.whole || noted == test.whole {
			t.Errorf("%q after %q: read %d times, with the notes %v", test.last, test.rows, read, first.Notes())
		}
		if ending := map[bool]string{false: "0\n", true: "\n"}[test.whole]; stream(text+test.last+ending, first.Schema()).Seek(t.Context(), first.Place()) != nil {
			t.Errorf("%q: the finished file does not continue", test.last)
		}
	}
}
