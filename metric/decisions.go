package metric

import (
	"errors"
	"slices"
)

// maxConfusionClasses is the most classes for which a confusion matrix can still be read.
const maxConfusionClasses = 100

// decisions counts a classifier's answers, for the confusion matrix and macro-F1.
type decisions struct {
	Confusion [][]int64 `json:"confusion,omitempty"`
	// Classes takes over from Confusion where there are too many classes for it.
	Classes []tally `json:"classes,omitempty"`
	// Labels counts the yeses of each label, if a row has several binary ones.
	Labels []tally `json:"labels,omitempty"`
}

// tally says how often a class was true, was predicted, and was both.
type tally [3]int64

func (t *tally) add(u tally) { t[0], t[1], t[2] = t[0]+u[0], t[1]+u[1], t[2]+u[2] }

func (d *decisions) makeRoom(classes int) {
	if classes > maxConfusionClasses || d.Classes != nil {
		d.Classes = extended(d.Classes, classes)
	} else if classes > len(d.Confusion) {
		d.Confusion = extended(d.Confusion, classes)
		for i, row := range d.Confusion {
			d.Confusion[i] = extended(row, classes)
		}
	}
}

func (d *decisions) count(label, predicted int, times int64) {
	if d.Classes == nil {
		d.Confusion[label][predicted] += times
		return
	}
	d.Classes[label].add(tally{times, 0, times * int64(oneIf(label == predicted))})
	d.Classes[predicted].add(tally{0, times, 0})
}

func (d *decisions) merge(other decisions) {
	d.makeRoom(max(len(other.Confusion), len(other.Classes)))
	for label, row := range other.Confusion {
		for predicted, times := range row {
			d.count(label, predicted, times)
		}
	}
	d.Classes, d.Labels = addTallies(d.Classes, other.Classes), addTallies(d.Labels, other.Labels)
}

func addTallies(sums, others []tally) []tally {
	sums = extended(sums, len(others))
	for i, other := range others {
		sums[i].add(other)
	}
	return sums
}

func (d *decisions) reset() {
	for _, row := range d.Confusion {
		clear(row)
	}
	clear(d.Classes)
	clear(d.Labels)
}

// macroF1 is NaN if nothing was counted.
func (d *decisions) macroF1() float64 {
	tallies := d.Labels
	if tallies == nil {
		all := decisions{Classes: []tally{}}
		all.merge(*d)
		tallies = all.Classes
	}
	var sum, count float64
	for _, t := range tallies {
		if occurred := t[0] + t[1]; occurred > 0 {
			sum, count = sum+2*float64(t[2])/float64(occurred), count+1
		}
	}
	return sum / count
}

func (d *decisions) matrix() [][]int64 {
	if d.Classes != nil {
		return nil
	}
	var rows [][]int64
	for _, row := range d.Confusion {
		rows = append(rows, slices.Clone(row))
	}
	return rows
}

func (d *decisions) check() error {
	if slices.ContainsFunc(d.Confusion, func(row []int64) bool { return len(row) != len(d.Confusion) }) {
		return errors.New("the confusion matrix is not square")
	}
	return nil
}
