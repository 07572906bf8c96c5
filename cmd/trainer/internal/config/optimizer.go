package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/alise"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// Optimizer says how gradients become updates. It may hold the settings of several optimizers, so
// that changing Name alone is enough to try another.
type Optimizer struct {
	// The optimizer.
	Name string `key:"name" choices:"alise,vekf,full_ekf,multiscale,adamw,sgd"`
	// If unset, `alise` learns it, `sgd` takes 0.01 and the others 0.001. The Kalman filters have none.
	LearningRate *float64 `key:"learning_rate" min:"0"`
	// For `alise`, `adamw` and `sgd`.
	WeightDecay float64 `key:"weight_decay" min:"0"`
	// For `sgd`.
	Momentum float64 `key:"momentum" min:"0" max:"1"`
	// For `sgd`.
	Nesterov bool `key:"nesterov"`
	// For `alise` and `adamw`.
	Beta1 float64 `key:"beta1" min:"0" max:"1"`
	// For `adamw`, and where `alise` starts.
	Beta2 float64 `key:"beta2" min:"0" max:"1"`
	// For `alise` and `adamw`.
	Epsilon float64 `key:"epsilon" min:"0"`

	// Above 0, the largest norm of the whole gradient.
	ClipNorm float64 `key:"clip_norm" min:"0"`
	// Batches in one step of `trainer train`.
	Accumulate int      `key:"accumulate" min:"1"`
	Schedule   Schedule `key:"schedule"`
	// Weights with settings of their own. Each item has `match`, and any of `name`, `learning_rate` and `weight_decay`.
	// The first match wins.
	Groups []Group `key:"groups"`

	ALiSE      ALiSE      `key:"alise"`
	VEKF       VEKF       `key:"vekf"`
	FullEKF    FullEKF    `key:"full_ekf"`
	Multiscale Multiscale `key:"multiscale"`
}

// Group gives some weights their own optimizer, rate or decay.
type Group struct {
	Match        []string `key:"match"`
	Name         *string  `key:"name" choices:"alise,vekf,multiscale,adamw,sgd"`
	LearningRate *float64 `key:"learning_rate" min:"0"`
	WeightDecay  *float64 `key:"weight_decay" min:"0"`
}

// methods maps each name to its settings' builder, and to the keys of its own that it reads.
var methods = map[string]struct {
	build func(Optimizer) optimizer.Method
	reads []string
}{
	"alise":      {Optimizer.alise, []string{"learning_rate", "weight_decay", "beta1", "beta2", "epsilon"}},
	"adamw":      {Optimizer.adamW, []string{"learning_rate", "weight_decay", "beta1", "beta2", "epsilon"}},
	"sgd":        {Optimizer.sgd, []string{"learning_rate", "weight_decay", "momentum", "nesterov"}},
	"vekf":       {Optimizer.vekf, nil},
	"full_ekf":   {Optimizer.fullEKF, nil},
	"multiscale": {Optimizer.multiscale, []string{"learning_rate"}},
}

func defaultOptimizer() Optimizer {
	adam := alise.Auto()
	return Optimizer{
		Name: "alise", Momentum: optimizer.DefaultSGD().Momentum,
		Beta1: adam.Beta1, Beta2: adam.Beta2, Epsilon: adam.Epsilon,
		Accumulate: 1, Schedule: defaultSchedule(),
		ALiSE: ALiSE{RateRule: adam.RateRule, Adaptation: Adaptation(adam.Adaptation)},
		VEKF:  defaultVEKF(), FullEKF: defaultFullEKF(), Multiscale: defaultMultiscale(),
	}
}

func (o Optimizer) sgd() optimizer.Method {
	method := optimizer.DefaultSGD()
	override(&method.LearningRate, o.LearningRate)
	method.WeightDecay, method.Momentum, method.Nesterov = o.WeightDecay, o.Momentum, o.Nesterov
	return method
}

