package optimizer_test

import (
	"reflect"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// probe demands what it is told to, and keeps the last step.
type probe struct {
	demands optimizer.Demands
	last    optimizer.Step
}

func (p *probe) New([]optimizer.Parameter) (optimizer.Optimizer, error) { return p, nil }
func (p *probe) Demands() optimizer.Demands                             { return p.demands }
func (p *probe) Update(step optimizer.Step) error                       { p.last = step; return nil }
func (p *probe) Save() optimizer.State                                  { return optimizer.State{} }
func (p *probe) Load(optimizer.State) error                             { return nil }

// opaque hides all but the Optimizer interface, as if a user had written the method.
type opaque struct{ optimizer.Method }

func (m opaque) New(parameters []optimizer.Parameter) (optimizer.Optimizer, error) {
	o, err := m.Method.New(parameters)
	return struct{ optimizer.Optimizer }{o}, err
}

func TestGroupsMatchTheirMethodsAlone(t *testing.T) {
	methods := []optimizer.Method{optimizer.DefaultSGD(), opaque{optimizer.DefaultAdamW()}, alise.DefaultAdam()}
	together := newBowl(t, optimizer.Grouped(methods[2],
		optimizer.Group{Match: named("p0"), Method: methods[0]},
		optimizer.Group{Match: named("p0", "p1"), Method: methods[1]},
	), 4, 9, 17)
	together.run(t, 0, 30)
	for i, method := range methods {
		alone := newBowl(t, method, 4, 9, 17)
		alone.run(t, 0, 30)
		if got, want := together.parameters[i].Value, alone.parameters[i].Value; !reflect.DeepEqual(got, want) {
			t.Errorf("parameter %d is %v in a group, and %v alone", i, got, want)
		}
	}
	if report := together.Optimizer.(optimizer.Reporter).Report(); len(report) != 1 || report["beta2/p2"] < 0.99 {
		t.Errorf("the report is %v, want only beta2/p2", report)
	}
	if _, ok := together.Optimizer.(optimizer.Clock); ok {
		t.Error("groups without a clock have one")
	}
}

func TestGroupsPassOnDemands(t *testing.T) {
	second := &probe{demands: optimizer.Demands{SecondGradient: true}}
	fisher := &probe{demands: optimizer.Demands{Fisher: optimizer.FisherExact}}
	b := newBowl(t, optimizer.Grouped(second, optimizer.Group{Match: named("p1"), Method: fisher}), 1, 1, 1)
	want := optimizer.Demands{SecondGradient: true, Fisher: optimizer.FisherExact}
	if got := b.Optimizer.(optimizer.Demander).Demands(); got != want {
		t.Errorf("the demands are %+v, want %+v", got, want)
	}
	vectors := [][]float32{{0}, {1}, {2}}
	must(t, b.Update(optimizer.Step{SecondGradient: vectors, Fisher: vectors}))
	if !reflect.DeepEqual(second.last.SecondGradient, [][]float32{{0}, {2}}) || !reflect.DeepEqual(fisher.last.Fisher, vectors[1:2]) {
		t.Errorf("the members got %v and %v", second.last.SecondGradient, fisher.last.Fisher)
	}
	if err := b.Update(optimizer.Step{Fisher: vectors[:2]}); err == nil {
		t.Error("two vectors were accepted for three parameters")
	}
}

func TestGroupsPassOnTheClock(t *testing.T) {
	b := newBowl(t, optimizer.Grouped(optimizer.DefaultSGD(), optimizer.Group{Match: named("p1"), Method: vekf.Default()}), 3, 5)
	b.run(t, 0, 5)
	before := b.snapshot().values
	must(t, b.Optimizer.(optimizer.Clock).Advance(1000))
	if after := b.snapshot().values; !reflect.DeepEqual(after[0], before[0]) || reflect.DeepEqual(after[1], before[1]) {
		t.Errorf("time took the weights from %v to %v, want only the second to change", before, after)
	}
}

func TestLateRefusalUndoesEarlierGroups(t *testing.T) {
	demanding := alise.DefaultAdam()
	demanding.SecondBatch = true
	b := newBowl(t, optimizer.Grouped(opaque{demanding},
		optimizer.Group{Match: named("p0"), Method: optimizer.DefaultSGD()},
		optimizer.Group{Match: named("p1"), Method: opaque{optimizer.DefaultAdamW()}},
	), 3, 5, 7)
	b.run(t, 0, 3)
	before, step := b.snapshot(), b.step(3)
	step.SecondGradient = nil
	if err := b.Update(step); err == nil || !reflect.DeepEqual(b.snapshot(), before) {
		t.Errorf("got %v; want an error and no change", err)
	}
}

func TestGroupsRefuse(t *testing.T) {
	sgd, first := optimizer.DefaultSGD(), named("a")
	sampled := &probe{demands: optimizer.Demands{Fisher: optimizer.FisherSampled}}
	exact := &probe{demands: optimizer.Demands{Fisher: optimizer.FisherExact}}
	one := []float32{0}
	parameters := []optimizer.Parameter{{Name: "a", FanIn: 1, Value: one, Gradient: one}, {Name: "b", FanIn: 1, Value: one, Gradient: one}}
	for want, method := range map[string]optimizer.Method{
		"matches no parameter":   optimizer.Grouped(sgd, optimizer.Group{Match: named("c"), Method: sgd}),
		"group 1 has no Match":   optimizer.Grouped(sgd, optimizer.Group{Method: sgd}),
		"the rest has no method": optimizer.Grouped(nil, optimizer.Group{Match: first, Method: sgd}),
		"Momentum is 2":          optimizer.Grouped(sgd, optimizer.Group{Match: first, Method: optimizer.SGD{Momentum: 2}}),
		"the whole loss":         optimizer.Grouped(vekf.Default(), optimizer.Group{Match: first, Method: vekf.Default()}),
		"Fisher factor":          optimizer.Grouped(sgd, optimizer.Group{Match: first, Method: vekf.DefaultFull()}),
		"different Fisher":       optimizer.Grouped(sampled, optimizer.Group{Match: first, Method: exact}),
	} {
		if _, err := method.New(parameters); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %s", err, want)
		}
	}
}
