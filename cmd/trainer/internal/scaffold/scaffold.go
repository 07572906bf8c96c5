// Package scaffold writes a commented config that fits a model and its data.
package scaffold

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/console"
	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/onnxrt"
)

// Request says what to write a config for. Only Model, Out and OpenRuntime are required.
type Request struct {
	Model, Data, Validation string
	// Target, Loss and Output settle what would otherwise be worked out.
	Target       []string
	Loss, Output string
	// Overrides are key=value pairs, which go into the config and apply while the data is read.
	Overrides []string
	// Out is the config's path. Force allows files to be replaced.
	Out   string
	Force bool

	// Console shows a download's progress.
	Console     *console.Console
	OpenRuntime func(context.Context, config.Runtime) (*onnxrt.Runtime, error)
}

// settings returns all that the request settles, as key=value pairs.
func (r Request) settings() []string {
	settings := slices.Clone(r.Overrides)
	for key, value := range map[string]string{"data.train": r.Data, "data.validation": r.Validation, "loss.kind": r.Loss, "loss.output": r.Output} {
		if value != "" {
			settings = append(settings, key+"="+value)
		}
	}
	if list, _ := json.Marshal(r.Target); len(r.Target) > 0 {
		settings = append(settings, "data.target="+string(list))
	}
	return settings
}

// Result says what was written and chosen.
type Result struct {
	Config string   `json:"config"`
	Loss   string   `json:"loss"`
	Output string   `json:"output,omitempty"`
	Target []string `json:"target,omitempty"`
	Rows   int      `json:"rows,omitempty"`
	// Doubts are the choices that the user should check.
	Doubts []string `json:"doubts,omitempty"`
}

// planner writes its choices into a document, one after another.
type planner struct {
	*document
	// given holds the user's own settings, which no choice replaces.
	given   *config.Config
	runtime *onnxrt.Runtime
	model   *graph.Model
	// stored is the loss that an export remembers.
	stored graph.Loss
	task   data.Task
	// tokenizer is the model's, if it has one, and readsText says that the config uses it.
	tokenizer string
	readsText bool
	// imageConfig is the file that says how the model takes pictures, if it has one.
	imageConfig string
}

// Init reads the model and the data, and writes a config once it has checked that training starts with it.
func Init(ctx context.Context, request Request) (Result, error) {
	if err := refuseToReplace(request.Out, request.Force); err != nil {
		return Result{}, err
	}
	p, err := newPlanner(ctx, request)
	if err != nil {
		return Result{}, err
	}
	rows := 0
	if p.given.Data.Train == "" {
		err = p.planWithoutData()
	} else {
		rows, err = p.planWithData(ctx)
	}
	if err != nil {
		return Result{}, adviseFlags(err)
	}
	written, err := p.config()
	if err == nil && rows > 0 {
		err = p.job(written).Check(ctx)
	}
	if err != nil {
		return Result{}, adviseFlags(fmt.Errorf("no config is written, since training would not start: %w", err))
	}
	result := Result{request.Out, string(written.Loss.Kind), cmp.Or(written.Loss.Output, p.task.Output.Name), written.Data.Target, rows, p.doubts}
	return result, writeFile(request.Out, p.text())
}

func newPlanner(ctx context.Context, request Request) (p *planner, err error) {
	p = &planner{}
	if p.given, err = config.ForModel(request.Model, request.settings()); err != nil {
		return nil, err
	}
	if p.runtime, err = request.OpenRuntime(ctx, p.given.Runtime); err != nil {
		return nil, err
	}
	opener := p.job(p.given)
	if request.Console != nil {
		opener.Console = request.Console
	}
	if p.model, _, err = opener.OpenModel(ctx); err != nil {
		return nil, err
	}
	p.tokenizer, p.imageConfig = opener.Tokenizer, opener.ImageConfig()
	p.document = newDocument(request.Out, p.given)
	p.set("model.path", p.given.Model.Path, "It takes %v, and has %d weights to train.", p.model.Inputs(), p.countWeights())
	return p, p.chooseOutput()
}

func (p *planner) planWithoutData() error {
	const typicalRows = 10_000
	if err := p.chooseLoss(nil); err != nil {
		return err
	}
	p.set("data.train", "data.csv", "%s", p.doubt("No data was given, so set data.train and data.target, or run init again with --data FILE."))
	if p.task.Kind != graph.TargetNone {
		p.set("data.target", data.Target, "The column to predict, or the target's name in an array file.")
	}
	p.chooseSchedule(typicalRows, true)
	_, err := p.model.Select(p.given.Model.Train, p.given.Model.Freeze)
	return err
}

func (p *planner) planWithData(ctx context.Context) (rows int, err error) {
	path := string(p.given.Data.Train)
	if info, err := os.Stat(path); path == files.Stdin || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return 0, usererr.Errorf("--data must be a file or folder that can be read again; for a stream, save its first rows as a sample")
	}
	if err := p.planSource(ctx, path); err != nil {
		return 0, err
	}
	set, err := p.load(ctx, p.task)
	if err != nil {
		return 0, err
	}
	defer set.Close()
	p.describeData(set)
	if err := p.chooseScaling(ctx, set); err != nil {
		return 0, err
	}
	const fewRows = 20
	_, _, errSplit := set.Split(heldOut, p.given.Run.Seed)
	p.chooseSchedule(set.Len(), set.Len() >= fewRows && errSplit == nil)
	if set.Schema().Image != nil {
		p.scheduleForPictures()
	}
	if p.readsText || p.task.Loss.Kind == graph.LossNextToken {
		p.scheduleFineTuning(set.Len())
	}
	return set.Len(), nil
}

// planSource chooses the loss, the target and the inputs.
func (p *planner) planSource(ctx context.Context, path string) error {
	if p.tokenizer != "" && strings.EqualFold(filepath.Ext(path), ".txt") && p.isWriter(ctx) {
		p.readsText = true
		p.set("data.text", "text", "Each line of the file is a row.")
		return p.planWriting(ctx, writesText)
	}
	survey, err := data.SurveyTable(ctx, files.Source(path, p.given.Data.Table()), p.given.Data.Options())
	if err == nil && survey != nil {
		err = p.planText(ctx, survey)
	}
	switch {
	case err != nil || p.readsText:
		return err
	case p.takesUnshiftedIDs(ctx):
		return p.planWriting(ctx, "The model learns each next token. Labels that equal the ids are shifted by one place.")
	case survey != nil:
		return p.planTable(survey)
	}
	return p.planArrays(ctx)
}

// load reads the training data as the document says so far.
func (p *planner) load(ctx context.Context, task data.Task) (*data.Set, error) {
	written, err := p.config()
	if err != nil {
		return nil, err
	}
	o := written.Data.Options()
	o.GuessArrays, o.Tokenizer, o.ImageConfig = true, p.tokenizer, p.imageConfig
	return data.Load(ctx, files.Source(string(p.given.Data.Train), written.Data.Table()), task, nil, o)
}

// job returns a silent job, for a run that starts anew.
func (p *planner) job(cfg *config.Config) *job.Job {
	return &job.Job{Config: cfg, Console: console.New(io.Discard), Fresh: true, Runtime: func() (*onnxrt.Runtime, error) { return p.runtime, nil }}
}

// adviseFlags tells how to give a key to a command that has no config yet.
func adviseFlags(err error) error {
	text := job.Respell(err.Error())
	if strings.Contains(text, " data.") || strings.Contains(text, " loss.") {
		return fmt.Errorf("%w\nWith init, give --target COLUMN, --loss KIND, or any key as in --set data.drop=id", err)
	}
	return err
}
