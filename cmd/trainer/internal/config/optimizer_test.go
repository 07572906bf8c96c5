package config

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

func TestANameAloneGivesTheLibrarysDefaults(t *testing.T) {
	adamW := optimizer.DefaultAdamW()
	adamW.WeightDecay = 0 // The config has one default decay for every optimizer.
	want := map[string]optimizer.Method{
		"alise": alise.Auto(), "adamw": adamW, "sgd": optimizer.DefaultSGD(),
		"vekf": vekf.Default(), "full_ekf": vekf.DefaultFull(), "multiscale": vekf.DefaultFixedRate(),
	}
	for _, name := range Choices("optimizer.name") {
		equal(t, name, mustLoad(t, minimal, "optimizer.name="+name).Optimizer.method(), want[name])
	}
}

// This fails when the library gains an option that the config cannot reach.
func TestEveryOptionHasAKey(t *testing.T) {
	check := func(name, section string, build func(*Config) any) {
		before := reflect.ValueOf(build(Default()))
		reached := map[string]bool{}
		for i := range Default().schema().section(section) {
			c := Default()
			disturb(c.schema().section(section)[i])
			after := reflect.ValueOf(build(c))
			for _, option := range reflect.VisibleFields(before.Type()) {
				if option.IsExported() && !reflect.DeepEqual(before.FieldByIndex(option.Index).Interface(), after.FieldByIndex(option.Index).Interface()) {
					reached[option.Name] = true
				}
			}
		}
		for _, option := range reflect.VisibleFields(before.Type()) {
			if option.IsExported() && !reached[option.Name] {
				t.Errorf("%s: no key sets %s", name, option.Name)
			}
		}
	}
	for name, method := range methods {
		check(name, "optimizer", func(c *Config) any { return method.build(c.Optimizer) })
	}
	check("estimator", "model.estimator", func(c *Config) any { return c.Model.Estimator.settings() })
}

// disturb gives a setting some other value.
func disturb(f field) {
	switch value := f.value; {
	case value.Kind() == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		disturb(f.with(value.Elem()))
	case value.Kind() == reflect.Slice:
		value.Set(reflect.MakeSlice(value.Type(), 1, 1))
	case value.Kind() == reflect.Bool:
		value.SetBool(!value.Bool())
	case value.Kind() == reflect.String:
		value.SetString(f.choices()[1])
	case value.CanInt():
		value.SetInt(value.Int() + 1)
	default:
		value.SetFloat(value.Float() + 0.123)
	}
}

func TestALearningRateUnderTheEKFIsNotedAndIgnored(t *testing.T) {
	c := mustLoad(t, minimal+"optimizer: {learning_rate: 0.1, weight_decay: 0}", "optimizer.name=vekf")
	equal[optimizer.Method](t, "method", c.Optimizer.method(), vekf.Default())
	equal(t, "ignored", c.Ignored(), []string{"optimizer.learning_rate"})
}

func TestAGivenRateIsFixed(t *testing.T) {
	for _, rate := range []float64{0, 0.003} {
		want := alise.DefaultAdam()
		want.LearningRate = rate
		equal[optimizer.Method](t, "method", mustLoad(t, minimal, fmt.Sprint("optimizer.learning_rate=", rate)).Optimizer.method(), want)
	}
}

func TestGroupsHaveTheirOwnRates(t *testing.T) {
	c := mustLoad(t, minimal+"optimizer: {name: sgd, momentum: 0, learning_rate: 1, groups: [{match: b, learning_rate: 0.25}]}")
	method, err := c.Optimizer.Method(func(patterns []string) ([]string, error) { return patterns, nil })
	if err != nil {
		t.Fatal(err)
	}
	var parameters []optimizer.Parameter
	for _, name := range []string{"a", "b"} {
		parameters = append(parameters, optimizer.Parameter{Name: name, Shape: []int{1}, Value: []float32{0}, Gradient: []float32{1}})
	}
	sgd, err := method.New(parameters)
	if err == nil {
		err = sgd.Update(optimizer.Step{})
	}
	if err != nil {
		t.Fatal(err)
	}
	equal(t, "weights", []float32{parameters[0].Value[0], parameters[1].Value[0]}, []float32{-1, -0.25})
}

func TestSchedules(t *testing.T) {
	for settings, want := range map[string]string{
		"{kind: linear}":                        "1.00 0.80 0.50 0.00",
		"{kind: linear, steps: 50, floor: 0.5}": "1.00 0.80 0.50 0.50",
		"{kind: cosine}":                        "1.00 0.90 0.50 0.00",
		"{kind: step, every: 50, factor: 0.5}":  "1.00 1.00 0.50 0.25",
		"{kind: linear, warmup_steps: 20}":      "0.05 1.00 0.62 0.00",
		"{kind: constant, warmup_steps: 20}":    "0.05 1.00 1.00 1.00",
	} {
		schedule := mustLoad(t, minimal+"optimizer: {schedule: "+settings+"}").Optimizer.Schedule.Build(100)
		equal(t, settings, fmt.Sprintf("%.2f %.2f %.2f %.2f", schedule(0), schedule(20), schedule(50), schedule(100)), want)
	}
}

func TestOnlySettingsThatShapeTheResultAreFixed(t *testing.T) {
	before := mustLoad(t, minimal).Fixed()
	after := mustLoad(t, minimal, strings.Fields("run.epochs=99 run.checkpoint_every=1 runtime.threads=1 model.path=moved.onnx "+
		"optimizer.name=sgd optimizer.learning_rate=0.5")...).Fixed()
	maps.DeleteFunc(after, func(key, value string) bool { return before[key] == value })
	equal(t, "differences", after, Snapshot{"optimizer.learning_rate": "0.5", "optimizer.name": "sgd"})
}
