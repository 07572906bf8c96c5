package fit_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/picture"
	_ "github.com/onnxtrain/onnxtrain/data/text"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

const keptNote = "its outputs are kept"

// sketch builds a model with two classes from lines such as "h = Gemm x w1". An attribute is written name:integer.
// The weights that they may name are listed here, and those that train begin with "head".
func sketch(t *testing.T, inputs []tensor.Spec, lines ...string) *graph.Model {
	declare := func(specs ...tensor.Spec) (infos []*onnxpb.ValueInfoProto) {
		for _, spec := range specs {
			shape := &onnxpb.TensorShapeProto{}
			for axis, size := range spec.Shape {
				dim := &onnxpb.TensorShapeProto_Dimension{Value: &onnxpb.TensorShapeProto_Dimension_DimValue{DimValue: int64(size)}}
				if shape.Dim = append(shape.Dim, dim); size == tensor.Dynamic {
					dim.Value = &onnxpb.TensorShapeProto_Dimension_DimParam{DimParam: []string{"batch", "tokens"}[axis]}
				}
			}
			kind := &onnxpb.TypeProto_TensorType{TensorType: &onnxpb.TypeProto_Tensor{ElemType: new(int32(spec.DType)), Shape: shape}}
			infos = append(infos, &onnxpb.ValueInfoProto{Name: &spec.Name, Type: &onnxpb.TypeProto{Value: kind}})
		}
		return infos
	}
	random := rand.New(rand.NewPCG(1, 2))
	draw := func(shape ...int) *tensor.Tensor {
		values := make([]float32, tensor.Elements(shape))
		for i := range values {
			values[i] = float32(random.NormFloat64() / 6)
		}
		return tensor.MustNew(values, shape...)
	}
	stored := map[string]*tensor.Tensor{
		"first": draw(3, 64), "square": draw(64, 64), "table": draw(50, 64), "filters": draw(64, 3, 8, 8),
		"head": draw(64, 2), "head.bias": draw(64), "head.square": draw(64, 64), "shift": draw(64), "gain": draw(64), "mean": draw(64),
		"variance": tensor.Vector(slices.Repeat([]float32{2}, 64)...), "half": tensor.Scalar[float32](0.5), "yes": tensor.Scalar(true),
		"rows": tensor.Vector[int64](0), "tokens": tensor.Vector[int64](1),
	}
	g := &onnxpb.GraphProto{Name: new("g"), Input: declare(inputs...), Output: declare(tensor.Spec{Name: "y", DType: tensor.Float32, Shape: []int{inputs[0].Shape[0], 2}})}
	for _, line := range lines {
		words := strings.Fields(line)
		node := &onnxpb.NodeProto{Output: strings.Split(words[0], ","), OpType: &words[2]}
		for _, word := range words[3:] {
			if name, value, ok := strings.Cut(word, ":"); ok {
				node.Attribute = append(node.Attribute, &onnxpb.AttributeProto{Name: &name, Type: onnxpb.AttributeProto_INT.Enum(), I: new(int64(value[0] - '0'))})
			} else if node.Input = append(node.Input, word); stored[word] != nil {
				weight := &onnxpb.TensorProto{Name: &word, DataType: new(int32(stored[word].DType())), RawData: stored[word].Bytes()}
				for _, size := range stored[word].Shape() {
					weight.Dims = append(weight.Dims, int64(size))
				}
				g.Initializer, stored[word] = append(g.Initializer, weight), nil
			}
		}
		g.Node = append(g.Node, node)
	}
	model := &onnxpb.ModelProto{IrVersion: new(int64(8)), OpsetImport: []*onnxpb.OperatorSetIdProto{{Version: new(int64(17))}}, Graph: g}
	return must(graph.Parse(must(proto.Marshal(model))(t)))(t)
}

// dense has two frozen layers up to "h", and a head on "z".
func dense(t *testing.T, rows int, between ...string) *graph.Model {
	inputs := []tensor.Spec{{Name: "x", DType: tensor.Float32, Shape: []int{rows, 3}}}
	return sketch(t, inputs, slices.Concat([]string{"a = MatMul x first", "b = Tanh a", "h = MatMul b square"}, between, []string{"y = MatMul z head"})...)
}

// encoder has a frozen vector for each token in "h", a mask of floats in "shares", and a head on "z".
func encoder(t *testing.T, between ...string) *graph.Model {
	matrix := []int{tensor.Dynamic, tensor.Dynamic}
	inputs := []tensor.Spec{{Name: "input_ids", DType: tensor.Int64, Shape: matrix}, {Name: "attention_mask", DType: tensor.Int64, Shape: matrix}}
	start := []string{"a = Gather table input_ids", "b = MatMul a square", "h = Tanh b", "mask = Cast attention_mask to:1", "shares = Unsqueeze mask tokens"}
	return sketch(t, inputs, slices.Concat(start, between, []string{"y = MatMul z head"})...)
}

