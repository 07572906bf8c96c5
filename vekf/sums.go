package vekf

import "github.com/onnxtrain/onnxtrain/optimizer"

// Sums implements [optimizer.Redundant]. The means add up to the weights. The variances that are kept add up to
// their total, but for the fastest one's, which differs little from weight to weight.
func (f *filter) Sums() (sums []optimizer.Sum) {
	for _, p := range f.parameters {
		means := optimizer.Sum{First: "mean/static/" + p.Name, Parameter: p.Name}
		variances := optimizer.Sum{First: "variance/static/" + p.Name, Total: "variance/total/" + p.Name}
		for i := 1; i < len(f.ladder); i++ {
			name := f.ladder.label(i) + "/" + p.Name
			if means.Others = append(means.Others, "mean/"+name); i < len(f.ladder)-1 {
				variances.Others = append(variances.Others, "variance/"+name)
			}
		}
		if sums = append(sums, means); f.state.Float32[variances.First] != nil {
			sums = append(sums, variances)
		}
	}
	return sums
}
