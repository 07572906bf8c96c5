package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

// maxClasses is the size of the largest matrix that can be read on a page.
const maxClasses = 40

// matrix is a confusion matrix that is ready for the page's template.
type matrix struct {
	Labels []string
	Rows   []matrixRow
	// Omitted counts the classes that are left out, which are those with the fewest errors.
	Omitted int
	// Turned says that the labels are too long to stand upright above their columns.
	Turned bool
}

type matrixRow struct {
	Label, Recall string
	Cells         []matrixCell
}

type matrixCell struct {
	Count int64
	// Shade runs from 0 to 100.
	Shade   int64
	Correct bool
}

func newMatrix(counts [][]int64, labels []string) *matrix {
	if len(counts) == 0 {
		return nil
	}
	shown := mostConfused(counts)
	m := &matrix{Omitted: len(counts) - len(shown)}
	for _, class := range shown {
		row, total := matrixRow{Label: strconv.Itoa(class), Recall: "–"}, sum(counts[class])
		if class < len(labels) && labels[class] != "" {
			row.Label = labels[class]
		}
		if total > 0 {
			row.Recall = fmt.Sprintf("%.1f%%", 100*float64(counts[class][class])/float64(total))
		}
		for _, predicted := range shown {
			cell := matrixCell{Count: counts[class][predicted], Correct: predicted == class}
			if cell.Count > 0 {
				cell.Shade = 12 + 53*cell.Count/total
			}
			row.Cells = append(row.Cells, cell)
		}
		m.Labels, m.Rows = append(m.Labels, row.Label), append(m.Rows, row)
		m.Turned = m.Turned || len(row.Label) > 6
	}
	return m
}

func mostConfused(counts [][]int64) []int {
	classes, mistakes := make([]int, len(counts)), make([]int64, len(counts))
	for class, row := range counts {
		classes[class], mistakes[class] = class, sum(row)-row[class]
	}
	slices.SortStableFunc(classes, func(a, b int) int { return cmp.Compare(mistakes[b], mistakes[a]) })
	return slices.Sorted(slices.Values(classes[:min(len(classes), maxClasses)]))
}

func sum(counts []int64) (total int64) {
	for _, count := range counts {
		total += count
	}
	return total
}
