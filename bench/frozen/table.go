package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/bench/internal/must"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// Each example looks up so many ids, drawn evenly from the whole table, which is the worst case for the processor's caches.
const batchRows, ids, width, hidden = 32, 8, 16, 64

var tableSizes = []int{10_000, 1_000_000}

func measureTables(rt *onnxrt.Runtime) {
	report := func(name string, small, large float64) {
		fmt.Printf("%-20s a million rows take %.2f times 10,000  (%.0f against %.0f µs a step)\n", name, large/small, large*1e6, small*1e6)
	}
	for _, contender := range []struct {
		name   string
		method optimizer.Method
		steps  int
	}{{"ALiSE", alise.Auto(), 200}, {"EKF", vekf.Default(), 200}, {"AdamW", optimizer.DefaultAdamW(), 3}} {
		times := stepTimes(rt, contender.method, contender.steps)
		report(contender.name, times[0], times[1])
		debug.FreeOSMemory()
	}
	if *python != "" {
		times := peer("table", batchRows, ids, width, hidden, tableSizes[0], tableSizes[1])
		report("PyTorch SparseAdam", times[0], times[1])
	}
}

// stepTimes returns the median seconds of a step at each size. The sizes take turns, for so many steps at a time.
func stepTimes(rt *onnxrt.Runtime, method optimizer.Method, steps int) (medians []float64) {
	const warmUpRounds, rounds = 4, 7
	var trainers []*train.Trainer
	for _, size := range tableSizes {
		trainer := must.Get(train.New(rt, tableModel(size), train.Config{Loss: graph.CrossEntropy(), Optimizer: method, ReuseOutputs: true}))
		defer trainer.Close()
		trainers = append(trainers, trainer)
	}
	lookups, labels := make([]int64, batchRows*ids), make([]int64, batchRows)
	batch := train.Batch{"ids": tensor.MustNew(lookups, batchRows, ids), graph.Target: tensor.Vector(labels...)}
	times := make([][]time.Duration, len(trainers))
	for range warmUpRounds + rounds {
		for i, trainer := range trainers {
			start := cpuTime()
			for range steps {
				for at := range lookups {
					lookups[at] = rand.Int64N(int64(tableSizes[i]))
					labels[at/ids] = rand.Int64N(2)
				}
				must.Get(trainer.Step(context.Background(), batch))
			}
			times[i] = append(times[i], cpuTime()-start)
		}
	}
	for _, each := range times {
		medians = append(medians, slices.Sorted(slices.Values(each[warmUpRounds:]))[rounds/2].Seconds()/float64(steps))
	}
	return medians
}

// tableModel looks its ids up, and puts their rows through one hidden layer.
func tableModel(size int) *graph.Model {
	g := &onnxpb.GraphProto{Name: new("table"), Input: declare("ids", tensor.Int64, ids), Output: declare("scores", tensor.Float32, 2)}
	add := func(op, output string, inputs ...string) {
		g.Node = append(g.Node, &onnxpb.NodeProto{OpType: &op, Input: inputs, Output: []string{output}})
	}
	weight := func(name string, rows, columns int) string {
		values := make([]float32, rows*columns)
		for i := range values {
			values[i] = (rand.Float32() - 0.5) / 4
		}
		g.Initializer = append(g.Initializer, &onnxpb.TensorProto{
			Name: &name, DataType: new(int32(tensor.Float32)), Dims: []int64{int64(rows), int64(columns)}, RawData: tensor.Vector(values...).Bytes(),
		})
		return name
	}
	add("Gather", "rows", weight("table", size, width), "ids")
	add("Flatten", "flat", "rows")
	add("MatMul", "sums", "flat", weight("first", ids*width, hidden))
	add("Relu", "units", "sums")
	add("MatMul", "scores", "units", weight("second", hidden, 2))
	model := &onnxpb.ModelProto{IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}}, Graph: g}
	return must.Get(graph.Parse(must.Get(proto.Marshal(model))))
}

func declare(name string, dtype tensor.DType, columns int64) []*onnxpb.ValueInfoProto {
	shape := &onnxpb.TensorShapeProto{Dim: []*onnxpb.TensorShapeProto_Dimension{
		{Value: &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: "batch"}},
		{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: columns}},
	}}
	kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(dtype)), Shape: shape}}
	return []*onnxpb.ValueInfoProto{{Name: &name, Type: &onnxpb.TypeProto{Value: kind}}}
}
