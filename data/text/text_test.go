package text_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/table"
	_ "github.com/onnxtrain/onnxtrain/data/text"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// The ids in these tests are those of testdata/tokenizer.json:
//
//	0 [PAD]  1 [UNK]  2 [CLS]  3 [SEP]  4 good  5 bad  6 film  7 ann  8 ##a  9 user  10 assistant  11 <end>
const tokenizerPath = "testdata/tokenizer.json"

func input(name string, width int) tensor.Spec {
	return tensor.Spec{Name: name, DType: tensor.Int64, Shape: []int{tensor.Dynamic, width}}
}

func task(kind graph.LossKind, output ...int) data.Task {
	return data.Task{
		Inputs: []tensor.Spec{input("input_ids", tensor.Dynamic), input("attention_mask", tensor.Dynamic), input("token_type_ids", tensor.Dynamic)},
		Output: tensor.Spec{Name: "output", DType: tensor.Float32, Shape: append([]int{tensor.Dynamic}, output...)},
		Kind:   graph.TargetClasses,
		Loss:   graph.Loss{Kind: kind, ClassAxis: new(-1), IgnoreLabel: new(int64(-100))},
	}
}

var (
	classifier = task(graph.LossCrossEntropy, 2)
	tagger     = task(graph.LossCrossEntropy, tensor.Dynamic, 2)
	writer     = task(graph.LossNextToken, tensor.Dynamic, 12)
	embedder   = task(graph.LossContrastive, tensor.Dynamic, 2)
)

func reading(columns ...string) data.Options {
	return data.Options{Text: columns, Tokenizer: tokenizerPath}
}

func source(t *testing.T, content string) data.Source {
	path := filepath.Join(t.TempDir(), "rows")
	must(t, os.WriteFile(path, []byte(content), 0o666))
	return table.File(path, table.Options{})
}

func load(t *testing.T, content string, task data.Task, o data.Options) *data.Set {
	t.Helper()
	set, err := data.Load(t.Context(), source(t, content), task, nil, o)
	must(t, err)
	t.Cleanup(func() { must(t, set.Close()) })
	return set
}

func first(t *testing.T, set *data.Set, rows int) data.Batch {
	t.Helper()
	batch, err := set.Example(rows)
	must(t, err)
	return batch
}

