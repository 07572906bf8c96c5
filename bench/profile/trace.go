package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

const linesShown = 25

// event is one entry of ONNX Runtime's trace.
type event struct {
	Name         string
	Microseconds float64 `json:"dur"`
	Args         struct {
		Operator string             `json:"op_name"`
		Node     string             `json:"node_index"`
		Inputs   []map[string][]int `json:"input_type_shape"`
	}
}

func summarize(trace string) error {
	data, err := os.ReadFile(trace)
	if err != nil {
		return err
	}
	var events []event
	if err := json.Unmarshal(data, &events); err != nil {
		return err
	}
	// A node's fastest run is the one that other work disturbed least.
	fastest := map[string]event{}
	for _, e := range events {
		if best, seen := fastest[e.Args.Node]; strings.HasSuffix(e.Name, "_kernel_time") && (!seen || e.Microseconds < best.Microseconds) {
			fastest[e.Args.Node] = e
		}
	}
	show("By operator", fastest, func(e event) string { return e.Args.Operator })
	show("By operator and input shapes", fastest, event.signature)
	return nil
}

func (e event) signature() string {
	text := e.Args.Operator
	for _, input := range e.Args.Inputs[:min(2, len(e.Args.Inputs))] {
		for _, shape := range input {
			text += fmt.Sprint(" ", shape)
		}
	}
	return text
}

func show(title string, nodes map[string]event, group func(event) string) {
	milliseconds, total := map[string]float64{}, 0.0
	for _, e := range nodes {
		milliseconds[group(e)] += e.Microseconds / 1000
		total += e.Microseconds / 1000
	}
	names := slices.SortedFunc(maps.Keys(milliseconds), func(a, b string) int { return cmp.Compare(milliseconds[b], milliseconds[a]) })
	fmt.Printf("\n%s, of %.2f ms\n", title, total)
	for _, name := range names[:min(linesShown, len(names))] {
		fmt.Printf("%9.2f ms %3.0f%%  %s\n", milliseconds[name], 100*milliseconds[name]/total, name)
	}
}
