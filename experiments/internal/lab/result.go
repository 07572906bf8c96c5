package lab

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"
)

// Result is everything that an experiment found.
type Result struct {
	// Settings holds what a reader needs to judge the run: seeds, steps, tuned values.
	Settings map[string]any `json:"settings"`
	Claims   []Claim        `json:"claims"`
	Tables   []Table        `json:"tables"`
	Panels   []Panel        `json:"panels"`
	// Columns is the number of panels side by side. At 0 they are all in one row.
	Columns int `json:"-"`
}

// Claim is a statement that the run put to the test.
type Claim struct {
	Text  string `json:"text"`
	Holds bool   `json:"holds"`
}

// Claimf records whether a statement held.
func (r *Result) Claimf(holds bool, format string, args ...any) {
	r.Claims = append(r.Claims, Claim{Text: fmt.Sprintf(format, args...), Holds: holds})
}

// Table is a grid of measurements.
type Table struct {
	Title string `json:"title"`
	// Columns names the cells of a row, not counting the row's own name.
	Columns []string `json:"columns"`
	Rows    []Row    `json:"rows"`
	// Format prints a number. It defaults to "%.4g".
	Format string `json:"-"`
}

// Row is one line of a [Table].
type Row struct {
	Name  string    `json:"name"`
	Cells []Samples `json:"cells"`
}

// Add appends a row.
func (t *Table) Add(name string, cells ...Samples) {
	t.Rows = append(t.Rows, Row{Name: name, Cells: cells})
}

// Samples holds a figure's value for each seed, or a curve's points.
type Samples []float64

// Mean returns the mean.
func (s Samples) Mean() float64 { return stat.Mean(s, nil) }

// Median returns the middle value, or the mean of the middle two.
func (s Samples) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// MarshalJSON writes null for a value that is not finite, such as the loss of a run that diverged.
func (s Samples) MarshalJSON() ([]byte, error) {
	values := make([]*float64, len(s))
	for i := range s {
		if finite(s[i]) {
			values[i] = &s[i]
		}
	}
	return json.Marshal(values)
}

func (s Samples) format(verb string) string {
	switch len(s) {
	case 0:
		return ""
	case 1:
		return fmt.Sprintf(verb, s[0])
	default:
		return fmt.Sprintf(verb+" ± "+verb, s.Mean(), roundToTwoDigits(stat.StdDev(s, nil)))
	}
}

func roundToTwoDigits(x float64) float64 {
	if x == 0 || !finite(x) {
		return x
	}
	unit := math.Pow(10, math.Floor(math.Log10(x))-1)
	return math.Round(x/unit) * unit
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// Across summarises equally long curves, one for each seed, point by point.
func Across(curves []Samples, summary func(Samples) float64) Samples {
	points, column := make(Samples, len(curves[0])), make(Samples, len(curves))
	for i := range points {
		for seed, curve := range curves {
			column[seed] = curve[i]
		}
		points[i] = summary(column)
	}
	return points
}

// Record is a result as it is written out.
type Record struct {
	Name    string  `json:"name"`
	Quick   bool    `json:"quick"`
	Seconds float64 `json:"seconds"`
	Result
}

// Print writes the tables as Markdown, with the mean ± the standard deviation, and then the claims.
func (r Record) Print(w io.Writer) {
	for _, table := range r.Tables {
		fmt.Fprintf(w, "| %s | %s |\n", table.Title, strings.Join(table.Columns, " | "))
		fmt.Fprintf(w, "|%s\n", strings.Repeat("---|", len(table.Columns)+1))
		for _, row := range table.Rows {
			fmt.Fprintf(w, "| %s |", row.Name)
			for _, cell := range row.Cells {
				fmt.Fprintf(w, " %s |", cell.format(cmp.Or(table.Format, "%.4g")))
			}
			fmt.Fprintln(w)
		}
		fmt.Fprintln(w)
	}
	for _, claim := range r.Claims {
		verdict := "holds"
		if !claim.Holds {
			verdict = "does not hold"
		}
		fmt.Fprintf(w, "%s: %s\n", verdict, claim.Text)
	}
}

// Write saves the JSON and the plot in dir, and returns their paths.
func (r Record) Write(dir string) (paths [2]string, err error) {
	paths = [2]string{filepath.Join(dir, r.Name+".json"), filepath.Join(dir, r.Name+".png")}
	data, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return paths, err
	}
	if err := os.WriteFile(paths[0], append(data, '\n'), 0o644); err != nil {
		return paths, err
	}
	return paths, writePlot(paths[1], r.Panels, cmp.Or(r.Columns, len(r.Panels)))
}
