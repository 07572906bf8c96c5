package train_test

import (
	"encoding/csv"
	"errors"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/models"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// site returns rows of one linear law, around a centre and with a spread of its own. The last column
// is constant within a site.
func site(centre, spread float64, count int) train.Batch {
	random := rand.New(rand.NewPCG(uint64(centre), 2))
	var inputs, targets []float32
	for range count {
		x := [5]float64{centre + spread*random.NormFloat64(), random.NormFloat64(), spread * random.NormFloat64(), random.NormFloat64(), 100 * centre}
		for _, value := range x {
			inputs = append(inputs, float32(value))
		}
		targets = append(targets, float32(2*x[0]-x[1]+x[2]/2+x[4]/100+3))
	}
	return train.Batch{"input": tensor.MustNew(inputs, count, 5), graph.Target: tensor.MustNew(targets, count, 1)}
}

func fitSite(t *testing.T, batch train.Batch) *train.Trainer {
	trainer := newTrainer(t, corpusModel(linearCase), train.Config{
		Loss: graph.MSE(), Optimizer: optimizer.SGD{LearningRate: 0.3}, Standardize: train.Standardize{Inputs: []string{"input"}, Target: true, Fixed: true},
	})
	check(t, trainer.Calibrate(batch))
	for range 60 {
		must(trainer.Step(t.Context(), batch))
	}
	return trainer
}

func TestAnAverageOfLinearModelsFitsEverySiteAndCanBeAdopted(t *testing.T) {
	near, far := site(0, 1, 100), site(20, 5, 300)
	device := fitSite(t, near)
	merged := must(graph.Average([]*graph.Model{must(device.Model()), must(fitSite(t, far).Model())}, []float64{100, 300}))
	check(t, device.Adopt(merged))
	var sum, squares float64
	for _, batch := range []train.Batch{near, far} {
		inputs := train.Batch{"input": batch["input"]}
		wantClose(t, "the average", orttest.RunStock(t, must(merged.Bytes()), inputs)["output"], batch[graph.Target], 1e-3)
		wantClose(t, "the device", must(device.Predict(t.Context(), inputs))["output"], batch[graph.Target], 1e-3)
		for row := range batch["input"].Shape()[0] {
			x := batch["input"].At(5 * row)
			sum, squares = sum+x/400, squares+x*x/400
		}
	}
	scaling, _ := merged.Scaling("input")
	wantNear(t, "the mean", scaling.Mean.At(0), sum)
	wantNear(t, "the deviation", scaling.Deviation.At(0), math.Sqrt(squares-sum*sum))
}

func TestDevicesWhoseSensorsHaveOtherOffsetsShareAClassifier(t *testing.T) {
	var pixels []float32
	var labels []int64
	for _, row := range must(csv.NewReader(must(models.Files.Open("digits.csv"))).ReadAll())[1:601] {
		for _, cell := range row[:64] {
			pixels = append(pixels, float32(must(strconv.Atoi(cell))))
		}
		labels = append(labels, int64(must(strconv.Atoi(row[64]))))
	}
	for i := len(pixels) / 2; i < len(pixels); i++ {
		pixels[i] += 20
	}
	all := train.Batch{"input": tensor.MustNew(pixels, 600, 64), graph.Target: tensor.Vector(labels...)}
	config := train.Config{Loss: graph.CrossEntropy(), Optimizer: optimizer.SGD{LearningRate: 0.1, Momentum: 0.9}}
	config.Standardize = train.Standardize{Inputs: []string{"input"}, Fixed: true}
	var exports []*graph.Model
	for _, own := range []train.Batch{rows(all, 0, 300), rows(all, 300, 600)} {
		device := newTrainer(t, must(graph.OpenFS(models.Files, "digits_mlp.onnx")), config)
		check(t, device.Calibrate(own))
		for range 100 {
			must(device.Step(t.Context(), own))
		}
		exports = append(exports, must(device.Model()))
	}
	merged := newTrainer(t, must(graph.Average(exports, []float64{1, 1})), train.Config{Loss: graph.CrossEntropy()})
	scorer := metric.NewScorer(metric.TargetOf(graph.CrossEntropy()))
	scorer.Add(must(merged.Evaluate(t.Context(), all)).Against(all[graph.Target]))
	if t.Log(scorer.Scores()); scorer.Scores()[metric.Accuracy] < 0.9 {
		t.Error("the average is far worse than each device on its own rows")
	}
}

func TestAnAveragePoolsBatchNormAndKeepsWhatIsFrozen(t *testing.T) {
	model, batch := corpusModel(batchNormCase), corpusBatch(batchNormCase)
	trained := must(model.Select(nil, nil))
	config := train.Config{Loss: graph.CrossEntropy(), Freeze: trained[:1]}
	device, other := newTrainer(t, model, config), newTrainer(t, model, config)
	must(device.Step(t.Context(), batch))
	must(other.Step(t.Context(), noisy(batch, 1)))
	a, b := must(device.Model()), must(other.Model())
	merged, variances := must(graph.Average([]*graph.Model{a, b}, []float64{1, 3})), 0
	for _, weight := range merged.Weights() {
		x, y := must(a.Value(weight.Name)).At(0), must(b.Value(weight.Name)).At(0)
		want := x/4 + 3*y/4
		if layer, isVariance := strings.CutSuffix(weight.Name, "running_var"); isVariance {
			gap := must(a.Value(layer+"running_mean")).At(0) - must(b.Value(layer+"running_mean")).At(0)
			want, variances = want+3*gap*gap/16, variances+1
		}
		wantClose(t, weight.Name, tensor.Scalar(must(merged.Value(weight.Name)).At(0)), tensor.Scalar(want), 2e-7)
	}
	if check(t, device.Adopt(merged)); variances == 0 || must(device.Model()).Hash() != merged.Hash() {
		t.Errorf("the device differs from what it adopted, or the model has no variances (%d)", variances)
	}

	unfrozen, before := newTrainer(t, model, train.Config{Loss: graph.CrossEntropy()}), state(t, device)
	must(unfrozen.Step(t.Context(), batch))
	for phrase, export := range map[string]*graph.Model{trained[0]: must(unfrozen.Model()), "inputs and outputs": corpusModel(linearCase)} {
		if err := device.Adopt(export); !errors.Is(err, graph.ErrInvalidInput) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got %v, want a refusal that names %s", err, phrase)
		}
	}
	wantSameState(t, device, before)
}

func TestAdoptingKeepsTheFastDriftUntilItFades(t *testing.T) {
	for name, method := range map[string]optimizer.Method{"variational": vekf.Default(), "full": vekf.DefaultFull(), "fixed rate": vekf.DefaultFixedRate()} {
		t.Run(name, func(t *testing.T) {
			model := corpusModel(linearCase)
			device := newTrainer(t, model, train.Config{Loss: graph.MSE(), Optimizer: method})
			must(device.Step(t.Context(), site(0, 1, 4)))
			report, start := device.Report(), must(model.Value("bias"))
			learned := device.Weights()["bias"].At(0) - start.At(0)
			check(t, device.Adopt(model))
			if kept := (device.Weights()["bias"].At(0) - start.At(0)) / learned; !(0.01 < kept && kept < 0.99) {
				t.Errorf("a share of %v of the step is left, want its fast part", kept)
			}
			for key, value := range device.Report() {
				wantNear(t, key, value, report[key])
			}
			check(t, device.Advance(2000))
			wantClose(t, "the bias", device.Weights()["bias"], start, 1e-5)
		})
	}
}
