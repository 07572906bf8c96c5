package graph

import (
	"cmp"
	"slices"

	"github.com/onnxtrain/onnxtrain/graph/internal/blame"
	"github.com/onnxtrain/onnxtrain/graph/internal/glob"
	"github.com/onnxtrain/onnxtrain/graph/internal/weights"
)

// Select returns the weights to train, in the model's order. With no train it starts from the
// trainable [Weight]s.
//
// Train and freeze hold names or globs, in which * matches any run of characters. They match a weight
// by its own name or by its [Weight.Aliases], and a layer's name stands for all its weights. A glob
// picks among parameters only, and a weight's full name also picks a tensor that looks like a constant.
// A pattern that matches nothing is an error.
func (m *Model) Select(train, freeze []string) ([]string, error) {
	all, err := m.verdicts()
	if err != nil {
		return nil, err
	}
	chosen := map[string]bool{}
	for _, w := range all {
		chosen[w.Name] = len(train) == 0 && m.trainsByDefault(w)
	}
	for _, pattern := range train {
		if err := pick(all, pattern, chosen); err != nil {
			return nil, err
		}
	}
	before := len(namesOf(all, func(w weights.Weight) bool { return chosen[w.Name] }))
	for _, pattern := range freeze {
		matched := matching(all, pattern)
		if len(matched) == 0 {
			return nil, matchesNothing(all, pattern)
		}
		for _, w := range matched {
			chosen[w.Name] = false
		}
	}
	names := namesOf(all, func(w weights.Weight) bool { return chosen[w.Name] })
	switch {
	case before == 0:
		return nil, m.nothingToTrain(all)
	case len(names) == 0:
		return nil, blame.Input("freezing %q leaves nothing to train", freeze)
	}
	return names, nil
}

func pick(all []weights.Weight, pattern string, chosen map[string]bool) error {
	matched := matching(all, pattern)
	if len(matched) == 0 {
		return matchesNothing(all, pattern)
	}
	picked := false
	for _, w := range matched {
		if w.Verdict == weights.Parameter || w.Verdict == weights.Constant && w.Name == pattern {
			chosen[w.Name], picked = true, true
		}
	}
	switch first := matched[0]; {
	case picked:
		return nil
	case first.Name == pattern:
		return blame.Input("%q cannot be trained (%s)", pattern, first.Reason)
	default:
		return blame.Input("the pattern %q matches no parameter, only tensors such as %q (%s)", pattern, first.Name, first.Reason)
	}
}

// matching is the one way in which a pattern picks weights. It prefers a weight of that very name,
// which may itself hold a glob's special characters, and takes the pattern for a layer's name last.
func matching(all []weights.Weight, pattern string) []weights.Weight {
	if at := slices.IndexFunc(all, func(w weights.Weight) bool { return w.Name == pattern }); at >= 0 {
		return all[at : at+1]
	}
	var matched []weights.Weight
	for _, within := range []string{"", "[./]*"} {
		fits := func(name string) bool { return glob.Match(pattern+within, name) }
		matched = slices.DeleteFunc(slices.Clone(all), func(w weights.Weight) bool {
			return !fits(w.Name) && !slices.ContainsFunc(w.Aliases, fits)
		})
		if len(matched) > 0 {
			break
		}
	}
	return matched
}

func matchesNothing(all []weights.Weight, pattern string) error {
	parameters := knownAs(slices.DeleteFunc(slices.Clone(all), func(w weights.Weight) bool { return w.Verdict != weights.Parameter }))
	if len(parameters) == 0 {
		return blame.Input("the pattern %q matches no weight, and the model has no parameters", pattern)
	}
	return blame.Input("the pattern %q matches no weight; the model's parameters are %s", pattern, glob.Sample(parameters))
}

// knownAs lists weights for a message, each by the name that it had in its framework, if that was lost.
func knownAs(all []weights.Weight) []string {
	names := make([]string, len(all))
	for i, w := range all {
		names[i] = cmp.Or(w.Original, w.Name)
	}
	return names
}