func numberRows(t *testing.T, rows int) data.Source {
	random, text := rand.New(rand.NewPCG(3, 4)), []string{"a,b,c,weight,label"}
	for range rows {
		a := 10 * random.NormFloat64()
		text = append(text, fmt.Sprintf("%.4f,%.4f,%.4f,%d,%t", a, random.NormFloat64(), random.NormFloat64(), random.IntN(4), a > 0))
	}
	return fileOf(t, strings.Join(text, "\n"))
}

func textRows(t *testing.T) data.Source {
	random, text := rand.New(rand.NewPCG(5, 6)), []string{"text,label"}
	for range 45 {
		words := make([]string, 1+random.IntN(7))
		for i := range words {
			words[i] = fmt.Sprint("word", random.IntN(30))
		}
		text = append(text, fmt.Sprintf("%s,%t", strings.Join(words, " "), len(words) > 3))
	}
	return fileOf(t, strings.Join(text, "\n"))
}

func pictureRows(t *testing.T) data.Source {
	dir, random := t.TempDir(), rand.NewChaCha8([32]byte{})
	for i := range 45 {
		noise, path := image.NewGray(image.Rect(0, 0, 8, 8)), filepath.Join(dir, []string{"cat", "dog"}[i%2], fmt.Sprint(i, ".png"))
		must(random.Read(noise.Pix))(t)
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		file := must(os.Create(path))(t)
		check(t, errors.Join(png.Encode(file, noise), file.Close()))
	}
	return picture.Folder(dir)
}

// trainWhole is the plain loop that a run must agree with. It returns the weights and the validation loss.
func trainWhole(t *testing.T, model *graph.Model, source data.Source, c fit.Config) (map[string]*tensor.Tensor, float64) {
	c.Data.Standardize = c.Standardize
	whole := must(data.Load(t.Context(), source, must(data.NewTask(model, c.Loss, nil))(t), nil, c.Data))(t)
	defer whole.Close()
	training, validation, err := whole.Split(c.Epochs.ValidationSplit, c.Seed)
	check(t, err)
	config := train.Config{Loss: c.Loss, Optimizer: c.Optimizer, Train: c.Train, Seed: c.Seed}
	if c.Standardize {
		config.Standardize = train.Standardize{Inputs: []string{"x"}, Fixed: true}
	}
	trainer := must(train.New(orttest.Runtime(t), model, config))(t)
	defer trainer.Close()
	for batch, err := range training.Batches(data.Order{BatchSize: 32, Shuffle: true}) {
		check(t, errors.Join(err, trainer.Calibrate(batch)))
	}
	trainer.SetEpochs(int64((training.Len()+c.BatchSize-1)/c.BatchSize), 0)
	for epoch := range c.Epochs.Count {
		for batch, err := range training.Batches(data.Order{BatchSize: c.BatchSize, Shuffle: true, Augment: true, Seed: c.Seed, Epoch: epoch}) {
			must(trainer.Step(t.Context(), must(batch, err)(t)))(t)
		}
	}
	var loss, terms float64
	for batch, err := range validation.Batches(data.Order{BatchSize: c.BatchSize}) {
		result := must(trainer.Evaluate(t.Context(), must(batch, err)(t)))(t)
		loss, terms = loss+result.Loss*result.Terms, terms+result.Terms
	}
	return trainer.Weights(), loss / terms
}

func headConfig(options data.Options) fit.Config {
	return fit.Config{
		Loss: graph.CrossEntropy(), Optimizer: alise.Auto(), Train: []string{"head*"}, Seed: 3, BatchSize: 8,
		Standardize: options.Weight != "", Data: options, Epochs: fit.Epochs{Count: 3, ValidationSplit: 0.2},
	}
}

var weighedLabels = data.Options{Target: []string{"label"}, Weight: "weight"}

