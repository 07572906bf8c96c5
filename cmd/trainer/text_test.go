package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/onnxpb"
)

const (
	tokenInputs = `input: [{name: "input_ids" type {tensor_type {elem_type: 7 shape {dim: [{dim_param: "N"}, {dim_param: "T"}]}}}},
		{name: "attention_mask" type {tensor_type {elem_type: 7 shape {dim: [{dim_param: "N"}, {dim_param: "T"}]}}}}]`
	// lookUp gives each of the 12 tokens of data/text/testdata/tokenizer.json a vector of its own.
	lookUp = tokenInputs + `node {op_type: "Gather" input: ["table", "input_ids"] output: "%[1]s"}
		output {name: "%[1]s" type {tensor_type {elem_type: 1 shape {dim: [{dim_param: "N"}, {dim_param: "T"}, {dim_value: 12}]}}}}`
	dense = `input {name: "x" type {tensor_type {elem_type: 1 shape {dim: [{dim_param: "N"}, {dim_value: 72}]}}}}
		node {op_type: "Reshape" input: ["table", "shape"] output: "w"} node {op_type: "MatMul" input: ["x", "w"] output: "y"}
		initializer {name: "shape" data_type: 7 dims: 2 int64_data: [72, 2]}
		output {name: "y" type {tensor_type {elem_type: 1 shape {dim: [{dim_param: "N"}, {dim_value: 2}]}}}}`
)

// textModel returns an ONNX file whose weights are a random table of 12 by 12.
func (w *workspace) textModel(body string, seed uint64) string {
	random := rand.New(rand.NewPCG(seed, 1))
	var table strings.Builder
	for range 144 {
		fmt.Fprintf(&table, "float_data: %.3f ", random.NormFloat64()/3)
	}
	var model onnxpb.ModelProto
	w.check(prototext.Unmarshal(fmt.Appendf(nil, `ir_version: 8 opset_import {version: 17}
		graph {name: "g" %s initializer {name: "table" data_type: 1 dims: [12, 12] %s}}`, body, &table), &model))
	encoded, err := proto.Marshal(&model)
	w.check(err)
	return string(encoded)
}

// publish puts a model in the cache as the main branch of hf://owner/tiny, and keeps the command offline.
func (w *workspace) publish(commit, output string) {
	repo := "hf/hub/models--owner--tiny/"
	w.env = append(w.env, "HF_HUB_CACHE="+w.path("hf/hub"), "HF_HUB_OFFLINE=1")
	w.check(os.CopyFS(w.path(repo+"snapshots/"+commit), os.DirFS(filepath.Join(repository, "data/text/testdata"))))
	w.check(os.MkdirAll(w.path(repo+"refs"), 0o777))
	w.write(repo+"snapshots/"+commit+"/model.onnx", w.textModel(fmt.Sprintf(lookUp, output), uint64(commit[0])))
	w.write(repo+"refs/main", commit)
}

// phrases writes 80 rows. In row, %[1]s is a few words that start with good or bad, %[2]s is yes or no
// by that word, %[3]s tags each word, and %[4]d is the row's number.
func (w *workspace) phrases(name, header, row string) {
	random := rand.New(rand.NewPCG(1, 1))
	for i := range 80 {
		words, tags := []string{"good", "bad"}[i%2], "O"
		for range 3 + random.IntN(3) {
			at := random.IntN(4)
			words, tags = words+[]string{" assistant", " Anna", " user", " zebra"}[at], tags+[]string{" O", " B-PER", " O", " O"}[at]
		}
		header += fmt.Sprintf(row, words, []string{"yes", "no"}[i%2], tags, i) + "\n"
	}
	w.write(name, header)
}

var firstCommit, secondCommit = strings.Repeat("a", 40), strings.Repeat("b", 40)

const briskly = " optimizer.learning_rate=0.05 run.epochs=10"

