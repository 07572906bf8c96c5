package train_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

const tableRows, tableWidth = 4096, 16

// lookUpTwo looks up two ids, which come as floats, in a table that is just large enough to be skipped.
func lookUpTwo() *graph.Model {
	random := rand.New(rand.NewPCG(1, 2))
	weight := func(name string, rows, columns int64) *onnxpb.TensorProto {
		values := make([]float32, rows*columns)
		for i := range values {
			values[i] = float32(random.NormFloat64() / 4)
		}
		return &onnxpb.TensorProto{Name: &name, Dims: []int64{rows, columns}, DataType: new(int32(tensor.Float32)), FloatData: values}
	}
	cast := node("Cast", "ids", "x")
	cast.Attribute = []*onnxpb.AttributeProto{{Name: new("to"), Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(tensor.Int32))}}
	return modelOf(tensor.Float32, 2, 1, []*onnxpb.TensorProto{weight("table", tableRows, tableWidth), weight("w", 2*tableWidth, 1)},
		cast, node("Gather", "rows", "table", "ids"), node("Flatten", "flat", "rows"), node("MatMul", "y", "flat", "w"))
}

func idBatch(seed int) train.Batch {
	random := rand.New(rand.NewPCG(3, uint64(seed)))
	ids, targets := make([]float32, 10), make([]float32, 5)
	for i := range ids {
		ids[i] = float32(random.IntN(40) - 20)
		targets[i/2] += ids[i] / 10
	}
	return train.Batch{"x": tensor.MustNew(ids, 5, 2), graph.Target: tensor.MustNew(targets, 5, 1)}
}

// everyRow hides from a method which parameters are tables.
type everyRow struct{ optimizer.Method }

func (e everyRow) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	parameters = slices.Clone(parameters)
	for i := range parameters {
		parameters[i].Rows = nil
	}
	return e.Method.New(parameters)
}

func TestASkippedTableIsReadAsTheDenseFilterLeavesIt(t *testing.T) {
	model, ctx := lookUpTwo(), t.Context()
	var trainers []*train.Trainer
	for _, method := range []optimizer.Method{vekf.Default(), everyRow{vekf.Default()}} {
		trainer := newTrainer(t, model, train.Config{Loss: graph.MSE(), Optimizer: method, ClipNorm: 2})
		for step := range 20 {
			if step%3 == 1 {
				must(trainer.Accumulate(ctx, idBatch(100+step)))
			}
			must(trainer.Step(ctx, idBatch(step)))
		}
		check(t, trainer.Advance(20))
		trainers = append(trainers, trainer)
	}
	skipping, dense, batch := trainers[0], trainers[1], idBatch(19)
	if bytes.Equal(state(t, skipping), state(t, dense)) {
		t.Fatal("no row was skipped")
	}
	restored := must(train.New(nil, model, train.Config{}))
	check(t, restored.Load(must(train.ReadCheckpoint(bytes.NewReader(state(t, skipping))))))
	wantAllClose(t, must(skipping.Predict(ctx, batch)), must(dense.Predict(ctx, batch)), 1e-5)
	wantAllClose(t, skipping.Weights(), dense.Weights(), 1e-5)
	wantAllClose(t, restored.Weights(), skipping.Weights(), 0)
	wantClose(t, "the export", must(must(skipping.Model()).Value("table")), skipping.Weights()["table"], 0)
	for _, trainer := range trainers {
		check(t, trainer.SetWeights(map[string]*tensor.Tensor{"w": must(model.Value("w"))}))
	}
	wantAllClose(t, skipping.Weights(), dense.Weights(), 1e-5)

	batch["x"].Float32s()[3] = tableRows
	if _, err := skipping.Step(ctx, batch); !errors.Is(err, graph.ErrInvalidInput) {
		t.Errorf("an id beyond the table gave %v", err)
	}
}

func TestReadingASkippedTableChangesNothing(t *testing.T) {
	for _, method := range []optimizer.Method{alise.Auto(), vekf.Default()} {
		model, ctx, config := lookUpTwo(), t.Context(), train.Config{Loss: graph.MSE(), Optimizer: method}
		quiet, busy := newTrainer(t, model, config), newTrainer(t, model, config)
		var readers sync.WaitGroup
		for step := range 12 {
			readers.Go(func() { must(busy.Predict(ctx, idBatch(step))) })
			must(quiet.Step(ctx, idBatch(step)))
			if must(busy.Step(ctx, idBatch(step))); step == 5 {
				readers.Wait()
				saved := must(train.ReadCheckpoint(bytes.NewReader(state(t, busy))))
				busy = newTrainer(t, model, config)
				check(t, busy.Load(saved))
			}
		}
		readers.Wait()
		wantSameState(t, busy, state(t, quiet))
		wantAllClose(t, must(busy.Predict(ctx, idBatch(0))), must(quiet.Predict(ctx, idBatch(0))), 0)
	}
}

func TestAGroupSkipsTheRowsThatNoMemberHas(t *testing.T) {
	model, config := lookUpTwo(), train.Config{Loss: graph.MSE(), Optimizer: vekf.Default()}
	alone := newTrainer(t, model, config)
	var pair []*train.Trainer
	for _, config.Reducer = range newGroup(2) {
		pair = append(pair, newTrainer(t, model, config))
	}
	for step := range 5 {
		must(alone.Step(t.Context(), idBatch(step)))
		_, errs := stepTogether(t.Context(), pair, idBatch(step), 2)
		check(t, errors.Join(errs[:]...))
	}
	wantSameState(t, pair[0], state(t, pair[1]))
	wantAllClose(t, pair[0].Weights(), alone.Weights(), 1e-5)
}