func TestAFrozenPartRunsOnceWithoutChangingTheResult(t *testing.T) {
	t.Parallel()
	numbers, texts, pictures := numberRows(t, 45), textRows(t), pictureRows(t)
	words := data.Options{Target: []string{"label"}, Text: []string{"text"}, Tokenizer: data.Hashing}
	const anyRows = tensor.Dynamic
	convolution := sketch(t, []tensor.Spec{{Name: "x", DType: tensor.Float32, Shape: []int{anyRows, 3, 8, 8}}}, "h = Conv x filters", "z = Flatten h", "y = MatMul z head")
	for name, c := range map[string]struct {
		model   *graph.Model
		source  data.Source
		options data.Options
		kept    bool
	}{
		"dense":            {dense(t, anyRows, "z = Tanh h"), numbers, weighedLabels, true},
		"a fixed batch":    {dense(t, 1, "z = Tanh h"), numbers, weighedLabels, true},
		"dropout":          {dense(t, anyRows, "d = Dropout h half yes", "z = Tanh d"), numbers, weighedLabels, true},
		"batch statistics": {dense(t, anyRows, "z,m,v = BatchNormalization h gain shift mean variance training_mode:1"), numbers, weighedLabels, true},
		"a trained bias":   {dense(t, anyRows, "i = Tanh h", "j = MatMul i square", "z = Add j head.bias"), numbers, weighedLabels, true},
		"mixed rows":       {dense(t, anyRows, "z = Softmax h axis:0"), numbers, weighedLabels, false},
		"pooled text":      {encoder(t, "p = MatMul shares h", "z = Flatten p"), texts, words, true},
		"tokens":           {encoder(t, "i = MatMul h head.square", "p = MatMul shares i", "z = Flatten p"), texts, words, true},
		"pooled padding":   {encoder(t, "z = ReduceSum h tokens keepdims:0"), texts, words, false},
		"padding later":    {encoder(t, "i = MatMul h head.square", "z = ReduceSum i tokens keepdims:0"), texts, words, false},
		"pictures":         {convolution, pictures, data.Options{}, true},
		"changed pictures": {convolution, pictures, data.Options{ImageAugment: []string{"flip"}}, true},
	} {
		t.Run(name, func(t *testing.T) {
			var told events
			config := headConfig(c.options)
			config.Observe = told.observe
			result := must(fit.Train(t.Context(), orttest.Runtime(t), c.model, c.source, config))(t)
			if told.say(keptNote) != c.kept {
				t.Errorf("outputs are kept: %t, want %t", !c.kept, c.kept)
			}
			weights, loss := trainWhole(t, c.model, c.source, config)
			if got := result.Validation["loss"]; !(math.Abs(got-loss) < 1e-5) {
				t.Errorf("the validation loss is %v, want %v", got, loss)
			}
			wantWeights(t, result.Model, weights)
		})
	}
}

// ranks is one member of a group of two goroutines.
type ranks struct {
	rank  int
	boxes [2]chan any
}

func (r ranks) Rank() int                      { return r.rank }
func (ranks) Size() int                        { return 2 }
func (ranks) Agree(map[string]string) error    { return nil }
func (ranks) Broadcast([]byte) ([]byte, error) { return nil, nil }

func (r ranks) Sum(_ context.Context, values []float32) error        { return sumOver(r, values) }
func (r ranks) SumFloat64(_ context.Context, values []float64) error { return sumOver(r, values) }

func sumOver[T float32 | float64](r ranks, values []T) error {
	r.boxes[1-r.rank] <- slices.Clone(values)
	for i, value := range (<-r.boxes[r.rank]).([]T) {
		values[i] += value
	}
	return nil
}

func TestRanksKeepOutputsToo(t *testing.T) {
	t.Parallel()
	model, source, config := dense(t, tensor.Dynamic, "z = Tanh h"), numberRows(t, 45), headConfig(weighedLabels)
	weights, _ := trainWhole(t, model, source, config)
	boxes, runtime := [2]chan any{make(chan any, 1), make(chan any, 1)}, orttest.Runtime(t)
	var group sync.WaitGroup
	for rank := range boxes {
		var told events
		own := config
		own.Epochs.Group, own.Observe = ranks{rank, boxes}, told.observe
		group.Go(func() {
			result, err := fit.Train(t.Context(), runtime, model, source, own)
			if err != nil || !told.say(keptNote) {
				t.Errorf("rank %d kept no outputs: %v", rank, err)
				return
			}
			wantWeights(t, result.Model, weights)
		})
	}
	group.Wait()
}

func wantWeights(t *testing.T, model *graph.Model, weights map[string]*tensor.Tensor) {
	for name, want := range weights {
		got, err := model.Value(name)
		if err != nil || !slices.EqualFunc(got.Float32s(), want.Float32s(), func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-5 }) {
			t.Errorf("%s differs from that of the whole model: %v", name, err)
		}
	}
}

func TestAFullCacheAndARestartChangeNoBit(t *testing.T) {
	t.Parallel()
	var told events
	model, source, config := dense(t, tensor.Dynamic, "z = Tanh h"), numberRows(t, 1600), headConfig(weighedLabels)
	config.BatchSize, config.Epochs.Count = 70, 2
	straight := must(fit.Train(t.Context(), orttest.Runtime(t), model, source, config))(t)

	config.Dir, config.MaxSteps, config.Data.MemoryMB, config.Observe = t.TempDir(), 7, 1, told.observe
	must(fit.Train(t.Context(), orttest.Runtime(t), model, source, config))(t)
	config.MaxSteps = 0
	resumed := must(fit.Train(t.Context(), orttest.Runtime(t), model, source, config))(t)
	if !told.say("have filled") || bytesOf(t, resumed.Model) != bytesOf(t, straight.Model) {
		t.Error("the run must fill its cache, and still end with the same model")
	}
}