func (o Optimizer) adamW() optimizer.Method {
	method := optimizer.DefaultAdamW()
	override(&method.LearningRate, o.LearningRate)
	method.WeightDecay, method.Beta1, method.Beta2, method.Epsilon = o.WeightDecay, o.Beta1, o.Beta2, o.Epsilon
	return method
}

func override[T any](setting, given *T) {
	if given != nil {
		*setting = *given
	}
}

// Method returns the optimizer's settings. For groups, selectWeights turns patterns into names.
func (o Optimizer) Method(selectWeights func(patterns []string) ([]string, error)) (optimizer.Method, error) {
	if len(o.Groups) == 0 {
		return o.method(), nil
	}
	groups := make([]optimizer.Group, len(o.Groups))
	for i, group := range o.Groups {
		names, err := selectWeights(group.Match)
		if err != nil {
			return nil, fmt.Errorf("optimizer.groups, item %d: %w", i+1, err)
		}
		match := func(name string) bool { return slices.Contains(names, name) }
		groups[i] = optimizer.Group{Match: match, Method: o.within(group).method()}
	}
	return optimizer.Grouped(o.method(), groups...), nil
}

func (o Optimizer) method() optimizer.Method { return methods[o.Name].build(o) }

// within returns the settings that hold for a group's weights.
func (o Optimizer) within(group Group) Optimizer {
	override(&o.Name, group.Name)
	if group.LearningRate != nil {
		o.LearningRate = group.LearningRate
	}
	override(&o.WeightDecay, group.WeightDecay)
	return o
}

// Reads reports whether the named optimizer has a setting, such as "learning_rate".
func (o Optimizer) Reads(name string) bool { return slices.Contains(methods[o.Name].reads, name) }

// Ignored lists the keys, such as a learning rate under vekf, that are set but have no effect.
func (c *Config) Ignored() []string {
	var ignored []string
	for _, f := range c.schema().section("optimizer") {
		name := strings.TrimPrefix(f.key, "optimizer.")
		inGroup := func(group Group) bool { return c.Optimizer.within(group).Reads(name) }
		if c.given[f.key] && !f.value.IsZero() && isMethodKey(name) &&
			!c.Optimizer.Reads(name) && !slices.ContainsFunc(c.Optimizer.Groups, inGroup) {
			ignored = append(ignored, f.key)
		}
	}
	return ignored
}

func isMethodKey(name string) bool {
	for _, method := range methods {
		if slices.Contains(method.reads, name) {
			return true
		}
	}
	return false
}

func (o Optimizer) validate() error {
	if _, err := o.method().New(nil); err != nil {
		return inConfigTerms(err, "optimizer", o.Name)
	}
	for i, group := range o.Groups {
		if err := o.validateGroup(group); err != nil {
			return fmt.Errorf("optimizer.groups, item %d: %w", i+1, err)
		}
	}
	return o.Schedule.validate()
}

func (o Optimizer) validateGroup(group Group) error {
	own := o.within(group)
	switch {
	case len(group.Match) == 0:
		return errors.New("match must name some weights")
	case group.LearningRate != nil && !own.Reads("learning_rate"):
		return fmt.Errorf("%s has no learning_rate: give the group a name, such as adamw", own.Name)
	case group.WeightDecay != nil && !own.Reads("weight_decay"):
		return fmt.Errorf("%s has no weight_decay: give the group a name, such as adamw", own.Name)
	}
	_, err := own.method().New(nil)
	return inConfigTerms(err, "optimizer", own.Name)
}

var goName = regexp.MustCompile(`\b[A-Z][A-Za-z0-9]+\b`)

// inConfigTerms replaces the Go fields that a library's error names with the keys that set them:
// those of a section, or of the method's own part of it.
func inConfigTerms(err error, section, method string) error {
	if err == nil {
		return nil
	}
	fields := Default().schema()
	return errors.New(goName.ReplaceAllStringFunc(err.Error(), func(name string) string {
		for _, f := range fields {
			if f.goName == name && (parent(f.key) == section || parent(f.key) == join(section, method)) {
				return f.key
			}
		}
		return name
	}))
}
