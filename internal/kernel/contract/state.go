package contract

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Learned begins the names of the vectors that only an optimizer that tunes itself has. A run that was
// saved without them continues with fixed settings.
const Learned = "learned/"

// State has the fields of optimizer.State, so either converts to the other. An optimizer keeps all
// of its running state in the slices of one State, which makes saving and loading one line each.
type State struct {
	Method  string
	Float32 map[string][]float32
	Float64 map[string][]float64
}

// NewState returns a state with no vectors. The method should name each option that changes what
// the vectors mean.
func NewState(method string) State {
	return State{Method: method, Float32: map[string][]float32{}, Float64: map[string][]float64{}}
}

// Vector adds size zeros to the state and returns them.
func (s State) Vector(name string, size int) []float32 {
	s.Float32[name] = make([]float32, size)
	return s.Float32[name]
}

// Scalars is like Vector, in float64.
func (s State) Scalars(name string, size int) []float64 {
	s.Float64[name] = make([]float64, size)
	return s.Float64[name]
}

// Save returns a state with maps of its own that shares the vectors.
func (s State) Save() State {
	return State{Method: s.Method, Float32: maps.Clone(s.Float32), Float64: maps.Clone(s.Float64)}
}

// Clone returns a state that shares nothing.
func (s State) Clone() State {
	return State{Method: s.Method, Float32: cloneVectors(s.Float32), Float64: cloneVectors(s.Float64)}
}

func cloneVectors[T any](vectors map[string][]T) map[string][]T {
	clone := make(map[string][]T, len(vectors))
	for name, vector := range vectors {
		clone[name] = slices.Clone(vector)
	}
	return clone
}

// Check returns [ErrStateMismatch] unless saved has the same method, names and lengths as s, and
// only finite values.
func (s State) Check(saved State) error {
	if saved.Method != s.Method {
		return fmt.Errorf("%w: it is of %q, not %q", ErrStateMismatch, saved.Method, s.Method)
	}
	return cmp.Or(checkVectors(s.Float32, saved.Float32), checkVectors(s.Float64, saved.Float64))
}

// Load copies saved in if it passes [State.Check], and otherwise changes nothing. Vectors whose
// names begin with one of notNegative, such as variances, must also hold no negative value.
func (s State) Load(saved State, notNegative ...string) error {
	err := cmp.Or(s.Check(saved), checkSigns(saved.Float32, notNegative), checkSigns(saved.Float64, notNegative))
	if err == nil {
		s.Copy(saved)
	}
	return err
}

// LoadOptional is Load for a state whose vectors under [Learned] may be absent, here or in saved. It
// reports whether both had them. If not, it loads the others alone.
func (s State) LoadOptional(saved State, notNegative ...string) (learned bool, err error) {
	own, other := s.Fixed(), saved.Fixed()
	if own.size() == s.size() || other.size() == saved.size() {
		return false, own.Load(other, notNegative...)
	}
	return true, s.Load(saved, notNegative...)
}

// Fixed is like Save, without the vectors under [Learned].
func (s State) Fixed() State {
	fixed := s.Save()
	maps.DeleteFunc(fixed.Float32, func(name string, _ []float32) bool { return strings.HasPrefix(name, Learned) })
	maps.DeleteFunc(fixed.Float64, func(name string, _ []float64) bool { return strings.HasPrefix(name, Learned) })
	return fixed
}

func (s State) size() int { return len(s.Float32) + len(s.Float64) }

// Copy is Load without the checks.
func (s State) Copy(saved State) {
	for name, vector := range s.Float32 {
		copy(vector, saved.Float32[name])
	}
	for name, vector := range s.Float64 {
		copy(vector, saved.Float64[name])
	}
}

func checkVectors[T float32 | float64](own, saved map[string][]T) error {
	for _, name := range slices.Sorted(maps.Keys(own)) {
		vector, ok := saved[name]
		if !ok {
			return fmt.Errorf("%w: it lacks %q", ErrStateMismatch, name)
		}
		if len(vector) != len(own[name]) {
			return fmt.Errorf("%w: %q has %d values, want %d", ErrStateMismatch, name, len(vector), len(own[name]))
		}
		if i := slices.IndexFunc(vector, func(x T) bool { return !Finite(float64(x)) }); i >= 0 {
			return fmt.Errorf("%w: element %d of %q is %v", ErrStateMismatch, i, name, vector[i])
		}
	}
	for _, name := range slices.Sorted(maps.Keys(saved)) {
		if _, ok := own[name]; !ok {
			return fmt.Errorf("%w: it has an extra %q", ErrStateMismatch, name)
		}
	}
	return nil
}

func checkSigns[T float32 | float64](vectors map[string][]T, prefixes []string) error {
	for name, vector := range vectors {
		named := slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if named && slices.ContainsFunc(vector, func(x T) bool { return x < 0 }) {
			return fmt.Errorf("%w: %q holds a negative value", ErrStateMismatch, name)
		}
	}
	return nil
}
