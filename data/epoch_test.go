package data_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
)

// numbered returns a set whose target counts its rows. Wide rows exceed one megabyte in all.
func numbered(t testing.TB, rows, width int, o data.Options) *data.Set {
	var text strings.Builder
	for row := range rows {
		fmt.Fprintf(&text, "%s%d\n", strings.Repeat("7,", width), row)
	}
	return mustRead(t, text.String(), dense(graph.TargetValues, width, 1), o)
}

func inMemoryAndOnDisk(t *testing.T, test func(*testing.T, *data.Set)) {
	t.Run("memory", func(t *testing.T) { test(t, numbered(t, 5003, 1, data.Options{})) })
	t.Run("disk", func(t *testing.T) {
		folder := t.TempDir()
		set := numbered(t, 5003, 60, data.Options{MemoryMB: 1, Scratch: folder})
		if !onDisk(set) {
			t.Fatal("the set is in memory")
		}
		test(t, set)
		if err := set.Close(); err != nil {
			t.Fatal(err)
		}
		if left, _ := os.ReadDir(folder); len(left) > 0 {
			t.Errorf("%v was left behind", left)
		}
	})
}

func TestARowKeepsItsNumberInEveryPass(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, set *data.Set) {
		epoch := set.Epoch(data.Order{BatchSize: 32, Shuffle: true, Epoch: 3, Start: 2, Rank: 1, Ranks: 2})
		defer epoch.Close()
		for range 155 {
			batch, err := epoch.Next()
			if err != nil || !slices.EqualFunc(epoch.Numbers(), batch[data.Target].Float32s(), func(number int, own float32) bool { return number == int(own) }) {
				t.Fatalf("got the numbers %v for the wrong rows, or %v", epoch.Numbers(), err)
			}
		}
	})
}

func TestAnEpochHoldsEachRowOnce(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, set *data.Set) {
		plain := drain(t, set, data.Order{BatchSize: 32}, data.Target)
		first := drain(t, set, data.Order{BatchSize: 32, Shuffle: true}, data.Target)
		second := drain(t, set, data.Order{BatchSize: 32, Shuffle: true, Epoch: 1}, data.Target)
		if len(plain) != 5003 || !slices.IsSorted(plain) || !slices.Equal(slices.Sorted(slices.Values(first)), plain) {
			t.Fatal("rows were lost, repeated or out of order")
		}
		if slices.Equal(first, second) || slices.Equal(first, drain(t, set, data.Order{BatchSize: 32, Shuffle: true, Seed: 1}, data.Target)) {
			t.Error("another epoch or seed gave the same order")
		}
		if low, high := slices.Min(first[:64]), slices.Max(first[:64]); low > 1000 || high < 4000 {
			t.Errorf("the first rows come from %v to %v only", low, high)
		}
	})
}

func TestResumingGivesTheSameBatches(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, whole *data.Set) {
		set, _, err := whole.SplitByPosition(0.3, 1)
		if err != nil {
			t.Fatal(err)
		}
		order := data.Order{BatchSize: 97, Shuffle: true, Seed: 4, Epoch: 2}
		all := drain(t, set, order, data.Target)
		for order.Start = range set.Len()/97 + 3 {
			if !slices.Equal(drain(t, set, order, data.Target), all[min(order.Start*97, len(all)):]) {
				t.Fatalf("resuming after %d batches differs", order.Start)
			}
		}
	})
}

func TestSplitPartsTheRows(t *testing.T) {
	inMemoryAndOnDisk(t, func(t *testing.T, set *data.Set) {
		train, validation, err := set.SplitByPosition(0.2, 1)
		if err != nil || validation.Len() != 1001 {
			t.Fatalf("%v, or %d rows held out", err, validation.Len())
		}
		both := append(drain(t, train, data.Order{BatchSize: 50}, data.Target), drain(t, validation, data.Order{BatchSize: 50}, data.Target)...)
		if slices.IsSorted(both) || !slices.Equal(slices.Sorted(slices.Values(both)), drain(t, set, data.Order{BatchSize: 50}, data.Target)) {
			t.Error("the parts are not a random partition")
		}
	})
}

func TestRanksShareEachBatch(t *testing.T) {
	set := numbered(t, 6, 1, data.Options{})
	for rank, want := range [][]float32{{0}, {1, 2}, {3, 4, 5}} {
		if got := drain(t, set, data.Order{BatchSize: 5, Rank: rank, Ranks: 3}, data.Target); !slices.Equal(got, want) {
			t.Errorf("rank %d got %v, want %v", rank, got, want)
		}
	}
}

func TestBatchesAllocateNothing(t *testing.T) {
	epoch := numbered(t, 1000, 4, data.Options{}).Epoch(data.Order{BatchSize: 2, Shuffle: true})
	defer epoch.Close()
	if allocations := testing.AllocsPerRun(100, func() { _, _ = epoch.Next() }); allocations > 0 {
		t.Errorf("a batch makes %v allocations", allocations)
	}
}

func TestFingerprintFollowsTheValues(t *testing.T) {
	of := func(text string) string {
		return mustRead(t, text, dense(graph.TargetClasses, 2, 2), target("label")).Fingerprint()
	}
	if of(clean) != of(savedForms["decimal commas"]) || of(clean) == of(swap("30", "31")) {
		t.Error("the fingerprint depends on the file's form, or not on its values")
	}
}

func BenchmarkBatchOfOne(b *testing.B) {
	set := numbered(b, 100_000, 8, data.Options{})
	epoch := set.Epoch(data.Order{BatchSize: 1, Shuffle: true})
	for b.Loop() {
		if _, err := epoch.Next(); err != nil {
			epoch = set.Epoch(data.Order{BatchSize: 1, Shuffle: true})
		}
	}
}

func BenchmarkOpenTable(b *testing.B) {
	const path = "../models/digits.csv"
	for b.Loop() {
		if _, err := open(b, path, dense(graph.TargetClasses, 64, 10), target("label"), nil); err != nil {
			b.Fatal(err)
		}
	}
}
