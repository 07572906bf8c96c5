// Package scaffold writes a commented config that fits a model and its data.
package scaffold

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	dataset "github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Request says what to write a config for. Only Model and Out are required.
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

// planner works out a config step by step.
type planner struct {
	request Request
	given   *config.Config
	model   *graph.Model
	task    dataset.Task
	options dataset.Options
	// survey is nil unless the data is a table.
	survey *dataset.Survey
	// targets are the table's columns to predict.
	targets []int

	doc    document
	result Result
}

// Init reads the model and the data, and writes a config with which they train.
func Init(ctx context.Context, request Request) (Result, error) {
	if err := refuseToReplace(request.Out, request.Force); err != nil {
		return Result{}, err
	}
	p := &planner{request: request, result: Result{Config: request.Out}}
	if err := p.plan(ctx); err != nil {
		return Result{}, err
	}
	for _, setting := range p.request.Overrides {
		p.doc.override(setting, p.given.Snapshot())
	}
	text, err := p.doc.bytes("# Written by \"trainer init\". Run it with \"trainer train\". Paths are relative to this file.\n")
	if err != nil {
		return Result{}, err
	}
	return p.result, writeFile(request.Out, text)
}

func (p *planner) plan(ctx context.Context) error {
	if err := p.open(); err != nil {
		return err
	}
	if err := p.chooseOutput(); err != nil {
		return err
	}
	if p.request.Data == "" {
		p.planWithoutData()
		return nil
	}
	if err := p.planWithData(ctx); err != nil {
		return adviseFlags(err)
	}
	return nil
}

func (p *planner) open() (err error) {
	r := p.request
	overrides := r.Overrides
	if r.Loss != "" {
		overrides = append(slices.Clip(overrides), "loss.kind="+r.Loss)
	}
	if p.given, err = config.ForModel(r.Model, overrides); err != nil {
		return err
	}
	if p.model, err = graph.Open(r.Model); err != nil {
		return err
	}
	// A head and adapters bring weights of their own, which the file does not have yet.
	if !p.hasHead() && p.given.Model.LoRA.Rank == 0 {
		if _, err := p.model.Select(p.given.Model.Train, p.given.Model.Freeze); err != nil {
			return err
		}
	}
	if p.options = p.given.Data.Options(); len(r.Target) > 0 {
		p.options.Target = r.Target
	}
	p.options.GuessArrays = true
	if p.task, err = dataset.NewTask(p.model, graph.ModelLoss(p.model.Outputs()[0].Name), p.given.Model.Tracked); err != nil {
		return err
	}
	p.task.Loss, p.task.Kind, p.task.Output, p.task.Schema = p.given.Loss.Build(), "", tensor.Spec{}, nil
	if text, ok := p.model.Metadata()[dataset.SchemaKey]; ok && !p.hasHead() {
		if p.task.Schema, err = dataset.ParseSchema(text); err != nil {
			return err
		}
	}
	p.doc.set("version", config.Version, "")
	p.doc.set("model.path", p.relative(r.Model), "It takes %v, and has %d weights to train.", p.task.Inputs, p.weights())
	return nil
}

func (p *planner) planWithoutData() {
	p.chooseLoss(nil)
	p.doc.set("data.train", "data.csv", "%s", p.doubt("No data was given, so set data.train and data.target, or run init again with --data FILE."))
	if p.task.Kind != graph.TargetNone {
		target := p.options.Target
		if len(target) == 0 {
			target = []string{dataset.Target}
		}
		p.doc.set("data.target", target, "The column to predict, or the target's name in an array file.")
	}
	const typicalRows = 10_000
	p.chooseSchedule(typicalRows)
}

func (p *planner) planWithData(ctx context.Context) (err error) {
	if info, err := os.Stat(p.request.Data); p.request.Data == files.Stdin || err == nil && !info.IsDir() && !info.Mode().IsRegular() {
		return usererr.Errorf("--data must be a file or folder that can be read again; for a stream, save its first rows as a sample")
	}
	p.doc.set("data.train", p.relative(p.request.Data), "")
	if p.survey, err = dataset.SurveyTable(ctx, p.source(p.request.Data), p.options); err != nil {
		return err
	}
	target, err := p.chooseTarget(ctx)
	if err != nil {
		return err
	}
	p.chooseLoss(target)
	set, err := p.chooseColumns(ctx)
	if err != nil {
		return err
	}
	defer set.Close()
	p.result.Rows = set.Len()
	p.describeData(set)
	if err := p.chooseScaling(set); err != nil {
		return err
	}
	if err := p.checkValidation(ctx, set); err != nil {
		return err
	}
	p.chooseSchedule(set.Len())
	return nil
}

// doubt records a choice that the user should check, and returns its text.
func (p *planner) doubt(format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	p.result.Doubts = append(p.result.Doubts, text)
	return text
}

// adviseFlags tells how to give a key to a command that has no config yet.
func adviseFlags(err error) error {
	if text := err.Error(); strings.Contains(text, " data.") || strings.Contains(text, " loss.") {
		return fmt.Errorf("%w\nWith init, give --target COLUMN, --loss KIND, or any key as in --set data.drop=id", err)
	}
	return err
}

// relative returns a path as the config must give it.
func (p *planner) relative(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	from, errFrom := filepath.Abs(filepath.Dir(p.request.Out))
	to, errTo := filepath.Abs(path)
	if relative, err := filepath.Rel(from, to); cmp.Or(errFrom, errTo, err) == nil {
		return filepath.ToSlash(relative)
	}
	return to
}

func (p *planner) source(path string) dataset.Source { return files.Source(path, p.given.Data.Table()) }
