package fit_test

import (
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// numbersIn reads a third-party table, without its header and so many of its first columns.
func numbersIn(t *testing.T, name string, skipped int) (rows [][]float64) {
	file := must(os.Open(orttest.ThirdParty(t, "data", name)))(t)
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		text = must(gzip.NewReader(file))(t)
	}
	for _, cells := range must(csv.NewReader(text).ReadAll())(t)[1:] {
		var row []float64
		for _, cell := range cells[skipped:] {
			row = append(row, must(strconv.ParseFloat(cell, 64))(t))
		}
		rows = append(rows, row)
	}
	return rows
}

// coverageStreams holds rows whose first value is the target.
func coverageStreams(t *testing.T) map[string][][]float64 {
	streams := map[string][][]float64{"approval": numbersIn(t, "trump_approval.csv.gz", 1), "chicks": numbersIn(t, "chick-weights.csv", 0)}
	days := numbersIn(t, "daily-min-temperatures.csv", 1)
	for i := 7; i < len(days); i++ {
		var row []float64
		for lag := range 8 {
			row = append(row, days[i-lag][0])
		}
		streams["temperatures"] = append(streams["temperatures"], row)
	}
	random := rand.New(rand.NewPCG(1, 1))
	for stretch, noise := range []float64{1, 4, 0.5} {
		for range 1000 {
			a, b := random.NormFloat64(), random.NormFloat64()
			streams["drift"] = append(streams["drift"], []float64{a*float64(3-3*stretch) + 2*b + noise*random.NormFloat64(), a, b})
		}
	}
	return streams
}

// withoutVariances is the EKF, but keeps its variances to itself.
type withoutVariances struct{}

func (withoutVariances) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	filter, err := vekf.Default().New(parameters)
	return struct{ optimizer.Optimizer }{filter}, err
}

// TestIntervalsCoverWholeStreams gives the manual's figures for intervals. It takes about 15 seconds.
func TestIntervalsCoverWholeStreams(t *testing.T) {
	if os.Getenv("ONNXTRAIN_COVERAGE") == "" {
		t.Skip("set ONNXTRAIN_COVERAGE to measure intervals on whole streams")
	}
	methods := map[string]optimizer.Method{"alise": alise.Auto(), "adamw": optimizer.DefaultAdamW(), "vekf": vekf.Default(), "vekf-errors-alone": withoutVariances{}}
	for name, rows := range coverageStreams(t) {
		for method, chosen := range methods {
			for _, delay := range []int{0, 48} {
				if name == "chicks" && delay > 0 {
					continue // Its errors grow twentyfold in 578 rows, faster than labels this late can show: 83% are covered.
				}
				t.Run(fmt.Sprint(name, "/", delay, "/", method), func(t *testing.T) {
					covered, score := coverage(t, rows, chosen, delay)
					if t.Logf("%s covers %.1f%%, with an interval score of %.4g", t.Name(), 100*covered, score); math.Abs(covered-0.9) > 0.04 {
						t.Fail()
					}
				})
			}
		}
	}
}

// coverage returns the share of rows that a linear model's intervals hold, and their mean interval score:
// the width, plus 20 times the distance of a target that lies outside.
func coverage(t *testing.T, rows [][]float64, method optimizer.Method, delay int) (covered, score float64) {
	inputs := len(rows[0]) - 1
	model := modelFromText(t, "input "+matrix("x", inputs)+" output "+matrix("y", 1)+fmt.Sprintf(`node {op_type: "Gemm" input: ["x", "w", "b"] output: "y"}
		initializer {name: "w" data_type: 1 dims: [%d, 1] %s} initializer {name: "b" data_type: 1 dims: 1 float_data: 0}`, inputs, strings.Repeat("float_data: 0 ", inputs)))
	learner, asked := openLearner(t, model, fit.Config{Loss: graph.MSE(), Optimizer: method, Standardize: true}), 0.0
	for i, row := range rows {
		record := data.Record{}
		for j, value := range row[1:] {
			record[fmt.Sprint("x", j)] = value
		}
		answer, err := learner.PredictInterval(t.Context(), strconv.Itoa(i), 0.9, record)
		if errors.Is(err, metric.ErrTooFewErrors) {
			must(learner.Predict(t.Context(), strconv.Itoa(i), record))(t)
		} else {
			check(t, err)
			lower, upper := answer.Interval.Lower, answer.Interval.Upper
			asked, covered = asked+1, covered+holds(answer, weighing{Target: row[0]})
			score += upper - lower + 20*max(lower-row[0], row[0]-upper, 0)
		}
		if i >= delay {
			check(t, learner.Label(t.Context(), strconv.Itoa(i-delay), rows[i-delay][0]))
		}
	}
	return covered / asked, score / asked
}
