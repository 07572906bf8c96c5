package data_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
)

// measured returns different rows of three values below a limit, whose target names the row.
func measured(rows, limit int) (lines []string) {
	random := rand.New(rand.NewPCG(1, 2))
	for row := range rows {
		lines = append(lines, fmt.Sprintf("%d,%d,%d,%d\n", random.IntN(limit), random.IntN(limit), random.IntN(limit), row))
	}
	return lines
}

func readLines(t *testing.T, lines []string, o data.Options) *data.Set {
	t.Helper()
	return mustRead(t, "a,b,c,target\n"+strings.Join(lines, ""), dense(graph.TargetValues, 3, 1), o)
}

func targetsOf(t *testing.T, set *data.Set) []float32 {
	t.Helper()
	return slices.Compact(slices.Sorted(slices.Values(drain(t, set, data.Order{BatchSize: 100}, data.Target))))
}

func sides(t *testing.T, set *data.Set, share float64) (train, held []float32) {
	t.Helper()
	kept, validation, err := set.Split(share, 1)
	if err != nil {
		t.Fatal(err)
	} else if kept.Len()+validation.Len() != set.Len() {
		t.Fatalf("%d rows became %d and %d", set.Len(), kept.Len(), validation.Len())
	}
	return targetsOf(t, kept), targetsOf(t, validation)
}

func TestARowStaysOnItsSide(t *testing.T) {
	lines := measured(1000, 1000)
	train, held := sides(t, readLines(t, lines, data.Options{}), 0.2)
	if len(held) < 160 || len(held) > 240 { // three deviations
		t.Errorf("%d of 1000 rows are held out", len(held))
	}
	reversed := slices.Clone(lines)
	slices.Reverse(reversed)
	for name, edited := range map[string][]string{
		"reversed": reversed, "shortened": lines[3:], "pasted twice": slices.Repeat(lines, 2), "partly pasted": slices.Concat(lines[:100], lines),
		"on disk": slices.Repeat(lines, 70),
	} {
		set := readLines(t, edited, data.Options{MemoryMB: 1})
		nowTrain, nowHeld := sides(t, set, 0.2)
		crossed := func(now, before []float32) bool {
			return slices.ContainsFunc(now, func(row float32) bool { return slices.Contains(before, row) })
		}
		if crossed(nowTrain, held) || crossed(nowHeld, train) || onDisk(set) != (name == "on disk") {
			t.Errorf("%s: a row changed sides", name)
		}
	}
	if _, fewer := sides(t, readLines(t, lines, data.Options{}), 0.1); len(slices.Compact(slices.Sorted(slices.Values(slices.Concat(fewer, held))))) != len(held) {
		t.Error("a smaller share holds out other rows")
	}
}

func TestPaddingDoesNotMoveARow(t *testing.T) {
	task, text := dense(graph.TargetValues, -1, 1), ""
	for row := range 100 {
		text += fmt.Sprintf(`{"x":[%d,7],"target":%d}`+"\n", row, row)
	}
	o := data.Options{Missing: data.MissingFill, Fill: new(1.0)}
	_, held := sides(t, mustRead(t, text, task, o), 0.3)
	if _, now := sides(t, mustRead(t, text+`{"x":[1,2,3],"target":100}`, task, o), 0.3); !slices.Equal(now[:len(held)], held) {
		t.Errorf("a longer row changed the held rows from %v to %v", held, now)
	}
}

func TestRowsThatRepeatByNatureAreAllLearned(t *testing.T) {
	var linked, grid []string
	for row := range 600 {
		linked = append(linked, fmt.Sprintf("%d,%d,%d,%[1]d\n", row%30, row%30+1, row%30+2))
		grid = append(grid, fmt.Sprintf("%d,%d,%d,%d\n", row%5, row%300/5%6, row%300/30, row%300))
	}
	for kinds, lines := range map[int][]string{30: linked, 300: grid} {
		if train, held := sides(t, readLines(t, lines, data.Options{}), 0.3); len(train) != kinds || len(held) < kinds/3 {
			t.Errorf("of %d kinds of row, %d are learned and %d scored", kinds, len(train), len(held))
		}
	}
}

func TestFewRowsLeaveOneOnEachSide(t *testing.T) {
	for _, lines := range [][]string{measured(2, 100), slices.Repeat([]string{"1,1,1,1\n"}, 2)} {
		for _, share := range []float64{0.001, 0.999} {
			if train, held := sides(t, readLines(t, lines, data.Options{}), share); len(train) != 1 || len(held) != 1 {
				t.Errorf("a share of %v gives %v and %v", share, train, held)
			}
		}
	}
}

func TestValidationRowsThatWereTrainedOnDoNotCount(t *testing.T) {
	lines, common := measured(200, 1000), slices.Repeat([]string{"0,0,0,999\n"}, 20)
	train := readLines(t, slices.Concat(lines[:198], common), data.Options{})
	validation := must(readLines(t, slices.Concat(lines[150:], common), data.Options{}).Without(train))
	if got := targetsOf(t, validation); !slices.Equal(got, []float32{198, 199, 999}) {
		t.Errorf("the rows %v are left", got)
	}
}