func TestAPublishedEncoderLearnsToClassifyText(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.publish(firstCommit, "last_hidden_state")
	w.phrases("tickets.csv", "id,body,team\n", "%[4]d,%[1]s,%[2]s")
	w.prints("init hf://owner/tiny --data tickets.csv" + briskly)
	w.write("new.jsonl", `{"body": "Good Anna"}`+"\n"+`{"body": "bad assistant assistant"}`+"\n")
	if got := w.prints("encode --data new.jsonl"); !strings.Contains(got, `"input_ids":[2,4,7,8,3]`) {
		t.Errorf("encode printed %s", got)
	}
	w.succeeds("train run.epochs=5")

	w.publish(secondCommit, "last_hidden_state")
	summary := w.succeeds("train")
	model, err := graph.Open(w.path(summary.Model))
	w.check(err)
	if source := model.Metadata()["onnxtrain.source"]; summary.Validation["accuracy"] < 1 || source != "hf://owner/tiny/model.onnx@"+firstCommit {
		t.Errorf("the model of %s scores %v", source, summary.Validation)
	}

	w.check(os.RemoveAll(w.path("hf")))
	if got := w.prints("predict " + summary.Model + " --data new.jsonl"); !strings.Contains(got, "\nyes,") || !strings.Contains(got, "\nno,") {
		t.Errorf("the export alone answers %s", got)
	}
	w.fails("inspect hf://owner/tiny", 2, "not in the cache")
}

func TestAPublishedEncoderLearnsTags(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.publish(firstCommit, "last_hidden_state")
	w.phrases("names.csv", "sentence,entities\n", "%[1]s,%[3]s")
	w.prints("init hf://owner/tiny --data names.csv" + briskly)
	w.succeeds("train")
	w.succeeds("stream run.dir=streamed stream.batch_size=4 stream.replay=20 data.max_tokens=8", "is cut to 8 tokens")
	w.write("new.jsonl", `{"sentence": ["Anna", "assistant", "Anna"]}`+"\n"+`{"sentence": "good"}`+"\n")
	if got := w.prints("predict --data new.jsonl"); !strings.Contains(got, "\nB-PER O B-PER,") || !strings.Contains(got, "\nO,") {
		t.Errorf("the tags are %s", got)
	}
}

func TestADenseModelLearnsFromHashes(t *testing.T) {
	t.Parallel()
	for keys, row := range map[string]string{"": "%[1]s,%[2]s", " data.hash=body": "shop-%[2]s,%[2]s"} {
		w := newWorkspace(t)
		w.write("m.onnx", w.textModel(dense, 1))
		w.phrases("rows.csv", "body,label\n", row)
		w.prints("init m.onnx --data rows.csv" + briskly + keys)
		if summary := w.succeeds("train run.epochs=20"); summary.Validation["accuracy"] < 1 {
			t.Errorf("%s: the scores are %v", row, summary.Validation)
		}
	}
}

func TestInitTellsTextTasksApart(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.publish(firstCommit, "last_hidden_state")
	for _, test := range []struct{ header, row, flags, want string }{
		{"label,text\n", "%[2]s,%[1]s", "", "[text] [label] cross_entropy 2"},
		{"", "%[1]s,%[2]s", "", "[1] [2] cross_entropy 2"},
		{"opened;Kunden-Nachricht;Team\n", "2031-01-01 10:%[4]d;%[1]s, ja;%[2]s", "", "[Kunden-Nachricht] [Team] cross_entropy 2"},
		{"premise,hypothesis,label,idx\n", "%[1]s,so it is %[4]d,%[2]s,%[4]d", "", "[premise hypothesis] [label] cross_entropy 2"},
		{"review,stars\n", "%[1]s,%[4]d.5", "", "[review] [stars] mse 1"},
		{"text,queue\n", "%[1]s %[4]d,the team that says %[2]s", "", "[text] [queue] cross_entropy 2"},
		{"文,类\n", "今天的天气真的非常好%[4]d,%[2]s", "", "[文] [类] cross_entropy 2"},
		{"name,kind,size\n", "item%[4]d,%[2]s,%[2]s", " --target kind", "[name] [kind] cross_entropy 2"},
		{"", `{"id": %[4]d, "tokens": ["w%[4]d", "b"], "pos": [1, 2], "ner_tags": [0, 4]}`, "", "[tokens] [ner_tags] cross_entropy 5"},
	} {
		w.phrases("rows", test.header, test.row)
		w.prints("init hf://owner/tiny --force --data rows" + test.flags)
		c, err := config.Load(w.path("config.yaml"), nil)
		w.check(err)
		if got := fmt.Sprintln(c.Data.Text, c.Data.Target, c.Loss.Kind, c.Model.Head.Outputs); got != test.want+"\n" {
			t.Errorf("%s%s: want %s, and init chose %s", test.header, test.row, test.want, got)
		}
	}
	w.phrases("rows", "text\n", "%[1]s")
	w.fails("init hf://owner/tiny --force --data rows", 2, "cannot tell what to learn")
}

