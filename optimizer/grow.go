package optimizer

import (
	"maps"
	"strings"
)

// Places says, for each parameter that has grown, where each of its former elements now lies.
type Places map[string][]int

// Grower is an [Optimizer] whose state needs more than [Inherit] does by default.
type Grower interface {
	// Inherit is called on a new optimizer, with the state of one whose parameters were smaller.
	Inherit(from State, places Places) error
}

// Inherit gives a new optimizer the state of one of the same method whose parameters were smaller.
// What concerns the new elements stays as [Method.New] made it.
//
// Unless the optimizer is a [Grower], a vector follows the places of the parameter whose name ends
// its own, after a slash. Any other vector whose length has changed starts afresh.
func Inherit(to Optimizer, from State, places Places) error {
	if grower, ok := to.(Grower); ok {
		return grower.Inherit(from, places)
	}
	fresh := to.Save()
	return to.Load(State{from.Method, spread(from.Float32, fresh.Float32, places), spread(from.Float64, fresh.Float64, places)})
}

func spread[T any](old, fresh map[string][]T, places Places) map[string][]T {
	all := maps.Clone(old)
	for name, vector := range old {
		if len(fresh[name]) == len(vector) {
			continue
		}
		all[name] = append([]T{}, fresh[name]...)
		for parameter, at := range places {
			if strings.HasSuffix(name, "/"+parameter) && len(at) == len(vector) && at[len(at)-1] < len(fresh[name]) {
				for i, value := range vector {
					all[name][at[i]] = value
				}
			}
		}
	}
	return all
}

func (o *grouped) Inherit(from State, places Places) error {
	for i, m := range o.members {
		own := State{m.Save().Method, withPrefixCut(from.Float32, memberPrefix(i)), withPrefixCut(from.Float64, memberPrefix(i))}
		if err := Inherit(m.Optimizer, own, places); err != nil {
			return err
		}
	}
	return nil
}
