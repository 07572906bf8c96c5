package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/grow"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// maxNewClasses bounds [Stream.NewClasses].
const maxNewClasses = 10_000

// Widened says that a learner's last layer has gained classes.
type Widened struct {
	Labels []string
	// Classes is how many the model now has.
	Classes int
}

func (e Widened) String() string {
	return fmt.Sprintf("the model has gained a class for %s, and now has %d", fault.List(e.Labels), e.Classes)
}

// AddClasses gives the model a class for each label that lacks one, whatever [Stream.NewClasses] allows.
// All that was learned stays, and no answer changes until a new class has had rows. When it
// returns, the change is on disk.
func (l *Learner) AddClasses(ctx context.Context, labels ...string) error {
	if err := l.lockToLearn(); err != nil {
		return err
	}
	defer l.mu.Unlock()
	r := l.run
	if err := cmp.Or(ctx.Err(), r.checkWidening(len(labels))); err != nil {
		return err
	}
	known := cmp.Or(r.schema, r.task.Schema)
	if known == nil && len(r.task.Labels) == 0 && slices.ContainsFunc(labels, func(label string) bool { _, err := strconv.Atoi(label); return err != nil }) {
		return explain(graph.ErrInvalidInput, "the learner does not know its labels yet: give it a row or a fit.Config.Schema before it gains others")
	}
	wider, err := r.task.WithLabels(cmp.Or(known, &data.Schema{Labels: r.task.Labels}), labels...)
	if err == nil && known == nil {
		err = l.widenFor(wider)
	} else if err == nil {
		err = l.useSchema(wider)
	}
	if err != nil {
		return err
	}
	l.keeper.noteChange(0)
	return l.keeper.acknowledge()
}

// allowNewClasses settles how far a new trainer may grow, and refuses a model that cannot.
func (r *run) allowNewClasses() error {
	c := &r.config
	if r.header.Loop != byRows || c.Stream.NewClasses == 0 {
		return nil
	}
	if c.Stream.NewClasses < 0 || c.Stream.NewClasses > maxNewClasses {
		return explain(train.ErrInvalidConfig, "fit.Config.Stream.NewClasses is %d, and must be from 0 to %d", c.Stream.NewClasses, maxNewClasses)
	}
	if err := r.checkWidening(c.Stream.NewClasses); err != nil {
		return explain(train.ErrInvalidConfig, "fit.Config.Stream.NewClasses is %d, but %w", c.Stream.NewClasses, err)
	}
	c.Data.MaxClasses = r.task.Classes() + c.Stream.NewClasses
	return nil
}

func (r *run) checkWidening(more int) error {
	classes, ignored := int64(r.task.Classes()), r.task.Loss.IgnoreLabel
	switch err := r.trainer.CanAddClasses(); {
	case err != nil:
		return err
	case classes == 0:
		return explain(graph.ErrInvalidInput, "the model's output %v does not say how many classes it has", r.task.Output)
	case ignored != nil && classes <= *ignored && *ignored < classes+int64(more):
		return explain(graph.ErrInvalidInput, "graph.Loss.IgnoreLabel is %d, which a new class would need", *ignored)
	}
	return nil
}

// followTrainer widens the task by the classes that the trainer has gained.
func (r *run) followTrainer() {
	added := r.trainer.AddedClasses()
	r.task, r.header.AddedClasses = r.task.WithClasses(added[len(r.header.AddedClasses):]...), added
}

// widenFor adds the classes that a schema has beyond the model's.
func (l *Learner) widenFor(schema *data.Schema) error {
	r, s := l.run, &l.stream
	var labels []string
	for class := r.task.Classes(); class < schema.Classes; class++ {
		labels = append(labels, schema.Label(class))
	}
	if labels == nil {
		return nil
	}
	if err := r.trainer.AddClasses(labels...); err != nil {
		return fmt.Errorf("adding a class for %s: %w", fault.List(labels), err)
	}
	r.followTrainer()
	s.desk.fallBehind() // The journal cannot repeat this.
	r.config.Observe(Widened{labels, r.task.Classes()})
	if s.guard != nil && s.guard.standby != nil {
		return matchClasses(s.guard.standby, r.header)
	}
	return nil
}

// widenForNumbers lets a tensor of class numbers bring new classes, as a record's label would.
func (l *Learner) widenForNumbers(id string, target *tensor.Tensor) error {
	r, waiting := l.run, l.stream.desk.find(id)
	if waiting == nil || r.config.Data.MaxClasses <= r.task.Classes() || r.schema != nil && len(r.schema.Labels) > 0 {
		return nil
	}
	served, classes := waiting.Served[l.stream.output], r.classesFor(target)
	if classes <= r.task.Classes() || classes > r.config.Data.MaxClasses ||
		served == nil || target.Len()*served.Shape()[r.task.ClassAxis()] != served.Len() {
		return nil // The label needs no class, or is about to be refused.
	}
	wider := *cmp.Or(r.schema, &data.Schema{})
	if wider.Classes = classes; r.schema == nil {
		return l.widenFor(&wider)
	}
	return l.useSchema(&wider)
}

// classesFor returns how many classes a target of class numbers needs, and 0 for any other.
func (r *run) classesFor(target *tensor.Tensor) (classes int) {
	for i := 0; r.task.Kind == graph.TargetClasses && r.task.Classes() > 0 && target != nil && i < target.Len(); i++ {
		switch class, ignored := target.At(i), r.task.Loss.IgnoreLabel; {
		case ignored != nil && class == float64(*ignored):
		case class < 0 || class > math.MaxInt32-1 || class != math.Trunc(class):
			return 0
		default:
			classes = max(classes, int(class)+1)
		}
	}
	return classes
}

// matchClasses widens a trainer that has an earlier state of a run.
func matchClasses(trainer *train.Trainer, run header) error {
	has := min(len(trainer.AddedClasses()), len(run.AddedClasses))
	return trainer.AddClasses(run.AddedClasses[has:]...)
}

// withEveryClass gives scores from before a widening those that the widened model would have added.
func withEveryClass(scores *tensor.Tensor, task data.Task) (*tensor.Tensor, error) {
	axis := task.ClassAxis()
	if task.Kind != graph.TargetClasses || axis == 0 || axis >= len(scores.Shape()) || scores.Shape()[axis] >= task.Classes() {
		return scores, nil
	}
	return grow.ByMean(scores, axis, task.Classes()-scores.Shape()[axis])
}

// followClasses brings the guard up to a widening. The trusted rows of the new classes count from now on.
func (g *guard) followClasses(ctx context.Context) error {
	trusted, err := g.read(ctx)
	if err != nil || trusted == g.Trusted {
		g.run.warn(err) // The rows in memory still serve.
		return nil
	}
	if g.isHolding() {
		err = g.revert()
	}
	g.Trusted = trusted
	return errors.Join(err, g.restart(ctx))
}