// want compares a tensor with its values, whose rows are divided by a bar.
func want(t *testing.T, batch data.Batch, name, values string) {
	t.Helper()
	value := batch[name]
	if value == nil {
		t.Fatalf("the batch has no %s", name)
	}
	var got []string
	for i := range value.Len() {
		if shape := value.Shape(); len(shape) > 1 && i > 0 && i%shape[1] == 0 {
			got = append(got, "|")
		}
		got = append(got, fmt.Sprintf("%.4g", value.At(i)))
	}
	if strings.Join(got, " ") != values {
		t.Errorf("%s is %s, want %s", name, strings.Join(got, " "), values)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestBatchesArePaddedToTheirLongestRow(t *testing.T) {
	set := load(t, "id,text,target\n1,Good,yes\n2,bad film,no\n3,NA,no\n4,good good good good good,yes\n", classifier, reading("text"))
	batch := first(t, set, 3)
	want(t, batch, "input_ids", "2 4 3 0 | 2 5 6 3 | 2 1 3 0")
	want(t, batch, "attention_mask", "1 1 1 0 | 1 1 1 1 | 1 1 1 0")
	want(t, batch, data.Target, "1 0 0")
	if len(batch) != 4 {
		t.Errorf("the batch is %v", batch)
	}
}

func TestPairsAreCutAndTheCutIsReported(t *testing.T) {
	o := reading("a", "b")
	o.MaxTokens = 6
	set := load(t, "a,b,target\ngood,bad bad bad film,0\ngood,bad,1\n", classifier, o)
	want(t, first(t, set, 2), "input_ids", "2 4 3 5 5 3 | 2 4 3 5 3 0")
	want(t, first(t, set, 2), "token_type_ids", "0 0 0 1 1 1 | 0 0 0 1 1 0")
	if notes := fmt.Sprint(set.Notes()); !strings.Contains(notes, "1 of 2 rows are cut to 6 tokens (data.Options.MaxTokens); the longest has 8") {
		t.Errorf("the notes are %s", notes)
	}
}

func TestTheSchemaCarriesTheTokenizer(t *testing.T) {
	schema, err := data.ParseSchema(load(t, "text,target\ngood,yes\nbad,no\n", classifier, reading("text")).Schema().String())
	must(t, err)
	codec, err := classifier.Codec(schema, data.Options{})
	must(t, err)
	batch, err := codec.Encode(data.Record{"text": "Anna"}, data.Record{"text": []string{"bad"}})
	must(t, err)
	want(t, batch, "input_ids", "2 7 8 3 | 2 5 3 0")
	if _, err := classifier.Codec(schema, reading("title")); err == nil || !strings.Contains(err.Error(), "start a new run") {
		t.Errorf("another column: %v", err)
	}

	export := classifier
	export.Schema = schema
	want(t, first(t, load(t, "target,text\nyes,film\n", export, data.Options{}), 1), "input_ids", "2 6 3")

	stream, err := data.OpenStream(t.Context(), source(t, "text,target\nbad film,no\ngood,yes\n"), classifier, schema, data.Options{})
	must(t, err)
	defer stream.Close()
	for _, ids := range []string{"2 5 6 3", "2 4 3"} {
		row, err := stream.Next()
		must(t, err)
		want(t, row.Batch, "input_ids", ids)
	}
}

func TestSpacesAroundATextAreKept(t *testing.T) {
	o := reading("text")
	o.Tokenizer = filepath.Join(t.TempDir(), "tokenizer.json")
	must(t, os.WriteFile(o.Tokenizer, []byte(`{"model": {"vocab": {" ": 1, "a": 2}, "merges": []}}`), 0o666))
	for _, content := range []string{"text,target\n\" a \",0\n", "text,target\n a , 0\n", `{"text": " a ", "target": 0}`} {
		set := load(t, content, classifier, o)
		want(t, first(t, set, 1), "input_ids", "1 2 1")
		codec, err := classifier.Codec(set.Schema(), data.Options{})
		must(t, err)
		batch, err := codec.Encode(struct{ Text string }{"a "})
		must(t, err)
		want(t, batch, "input_ids", "2 1")
	}
}

func TestAModelWithoutAMaskGetsOneLength(t *testing.T) {
	for width, ids := range map[int]string{tensor.Dynamic: "2 4 3 0", 6: "2 4 3 0 0 0"} {
		plain := classifier
		plain.Inputs = []tensor.Spec{input("tokens", width), {Name: "age", DType: tensor.Float32, Shape: []int{tensor.Dynamic, 1}}}
		set := load(t, "age,text,target\n30,good,0\n40,bad film,1\n", plain, reading("text"))
		want(t, first(t, set, 1), "tokens", ids)
		want(t, first(t, set, 2), "age", "30 | 40")
		for row, err := range set.Rows() {
			must(t, err)
			want(t, row, "tokens", "2 4 3")
			break
		}
	}
}

func TestCopiesOfATextStayOnOneSide(t *testing.T) {
	content := "text,target\n"
	for i := range 400 {
		content += strings.NewReplacer("0", "good ", "1", "bad ").Replace(fmt.Sprintf("%b", i/2)) + ",0\n"
	}
	train, validation, err := load(t, content, classifier, reading("text")).Split(0.3, 1)
	must(t, err)
	seen := map[string]*data.Set{}
	for _, side := range []*data.Set{train, validation} {
		for row, err := range side.Rows() {
			must(t, err)
			ids := string(row["input_ids"].Bytes())
			if seen[ids] != nil && seen[ids] != side {
				t.Fatalf("%v is on both sides", row["input_ids"])
			}
			seen[ids] = side
		}
	}
}

func TestTagsGoToTheFirstTokenOfTheirWord(t *testing.T) {
	for _, content := range []string{
		`{"words": ["good"], "target": ["O"]}` + "\n" + `{"words": ["Anna", "\u00ad", "bad"], "target": ["B-PER", "O", "O"]}`,
		"words,target\ngood,O\nAnna \u00ad bad,B-PER O O\n",
	} {
		set := load(t, content, tagger, reading("words"))
		want(t, first(t, set, 2), "input_ids", "2 4 3 0 0 0 | 2 7 8 1 5 3")
		want(t, first(t, set, 2), data.Target, "-100 1 -100 -100 -100 -100 | -100 0 -100 1 1 -100")

		codec, err := tagger.Codec(set.Schema(), data.Options{})
		must(t, err)
		batch, err := codec.Encode(data.Record{"words": []string{"Anna", "good"}})
		must(t, err)
		outputs := data.Batch{"output": tensor.MustNew([]float32{0, 9, 1, 0, 0, 9, 0, 2, 9, 0}, 1, 5, 2)}
		if _, err := codec.Decode(outputs); err == nil || !strings.Contains(err.Error(), "WithPlaces") {
			t.Errorf("without places: %v", err)
		}
		answers, err := codec.Decode(data.WithPlaces(outputs, batch))
		must(t, err)
		if a := answers[0]; a.Label != "B-PER O" || len(a.Words) != 2 || a.Probability != a.Words[0].Probability {
			t.Errorf("got %+v", a)
		}
	}
}

func TestLanguageModelsLearnTheNextToken(t *testing.T) {
	const chat, replies = "9 4 11 10 5 6 11", "-100 -100 -100 5 6 11 -100"
	for _, test := range []struct {
		columns              []string
		content, ids, target string
	}{
		{[]string{"text"}, "text\ngood film\nbad\n", "2 4 6 3 | 2 5 3 0", "4 6 3 -100 | 5 3 -100 -100"},
		{[]string{"messages"}, `{"messages": [{"role": "user", "content": "good"}, {"role": "assistant", "content": "bad film"}]}`, chat, replies},
		{[]string{"turns"}, `{"turns": [{"from": "human", "value": "good"}, {"from": "gpt", "value": "bad film"}]}`, chat, replies},
		{[]string{"prompt", "reply"}, "prompt,reply\ngood,bad film\n", chat, replies},
	} {
		batch := first(t, load(t, test.content, writer, reading(test.columns...)), 2)
		want(t, batch, "input_ids", test.ids)
		want(t, batch, data.Target, test.target)
	}
}

func TestAFileOfPlainTextIsReadByLines(t *testing.T) {
	path := filepath.Join(t.TempDir(), "corpus.txt")
	must(t, os.WriteFile(path, []byte("\ufeff\"good, film\r\n\r\nbad"), 0o666))
	set, err := data.Load(t.Context(), files.Source(path, table.Options{}), writer, nil, reading("text"))
	must(t, err)
	defer set.Close()
	want(t, first(t, set, 3), "input_ids", "2 1 4 1 6 3 | 2 5 3 0 0 0")
}

func TestLabelsEqualToTheIDsAreShifted(t *testing.T) {
	ids := writer
	ids.Inputs = ids.Inputs[:2]
	const row = `{"input_ids": [4, 5, 6, 0], "attention_mask": [1, 1, 1, 0]`
	for labels, target := range map[string]string{
		``:                               "5 6 -100 -100",
		`, "labels": [4, 5, 6, 0]`:       "5 6 -100 -100",
		`, "labels": [-100, -100, 6, 0]`: "-100 6 -100 -100",
		`, "labels": [5, 6, 7, -100]`:    "5 6 7 -100",
	} {
		want(t, first(t, load(t, row+labels+"}\n", ids, data.Options{}), 1), data.Target, target)
	}
	ragged := `{"input_ids": [4, 5], "attention_mask": [1, 1], "labels": [4, 5]}` + "\n" + `{"input_ids": [4, 5, 6], "attention_mask": [1, 1, 1], "labels": [4, 5, 6]}`
	want(t, first(t, load(t, ragged, ids, data.Options{}), 2), data.Target, "5 -100 -100 | 5 6 -100")

	ids.Loss.Kind = graph.LossCrossEntropy
	if _, err := data.Load(t.Context(), source(t, row+`, "target": [4, 5, 6, -100]}`), ids, nil, data.Options{}); err == nil || !strings.Contains(err.Error(), "next_token") {
		t.Errorf("learning to copy: %v", err)
	}
}

func TestPairsBecomeNeighbouringRows(t *testing.T) {
	set := load(t, "query,answer\ngood,bad film\nann,film\n", embedder, reading("query", "answer"))
	want(t, first(t, set, 2), "input_ids", "2 4 3 0 | 2 5 6 3 | 2 7 3 0 | 2 6 3 0")
	want(t, first(t, set, 2), data.Target, "1 0 3 2")
	codec, err := embedder.Codec(set.Schema(), data.Options{})
	must(t, err)
	batch, err := codec.Encode(data.Record{"answer": "film"}, data.Record{"query": "good film"})
	must(t, err)
	want(t, batch, "input_ids", "2 6 3 0 | 2 4 6 3")
	hidden := tensor.MustNew([]float32{3, 0, 0, 2, 0, 2, 99, 99, 1, 0, 1, 0, 1, 0, 1, 0}, 2, 4, 2)
	answers, err := codec.Decode(data.WithPlaces(data.Batch{"output": hidden}, batch))
	must(t, err)
	if parts := answers[0].Parts; len(parts) != 2 || parts[0].Label != "0.6" || parts[1].Label != "0.8" {
		t.Errorf("the embedding is %+v", parts)
	}
}

func TestHashedWordsAreScikitLearns(t *testing.T) {
	dense := classifier
	dense.Inputs = []tensor.Spec{{Name: "x", DType: tensor.Float32, Shape: []int{tensor.Dynamic, 7}}}
	set := load(t, "text,target\n\"The café's Wi-Fi, the 2nd time: a_b 東京!\",0\n?,1\n", dense, data.Options{Text: []string{"text"}})
	want(t, first(t, set, 2), "x", "0 0 0 -0.3333 0 -0.6667 0.6667 | 0 0 0 0 0 0 0") // from HashingVectorizer(n_features=7)
}

func TestBadTextSaysWhy(t *testing.T) {
	for _, test := range []struct {
		task          data.Task
		o             data.Options
		content, want string
	}{
		{classifier, reading("body"), "text,target\ngood,0\n", `data.Options.Text names "body"`},
		{classifier, reading("text"), "text,target\ngood,0\n,1\n", "line 3"},
		{classifier, reading("a", "b", "c"), "a,b,c,target\nx,y,z,0\n", "names 3 columns"},
		{classifier, data.Options{Text: []string{"text"}}, "text,target\ngood,0\n", "set data.Options.Tokenizer"},
		{classifier, data.Options{Text: []string{"text"}, Tokenizer: "text.go"}, "text,target\ngood,0\n", "not a tokenizer.json"},
		{tagger, reading("text"), "text,target\ngood film,O\n", "1 tags for 2 words"},
		{tagger, reading("text"), "text,target\n['good' 'film'],['O' 'O']\n", "JSON Lines"},
		{writer, reading("chat"), `{"chat": [{"role": "user", "content": "good"}]}`, "no row has a token to learn"},
		{writer, reading("chat"), `{"chat": [{"role": "user", "content": [{"type": "image"}]}]}`, "message 1"},
		{writer, reading("chat"), "chat,n\n\"[{'role': 'user', 'content': 'good'}]\",1\n", "JSON Lines"},
		{embedder, data.Options{}, "a,b\ngood,bad\n", "two columns"},
	} {
		if _, err := data.Load(t.Context(), source(t, test.content), test.task, nil, test.o); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want an error with %q", test.content, err, test.want)
		}
	}
}
