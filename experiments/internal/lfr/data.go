package lfr

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

// The columns of UCI Adult. Column 2 is a sampling weight, and is left out.
const adultColumns, sexColumn, incomeColumn = 15, 9, 14

var (
	numericColumns     = []int{0, 4, 10, 11, 12}
	categoricalColumns = []int{1, 3, 5, 6, 7, 8, 13}
)

// people is a table with a row of features for each person, a label, and a group. Both are 0 or 1.
type people struct {
	features       []float32
	width          int
	labels, groups []float32
}

// share returns the part of the people that is in group 1.
func (p people) share() float32 {
	var members float64
	for _, group := range p.groups {
		members += float64(group)
	}
	return float32(members / float64(len(p.groups)))
}

// synthetic makes people whose group shows in their features and sways their label.
func synthetic() people {
	const rows, width = 2000, 8
	random := lab.Random(1)
	p := people{features: lab.Normal(random, rows*width, 1), width: width}
	for row := range slices.Chunk(p.features, width) {
		group := indicator(random.Float64() < 1.0/3)
		row[0] += 2 * group
		p.groups = append(p.groups, group)
		p.labels = append(p.labels, indicator(float64(row[0]/4+2*row[1])+random.NormFloat64() > 1))
	}
	return p
}

func indicator(condition bool) float32 {
	if condition {
		return 1
	}
	return 0
}

// readAdult standardises the numbers and gives each category a column of its own.
func readAdult(path string) (people, error) {
	records, err := readRecords(path)
	if err != nil {
		return people{}, err
	}
	var columns [][]float32
	for _, column := range numericColumns {
		values, err := standardised(records, column)
		if err != nil {
			return people{}, err
		}
		columns = append(columns, values)
	}
	for _, column := range categoricalColumns {
		columns = append(columns, oneHot(records, column)...)
	}
	p := people{width: len(columns)}
	for row, record := range records {
		for _, column := range columns {
			p.features = append(p.features, column[row])
		}
		sex, income := record[sexColumn], strings.TrimSuffix(record[incomeColumn], ".")
		if sex != "Female" && sex != "Male" || income != ">50K" && income != "<=50K" {
			return people{}, fmt.Errorf("row %d has sex %q and income %q, want Female or Male, and >50K or <=50K", row+1, sex, income)
		}
		p.groups, p.labels = append(p.groups, indicator(sex == "Female")), append(p.labels, indicator(income == ">50K"))
	}
	if share := p.share(); !(share > 0 && share < 1) {
		return people{}, fmt.Errorf("its %d rows do not hold both sexes", len(records))
	}
	return p, nil
}

// readRecords takes the file, or a folder that holds it under one of its usual names.
func readRecords(path string) ([][]string, error) {
	for _, name := range []string{"adult.data", "adult-train.csv"} {
		if _, err := os.Stat(filepath.Join(path, name)); err == nil {
			path = filepath.Join(path, name)
		}
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord, reader.TrimLeadingSpace = adultColumns, true
	return reader.ReadAll()
}

func standardised(records [][]string, column int) ([]float32, error) {
	values := make([]float64, len(records))
	for row, record := range records {
		number, err := strconv.Atoi(record[column])
		if err != nil {
			return nil, fmt.Errorf("row %d has %q in column %d, want a whole number", row+1, record[column], column+1)
		}
		values[row] = float64(number)
	}
	scaled := make([]float32, len(values))
	if mean, deviation := stat.MeanStdDev(values, nil); deviation > 0 {
		for row, value := range values {
			scaled[row] = float32((value - mean) / deviation)
		}
	}
	return scaled, nil
}

// oneHot leaves a missing value, "?", as all zeros.
func oneHot(records [][]string, column int) (columns [][]float32) {
	places := map[string]int{}
	for row, record := range records {
		category := record[column]
		if category == "?" {
			continue
		}
		if _, seen := places[category]; !seen {
			places[category] = len(columns)
			columns = append(columns, make([]float32, len(records)))
		}
		columns[places[category]][row] = 1
	}
	return columns
}
