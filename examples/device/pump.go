package main

import (
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data"
)

// The pump's life repeats after this many rows, which come a minute apart. In each cycle a sensor
// glitches, the device is off for a week, the seasons turn, and a technician swaps the two labels.
const (
	cycle                = 10_000
	glitchAt, gapAt      = 2000, 3000
	wrongFrom, wrongTill = 6000, 6300
)

// reading returns what the sensors say at a row, and what a technician would later find.
func reading(row int) (record data.Record, state string) {
	random := rand.New(rand.NewPCG(1, uint64(row)))
	season := math.Sin(2 * math.Pi * float64(row) / cycle)
	heat, load, vibration := 60+8*season+10*random.NormFloat64(), random.Float64(), 2+random.ExpFloat64()
	if state = "fine"; (heat-60)/10+3*load*load+(vibration-3)+0.1*season+0.3*random.NormFloat64() > 1.2 {
		state = "strained"
	}
	if row%cycle == glitchAt {
		heat = 65535
	}
	minute := row + (row+cycle-gapAt)/cycle*7*24*60
	return data.Record{"id": strconv.Itoa(row), "minute": minute, "heat": heat, "load": load, "vibration": vibration}, state
}

// report returns the label that reaches the device for a row.
func report(row int) data.Record {
	_, state := reading(row)
	if at := row % cycle; wrongFrom <= at && at < wrongTill {
		state = map[string]string{"fine": "strained", "strained": "fine"}[state]
	}
	return data.Record{"id": strconv.Itoa(row), "state": state}
}

// checked returns rows from a whole year whose labels are known to be right. Each set has its own rows.
func checked(set, rows int) data.Source {
	records := make([]data.Record, rows)
	for i := range records {
		record, state := reading(set<<24 + i*cycle/rows + 1)
		records[i], record["state"] = record, state
	}
	return data.Records(records)
}
