package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/onnxrt"
	"github.com/onnxtrain/onnxtrain/train"
)

// Predictor answers from a trained model, in the user's own labels and units. It learns nothing,
// and is safe for concurrent use.
type Predictor struct {
	config Config
	// model is nil once the trainer has it. hasOwnLoss says that it computes its loss itself.
	model      *graph.Model
	hasOwnLoss bool
	task       data.Task
	errors     *metric.Errors
	// schema and codec are nil for a model that does not say what data it was trained on.
	schema *data.Schema
	codec  *data.Codec
	// run is nil unless the weights are a checkpoint's.
	run *stored

	// swap guards trainer until frozen has returned, which replaces it.
	swap    sync.RWMutex
	trainer *train.Trainer
	frozen  func() error
}

// Load returns a predictor for a model as it is, such as an export.
//
// With [Config.Dir], the model is the one that the run there started from, and gets the weights of
// the newest checkpoint, or of the best under early stopping. Load takes no lock, so the run may be
// going on. If the model is nil or the checkpoints are gone, it uses the folder's exported model.
//
// With a nil runtime, a predictor can still give its [Predictor.Model].
func Load(runtime *onnxrt.Runtime, model *graph.Model, config Config) (_ *Predictor, err error) {
	if config.Observe == nil {
		config.Observe = func(Event) {}
	}
	p := &Predictor{config: config, model: model, schema: config.Schema}
	if config.Dir != "" {
		if err := p.findRun(runtime); err != nil {
			return nil, err
		}
	} else if model == nil {
		return nil, explain(train.ErrInvalidConfig, "there is neither a model nor a fit.Config.Dir to load")
	}
	c := &p.config
	c.fillDefaults(byEpochs)
	if err := c.validate(); err != nil {
		return nil, err
	}
	if p.task, err = data.NewTask(p.model, c.Loss, c.Tracked); err != nil {
		return nil, err
	}
	if p.errors, err = errorsOf(p.model, p.run); err != nil {
		return nil, err
	}
	if err := p.build(runtime); err != nil {
		return nil, err
	}
	p.model, p.hasOwnLoss, p.frozen = nil, hasOwnLoss(p.model), sync.OnceValue(p.freeze)
	if p.schema = cmp.Or(p.schema, p.task.Schema); p.schema != nil {
		if p.codec, err = codecFor(p.task, p.schema, c.Data, nil); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	return p, nil
}

func (p *Predictor) findRun(runtime *onnxrt.Runtime) (err error) {
	c, dir := &p.config, folder(p.config.Dir)
	if p.model != nil {
		if p.run, err = dir.latest(c.Observe); err != nil {
			return err
		}
	}
	if p.run == nil {
		if !exists(dir.path(ModelName)) {
			return usererr.Errorf("%w in %s yet", ErrNoRun, dir)
		}
		c.Loss, c.Tracked = graph.Loss{}, nil // The export has both built in.
		c.Observe(Loaded{Path: dir.path(ModelName)})
		p.model, err = graph.Open(dir.path(ModelName))
		return err
	}
	c.Observe(Loaded{p.run.checkpoint.Path, p.run.checkpoint.Steps})
	if caughtUp, err := catchUp(runtime, p.model, *c, p.run); err != nil {
		c.Observe(Warning{fmt.Errorf("the rows in the journal since that checkpoint are left out: %w", err)})
	} else if caughtUp != nil {
		p.run.checkpoint, p.run.UseBest = caughtUp, false
	}
	if p.run.UseBest {
		if best, err := train.OpenCheckpoint(dir.path(bestName)); err != nil {
			c.Observe(Warning{bestUnreadable(err)})
		} else {
			p.run.checkpoint = best
			c.Observe(Loaded{best.Path, best.Steps})
		}
	}
	c.Loss, c.Tracked, p.schema = p.run.Recipe.Loss, p.run.checkpoint.Tracked, p.run.schema
	if p.run.Loop == byEpochs {
		c.BatchSize = cmp.Or(c.BatchSize, p.run.Recipe.BatchSize)
	}
	return nil
}

func (p *Predictor) build(runtime *onnxrt.Runtime) (err error) {
	if p.run == nil {
		p.trainer, err = train.New(runtime, p.model, train.Config{Loss: p.task.Loss, Tracked: p.config.Tracked, NoLogits: true})
		return err
	}
	if p.trainer, err = readOnlyTrainer(runtime, p.model, p.task, p.run.header, p.run.checkpoint); err != nil {
		return err
	}
	p.task.Loss.ClassAxis = cmp.Or(p.task.Loss.ClassAxis, p.run.ClassAxis)
	p.task = p.task.WithClasses(p.run.AddedClasses...)
	p.run.checkpoint = &train.Checkpoint{Notes: p.run.checkpoint.Notes} // The trainer has its own copy of the weights.
	return nil
}

// freeze builds the weights into the graph, and lets go of those that the model started with. It waits
// for the first prediction, since only the trainer as loaded gives its run's scores bit for bit.
func (p *Predictor) freeze() error {
	p.swap.Lock()
	defer p.swap.Unlock()
	frozen, err := p.trainer.Frozen()
	if err != nil {
		return err
	}
	loaded := p.trainer
	p.trainer = frozen
	return loaded.Close()
}

// readOnlyTrainer returns a trainer that has a checkpoint's weights, and no optimizer.
func readOnlyTrainer(runtime *onnxrt.Runtime, model *graph.Model, task data.Task, run header, checkpoint *train.Checkpoint) (*train.Trainer, error) {
	config := train.Config{
		Loss: task.Loss, Train: checkpoint.Weights, BatchNorm: checkpoint.BatchNorm, Tracked: checkpoint.Tracked, Standardize: checkpoint.Standardize,
		NoLogits: true,
	}
	if config.Standardize.Fixed = run.Loop == byEpochs; run.Loop == byRows && config.Standardize.Target {
		config.Standardize.Warmup = run.Recipe.Warmup
	}
	trainer, err := train.New(runtime, model, config)
	if err != nil {
		return nil, explain(train.ErrCheckpointMismatch, "%s belongs to another model: %w", checkpoint.Path, err)
	}
	if err = trainer.Load(checkpoint); err == nil {
		err = matchClasses(trainer, run)
	}
	if err != nil {
		return nil, errors.Join(err, trainer.Close())
	}
	return trainer, nil
}

// Close releases the model's graphs.
func (p *Predictor) Close() error {
	p.swap.Lock()
	defer p.swap.Unlock()
	return p.trainer.Close()
}

// Progress returns how much the checkpoint had learned from. It is zero for a model as it is.
func (p *Predictor) Progress() train.Progress {
	p.swap.RLock()
	defer p.swap.RUnlock()
	return p.trainer.Progress()
}

// Model returns the model with the predictor's weights and schema, ready to be saved.
func (p *Predictor) Model() (*graph.Model, error) {
	p.swap.RLock()
	defer p.swap.RUnlock()
	return describedModel(p.trainer, p.task, p.schema, p.errors)
}

// Predict returns one answer for each record. A record is a [data.Record], a map or a struct.
//
// A forecaster takes consecutive records. Each answer is for the row [data.Options.Horizon] after its
// record, and has no parts until there is a whole window. A model with a state takes them as one sequence.
func (p *Predictor) Predict(ctx context.Context, records ...any) (_ []data.Answer, err error) {
	if len(records) > 0 && (p.config.Data.Window > 0 || isSequential(p.task, p.schema)) {
		return p.predictInOrder(ctx, records)
	}
	codec := p.codec
	if codec == nil && len(records) > 0 {
		if codec, err = codecFor(p.task, nil, p.config.Data, records[0]); err != nil {
			return nil, err
		}
	}
	if len(records) == 0 {
		return nil, nil
	}
	return answer(ctx, codec, p.PredictTensors, records...)
}

// PredictTensors is [Predictor.Predict] for the model's own inputs and outputs. It needs no schema.
func (p *Predictor) PredictTensors(ctx context.Context, inputs train.Batch) (train.Batch, error) {
	if err := p.frozen(); err != nil {
		return nil, err
	}
	return p.trainer.Predict(ctx, inputs)
}

// AnswerOptions changes what [Predictor.AnswerAll] does.
type AnswerOptions struct {
	// Raw gives the model's outputs as they are.
	Raw bool
	// Interval, unless 0, is the level of [Predictor.PredictInterval].
	Interval float64
	// Engine, if set, runs [Predictor.Model] in place of ONNX Runtime.
	Engine Engine
}

// AnswerAll passes use one answer for each row of a source, in order. File names the row's picture,
// or is empty. A row that is skipped for a missing value gets an answer with no parts.
func (p *Predictor) AnswerAll(ctx context.Context, source data.Source, options AnswerOptions, use func(file string, answer data.Answer) error) error {
	use, err := p.withIntervals(options, use)
	if err != nil {
		return err
	}
	set, err := p.loadInputs(ctx, source)
	if err != nil {
		return err
	}
	defer set.Close()
	if options.Engine == nil {
		options.Engine = p.PredictTensors
	}
	options.Engine = carrying(p.task, options.Engine)
	row, skipped, files := 0, set.Skipped(), append(slices.Clone(set.Files()), "")
	passGaps := func() (err error) {
		for ; err == nil && len(skipped) > 0 && skipped[0] == row; skipped, row = skipped[1:], row+1 {
			err = use("", data.Answer{})
		}
		return err
	}
	size := inferenceBatch(p.hasOwnLoss, p.task, set, p.config.BatchSize)
	answered := 0
	err = eachBatch(ctx, set, data.Order{BatchSize: size}, func(batch train.Batch) error {
		answers, err := p.answerBatch(ctx, batch, min(size, set.Len()-answered), set.Schema(), options)
		for i := 0; err == nil && i < len(answers); i++ {
			if err = passGaps(); err == nil {
				err = use(files[min(answered, len(files)-1)], answers[i])
				answered, row = answered+1, row+1
			}
		}
		return err
	})
	if err != nil {
		return err
	}
	return passGaps()
}

// EncodeAll passes use each row of a source as the model is fed it, unscaled and unpadded, or nil
// for a row that is skipped.
func (p *Predictor) EncodeAll(ctx context.Context, source data.Source, use func(data.Batch) error) error {
	set, err := p.loadInputs(ctx, source)
	if err != nil {
		return err
	}
	defer set.Close()
	for row, err := range set.Rows() {
		if err = cmp.Or(err, ctx.Err()); err == nil {
			err = use(row)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *Predictor) loadInputs(ctx context.Context, source data.Source) (*data.Set, error) {
	config := p.config
	config.Data.Unlabelled = true
	return load(ctx, source, p.task, p.schema, config)
}

func (p *Predictor) answerBatch(ctx context.Context, batch train.Batch, rows int, schema *data.Schema, options AnswerOptions) ([]data.Answer, error) {
	outputs, err := options.Engine(ctx, batch)
	switch {
	case err != nil:
		return nil, err
	case options.Raw:
		return p.task.Raw(outputs, rows)
	}
	return p.task.Decode(schema, data.WithPlaces(outputs, batch), rows)
}

// codecFor returns a codec that reads inputs alone. Without a schema, the record's own columns are the inputs.
func codecFor(task data.Task, schema *data.Schema, options data.Options, record any) (_ *data.Codec, err error) {
	if options.Unlabelled = true; schema == nil {
		if schema, _, err = data.FitFirst(record, task, options); err != nil {
			return nil, err
		}
	}
	return task.Codec(schema, options)
}

// Engine runs a model on a batch of inputs, and returns its outputs.
type Engine func(context.Context, train.Batch) (train.Batch, error)

func answer(ctx context.Context, codec *data.Codec, engine Engine, records ...any) ([]data.Answer, error) {
	batch, err := codec.Encode(records...)
	if err != nil {
		return nil, err
	}
	outputs, err := engine(ctx, batch)
	if err != nil {
		return nil, err
	}
	return codec.Decode(data.WithPlaces(outputs, batch))
}