func TestAPublishedHeadKeepsTheOrderOfItsLabels(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.write("m.onnx", w.textModel(dense, 1))
	w.write("config.json", `{"id2label": {"0": "YES", "1": "NO"}}`)
	w.phrases("rows.csv", "body,label\n", "%[1]s,%[2]s")
	w.prints("init m.onnx --data rows.csv")
	w.succeeds("train run.epochs=1", `"YES" = 0, "NO" = 1`)
}

func TestALanguageModelLearnsItsReplies(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.publish(firstCommit, "logits")
	w.phrases("chats.jsonl", "", `{"messages": [{"role": "user", "content": "%[1]s"}, {"role": "assistant", "content": "good film"}]}`)
	w.prints("init hf://owner/tiny --data chats.jsonl" + briskly)
	if summary := w.succeeds("train"); summary.Validation["accuracy"] < 1 {
		t.Errorf("the scores are %v", summary.Validation)
	}
	w.write("new.jsonl", `{"messages": [{"role": "user", "content": "bad"}]}`)
	if got := w.prints("predict --data new.jsonl"); !strings.Contains(got, "\n4,") {
		t.Errorf("the reply does not start with good: %s", got)
	}

	w.phrases("ids.jsonl", "", `{"input_ids": [4, 5, 6], "attention_mask": [1, 1, 1], "labels": [4, 5, 6], "note": "%[2]s"}`)
	w.prints("init hf://owner/tiny --force --data ids.jsonl run.dir=ids" + briskly)
	w.succeeds("train")
	w.write("new.jsonl", `{"input_ids": [4, 5], "attention_mask": [1, 1]}`)
	if got := w.prints("predict --data new.jsonl"); !strings.Contains(got, "\n5,") {
		t.Errorf("5 does not follow 4: %s", got)
	}
}

func TestAnEncoderLearnsToMatchPairs(t *testing.T) {
	t.Parallel()
	w := newWorkspace(t)
	w.publish(firstCommit, "last_hidden_state")
	w.write("pairs.csv", "query,passage\ngood good good,film film film\nbad bad bad,user user user\nann ann ann,assistant assistant assistant\n")
	w.write("held.csv", "query,passage\ngood good,film\nbad,user user\nann,assistant\n")
	w.prints("init hf://owner/tiny --data pairs.csv --validation held.csv" + briskly)
	before, after := w.succeeds("train run.epochs=1"), w.succeeds("train run.epochs=40")
	if before.Validation["accuracy"] == 1 || after.Validation["accuracy"] < 1 || len(after.Validation) != 2 {
		t.Errorf("the scores went from %v to %v", before.Validation, after.Validation)
	}
	w.write("new.csv", "passage\nfilm\n")
	if got := w.prints("predict " + after.Model + " --data new.csv"); strings.Count(got, ",") != 2*11 {
		t.Errorf("the embedding is %s", got)
	}
	w.succeeds("train run.dir=ekf optimizer.name=vekf")
}
