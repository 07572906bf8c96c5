package optimizer

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

// grouped is the optimizer that [Grouped] builds.
type grouped struct {
	members    []*member
	parameters []Parameter
	demands    Demands
}

type groupedClock struct {
	*grouped
	Clock
}

func (o *grouped) Demands() Demands { return o.demands }

func (o *grouped) Report() map[string]float64 {
	report := map[string]float64{}
	for _, m := range o.members {
		reporter, ok := m.Optimizer.(Reporter)
		if !ok {
			continue
		}
		for name, value := range reporter.Report() {
			if _, taken := report[name]; taken {
				name += "/" + m.label
			}
			report[name] = value
		}
	}
	return report
}

// Update must change all members or none. Those that can prepare a step without taking it do so
// first and commit last. The others update in between.
func (o *grouped) Update(step Step) error {
	for _, vectors := range [][][]float32{step.SecondGradient, step.Fisher} {
		if len(vectors) != 0 && len(vectors) != len(o.parameters) {
			return fmt.Errorf("optimizer: the step has %d vectors for %d parameters", len(vectors), len(o.parameters))
		}
	}
	unprepared := 0
	for _, m := range o.members {
		if staged, ok := m.Optimizer.(contract.Staged[Step]); !ok {
			unprepared++
		} else if err := staged.Prepare(m.share(step)); err != nil {
			return err
		}
	}
	if err := o.updateUnprepared(step, unprepared); err != nil {
		return err
	}
	for _, m := range o.members {
		if staged, ok := m.Optimizer.(contract.Staged[Step]); ok {
			staged.Commit()
		}
	}
	return nil
}

// updateUnprepared copies every member but the last, in case a later one refuses the step.
func (o *grouped) updateUnprepared(step Step, left int) error {
	var updated []backup
	for _, m := range o.members {
		if _, ok := m.Optimizer.(contract.Staged[Step]); ok {
			continue
		}
		if left--; left > 0 {
			updated = append(updated, m.backUp())
		}
		if err := m.Update(m.share(step)); err != nil {
			return errors.Join(err, restore(updated))
		}
	}
	return nil
}

func (o *grouped) Save() State {
	state := State(contract.NewState(""))
	var methods []string
	for i, m := range o.members {
		own := m.Save()
		methods = append(methods, own.Method)
		addWithPrefix(state.Float32, own.Float32, memberPrefix(i))
		addWithPrefix(state.Float64, own.Float64, memberPrefix(i))
	}
	state.Method = "grouped(" + strings.Join(methods, "; ") + ")"
	return state
}

func (o *grouped) Load(state State) error {
	if own := o.Save().Method; state.Method != own {
		return fmt.Errorf("%w: it is of %q, not %q", ErrStateMismatch, state.Method, own)
	}
	parts := make([]State, len(o.members))
	unclaimed := len(state.Float32) + len(state.Float64)
	for i, m := range o.members {
		parts[i] = State{
			Method:  m.Save().Method,
			Float32: withPrefixCut(state.Float32, memberPrefix(i)),
			Float64: withPrefixCut(state.Float64, memberPrefix(i)),
		}
		unclaimed -= len(parts[i].Float32) + len(parts[i].Float64)
	}
	if unclaimed > 0 {
		return fmt.Errorf("%w: %d of its vectors belong to no group", ErrStateMismatch, unclaimed)
	}
	var loaded []backup
	for i, m := range o.members {
		loaded = append(loaded, m.backUp())
		if err := m.Load(parts[i]); err != nil {
			return errors.Join(fmt.Errorf("%s: %w", m.label, err), restore(loaded))
		}
	}
	return nil
}

func memberPrefix(i int) string { return fmt.Sprintf("group%d/", i+1) }

func addWithPrefix[T any](to, from map[string][]T, prefix string) {
	for name, vector := range from {
		to[prefix+name] = vector
	}
}

func withPrefixCut[T any](vectors map[string][]T, prefix string) map[string][]T {
	part := map[string][]T{}
	for name, vector := range vectors {
		if own, ok := strings.CutPrefix(name, prefix); ok {
			part[own] = vector
		}
	}
	return part
}

// backup is a copy of a member's state and weights.
type backup struct {
	member *member
	state  State
	values [][]float32
}

func (m *member) backUp() backup {
	b := backup{member: m, state: State(contract.State(m.Save()).Clone())}
	for _, p := range m.parameters {
		b.values = append(b.values, slices.Clone(p.Value))
	}
	return b
}

func restore(backups []backup) (err error) {
	for _, b := range backups {
		err = errors.Join(err, b.member.Load(b.state))
		for i, p := range b.member.parameters {
			copy(p.Value, b.values[i])
		}
	}
	return err
}
