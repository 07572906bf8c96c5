package job

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/data"
	_ "github.com/onnxtrain/onnxtrain/data/text" // for data.text
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/hub"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// sourceKey is the metadata that names the published model which an export started from.
const sourceKey = "onnxtrain.source"

// FetchModel returns the file that a path or an hf:// name stands for. The console may be nil.
func FetchModel(ctx context.Context, name string, c *console.Console) (hub.File, error) {
	return fetch(ctx, name, c, (*hub.Client).Model)
}

func fetch(ctx context.Context, name string, c *console.Console, get func(*hub.Client, context.Context, string) (hub.File, error)) (hub.File, error) {
	if !hub.IsName(name) {
		return hub.File{Path: name}, nil
	}
	client, err := hub.FromEnvironment()
	if err != nil {
		return hub.File{}, usererr.Mark(err)
	}
	if c != nil {
		client.Progress = func(p hub.Progress) { c.Download(p.File, p.Done, p.Total) }
		defer c.EndProgress()
	}
	file, err := get(client, ctx, name)
	if err != nil && ctx.Err() == nil && !errors.Is(err, hub.ErrUnreachable) {
		err = usererr.Mark(err)
	}
	return file, err
}

// findModel sets j.ModelFile. A run's settings hold the commit under the name that the config gave, so the
// run keeps its revision when a branch moves on.
func (j *Job) findModel(ctx context.Context) (err error) {
	asked := string(j.Config.Model.Path)
	if name, err := hub.ParseName(asked); err == nil && !j.Fresh && !j.Config.ModelOnly {
		if run, _ := fit.Describe(string(j.Config.Run.Dir)); run != nil && run.Settings[asked] != "" { // fit reports a damaged run
			name.Revision = run.Settings[asked]
			asked = name.String()
		}
	}
	if j.ModelFile, err = FetchModel(ctx, asked, j.Console); err != nil {
		return fmt.Errorf("model.path: %w", err)
	}
	return nil
}

// withSource adds to a model's metadata its revision, and the names of its classes from the config.json beside it.
func (j *Job) withSource(model *graph.Model) *graph.Model {
	const labelsKey = "id2label"
	var published struct{ ID2Label json.RawMessage }
	text, err := os.ReadFile(hub.Find(j.ModelFile.Path, "config.json"))
	if err == nil && json.Unmarshal(text, &published) == nil && published.ID2Label != nil && model.Metadata()[labelsKey] == "" &&
		model.Metadata()[data.SchemaKey] == "" && !bytes.Contains(published.ID2Label, []byte(`"LABEL_0"`)) { // LABEL_0 is a placeholder, and no name
		model = model.WithMetadata(labelsKey, string(published.ID2Label))
	}
	if j.ModelFile.Name.Repo == "" {
		return model
	}
	return model.WithMetadata(sourceKey, j.ModelFile.Name.String())
}

// ImageConfig returns the path of the file beside the model that may say how it takes pictures, or "".
func (j *Job) ImageConfig() string {
	if j.ModelFile.Path == "" {
		return ""
	}
	if path := hub.Find(j.ModelFile.Path, "preprocessor_config.json"); path != "" {
		return path
	}
	path := hub.Find(j.ModelFile.Path, "config.json")
	if text, _ := os.ReadFile(path); !bytes.Contains(text, []byte(`"pretrained_cfg"`)) { // any program's file may have that name
		return ""
	}
	return path
}

// findTokenizer sets j.Tokenizer to the config's, or else to the one beside a model that carries none.
func (j *Job) findTokenizer(ctx context.Context, model *graph.Model) error {
	if name := string(j.Config.Model.Tokenizer); name != "" {
		file, err := fetch(ctx, name, j.Console, (*hub.Client).Tokenizer)
		if j.Tokenizer = file.Path; err != nil {
			return fmt.Errorf("model.tokenizer: %w", err)
		}
		return nil
	}
	if schema, err := data.ParseSchema(model.Metadata()[data.SchemaKey]); err != nil || schema.Text == nil {
		if _, takesTokens := (data.Task{Inputs: model.Inputs()}).TokenInput(); takesTokens {
			j.Tokenizer = hub.Find(j.ModelFile.Path, "tokenizer.json")
		}
	}
	return nil
}
