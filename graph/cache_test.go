package graph_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/graph/internal/onnxfile"
	"github.com/onnxtrain/onnxtrain/tensor"
)

const (
	pastKey, pastValue = "past_key_values.0.key", "past_key_values.0.value"
	headSize           = 8
)

// decoders holds ways to attend causally from "q", "k" and "v" to "a", with one head and a cache.
var decoders = map[string]func(s *sketch) *sketch{
	"GroupQueryAttention": func(s *sketch) *sketch {
		return s.ints("one", 1).nodes("count = ReduceSum attention_mask one", attributes{"keepdims": 0}).
			nodes("last = Sub count one; last32 = Cast last", attributes{"to": 6}).
			nodes("size = Shape attention_mask; total = Gather size one; total32 = Cast total", attributes{"to": 6}).
			nodes("a present.0.key present.0.value = com.microsoft.GroupQueryAttention q k v "+pastKey+" "+pastValue+" last32 total32",
				attributes{"num_heads": 1, "kv_num_heads": 1})
	},
	"MultiHeadAttention": func(s *sketch) *sketch {
		return s.nodes("a present.0.key present.0.value = com.microsoft.MultiHeadAttention q k v - - - "+pastKey+" "+pastValue,
			attributes{"num_heads": 1, "unidirectional": 1})
	},
	"spelled out": func(s *sketch) *sketch {
		return s.ints("one", 1).number("scale", 0.35355339).number("far", -1e9).
			nodes("q4 = Unsqueeze q one; k4 = Unsqueeze k one; v4 = Unsqueeze v one").
			nodes("present.0.key = Concat "+pastKey+" k4", attributes{"axis": 2}).nodes("present.0.value = Concat "+pastValue+" v4", attributes{"axis": 2}).
			nodes("turned = Transpose present.0.key", attributes{"perm": []int64{0, 1, 3, 2}}).
			nodes("past = Shape "+pastKey, attributes{"start": 2, "end": 3}).
			nodes("raw = MatMul q4 turned; scores = Mul raw scale; size = Shape scores; all = Expand far size; next = Add past one; later = Trilu all next").
			nodes("masked = Add scores later; weights = Softmax masked; a4 = MatMul weights present.0.value; a = Squeeze a4 one")
	},
}

func decoder(attend func(s *sketch) *sketch) *graph.Model {
	s := newSketch(18).typedInput("input_ids", tensor.Int64, dyn, dyn).typedInput("attention_mask", tensor.Int64, dyn, dyn).
		input(pastKey, dyn, 1, dyn, headSize).input(pastValue, dyn, 1, dyn, headSize).weight("embed.weight", 5, headSize).
		weight("q.weight", headSize, headSize).weight("k.weight", headSize, headSize).weight("v.weight", headSize, headSize).weight("out.weight", headSize, 5).
		nodes("x = Gather embed.weight input_ids; q = MatMul x q.weight; k = MatMul x k.weight; v = MatMul x v.weight")
	return attend(s).nodes("logits = MatMul a out.weight").output("logits", "present.0.key", "present.0.value").model()
}

func tokens(rows int, ids ...int64) batch {
	return batch{"input_ids": tensor.MustNew(ids, rows, len(ids)/rows), "attention_mask": tensor.MustNew(slices.Repeat([]int64{1}, len(ids)), rows, len(ids)/rows)}
}

func TestLanguageModelsTrainWithoutACacheAndExportWithOne(t *testing.T) {
	loss, b := graph.Loss{Kind: graph.LossNextToken}, tokens(2, 1, 2, 3, 4, 0, 2)
	b[graph.Target] = tensor.MustNew([]int64{2, 3, 1, 0, 2, -100}, 2, 3)
	longer := tokens(1, 4, 1, 2, 3)
	longer[graph.Target] = tensor.MustNew([]int64{1, 2, 3, 0}, 1, 4)
	want := gradientOf(t, decoder(decoders["spelled out"]), loss, longer)
	for name, attend := range decoders {
		t.Run(name, func(t *testing.T) {
			m := decoder(attend)
			if len(m.Inputs()) != 2 || len(m.Outputs()) != 1 {
				t.Fatalf("it takes %v and gives %v", m.Inputs(), m.Outputs())
			}
			sameResult(t, run(t, m, compile(t, m, graph.Request{Pass: graph.PassGradient, Loss: loss, Example: b}), longer), want)

			adapted, trained := must(m.WithLoRA(graph.LoRA{Rank: 2, Alpha: 2})), batch{"k.weight.lora_B": noise(2, headSize)}
			export := must(adapted.ForInference(trained))
			if inputs := onnxfile.Inputs(protoOf(export).Graph); len(inputs) != 4 {
				t.Fatalf("the export takes %v", inputs)
			}
			prompt := tokens(1, 4, 1)
			prompt[pastKey], prompt[pastValue] = filled(0, 1, 1, 0, headSize), filled(0, 1, 1, 0, headSize)
			cache, next := stock(t, export, prompt), tokens(1, 4, 1, 2)
			whole := predict(t, must(adapted.WithValues(trained)), next)["logits"]
			maps.Copy(next, batch{"input_ids": tokens(1, 2)["input_ids"], pastKey: cache["present.0.key"], pastValue: cache["present.0.value"]})
			near(t, "the scores after a cached prompt", stock(t, export, next)["logits"].Float32s(), whole[2*5:])
		})
	}
}
