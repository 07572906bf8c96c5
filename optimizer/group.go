package optimizer

import (
	"errors"
	"fmt"
	"slices"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// Group gives some parameters a method of their own.
type Group struct {
	// Match reports whether the parameter of that name belongs to the group.
	Match  func(name string) bool
	Method Method
}

// Grouped returns a method that gives each parameter to the first group that matches it, and the
// others to rest, which may be nil if none is left. All groups share the step's schedule.
//
// Its optimizer is a [Demander] and a [Reporter] on behalf of its members, and a [Clock] if one of
// them is. New refuses:
//
//   - a group that gets no parameter, which is usually a misspelt name;
//   - two Clock members, because each would correct for the whole loss, and together they overshoot;
//   - a member that demands a Fisher factor, which spans all parameters, beside any other member;
//   - members that demand different Fisher estimates.
func Grouped(rest Method, groups ...Group) Method {
	return grouping{rest: rest, groups: slices.Clone(groups)}
}

type grouping struct {
	rest   Method
	groups []Group
}

func (g grouping) New(parameters []Parameter) (Optimizer, error) {
	members, err := g.newMembers(parameters)
	if err != nil {
		return nil, fmt.Errorf("optimizer: groups: %w", err)
	}
	o := &grouped{members: members, parameters: slices.Clone(parameters)}
	clock, err := o.findClock()
	if err == nil {
		err = o.mergeDemands()
	}
	if err != nil {
		return nil, fmt.Errorf("optimizer: groups: %w", err)
	}
	if clock != nil {
		return groupedClock{grouped: o, Clock: clock}, nil
	}
	return o, nil
}

func (g grouping) newMembers(parameters []Parameter) ([]*member, error) {
	if err := contract.CheckParameters(parameters); err != nil {
		return nil, err
	}
	var members []*member
	taken := make([]bool, len(parameters))
	for i, group := range g.groups {
		m := &member{label: fmt.Sprintf("group %d", i+1)}
		if group.Match == nil {
			return nil, fmt.Errorf("%s has no Match function", m.label)
		}
		m.claim(parameters, taken, group.Match)
		if len(m.parameters) == 0 && len(parameters) > 0 {
			return nil, fmt.Errorf("%s matches no parameter that is still free", m.label)
		}
		if err := m.start(group.Method); err != nil {
			return nil, err
		}
		members = append(members, m)
	}
	rest := &member{label: "the rest"}
	rest.claim(parameters, taken, func(string) bool { return true })
	if len(rest.parameters) == 0 && (len(parameters) > 0 || g.rest == nil) {
		return members, nil
	}
	return append(members, rest), rest.start(g.rest)
}

// member is one group's optimizer.
type member struct {
	Optimizer
	label      string
	parameters []Parameter
	// indices are the parameters' places in the whole list.
	indices []int
	demands Demands
	// second and fisher are reused from step to step.
	second, fisher [][]float32
}

func (m *member) claim(parameters []Parameter, taken []bool, match func(string) bool) {
	for i, p := range parameters {
		if !taken[i] && match(p.Name) {
			taken[i] = true
			m.parameters, m.indices = append(m.parameters, p), append(m.indices, i)
		}
	}
}

func (m *member) start(method Method) (err error) {
	if method == nil {
		return fmt.Errorf("%s has no method", m.label)
	}
	if m.Optimizer, err = method.New(m.parameters); err != nil {
		return fmt.Errorf("%s: %w", m.label, err)
	}
	if demander, ok := m.Optimizer.(Demander); ok {
		m.demands = demander.Demands()
	}
	return nil
}

// share returns the member's part of a step.
func (m *member) share(step Step) Step {
	step.SecondGradient = m.pick(&m.second, step.SecondGradient)
	step.Fisher = m.pick(&m.fisher, step.Fisher)
	if !m.demands.FisherFactor {
		step.FisherFactor = nil
	}
	return step
}

func (m *member) pick(own *[][]float32, all [][]float32) [][]float32 {
	if len(all) == 0 {
		return nil
	}
	*own = (*own)[:0]
	for _, i := range m.indices {
		*own = append(*own, all[i])
	}
	return *own
}

func (o *grouped) findClock() (clock Clock, err error) {
	for _, m := range o.members {
		if found, ok := m.Optimizer.(Clock); ok {
			if clock != nil {
				return nil, errors.New("only one group can use a multiscale learner: each would correct for the whole loss")
			}
			clock = found
		}
	}
	return clock, nil
}

func (o *grouped) mergeDemands() error {
	for _, m := range o.members {
		if m.demands.FisherFactor && len(o.members) > 1 {
			return fmt.Errorf("%s needs a Fisher factor over all parameters, so it cannot share them with another group", m.label)
		}
		if m.demands.Fisher != FisherNone {
			if o.demands.Fisher != FisherNone && o.demands.Fisher != m.demands.Fisher {
				return fmt.Errorf("%s needs a different Fisher estimate from an earlier group", m.label)
			}
			o.demands.Fisher = m.demands.Fisher
		}
		o.demands.SecondGradient = o.demands.SecondGradient || m.demands.SecondGradient
		o.demands.FisherFactor = m.demands.FisherFactor
	}
	return nil
}
