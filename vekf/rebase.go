package vekf

// Rebase implements [optimizer.Rebaser]. The new weights replace the static component and the slower
// half of the drift, of which they hold the fleet's average. The faster half and all variances stay.
func (l *learner) Rebase() {
	for _, p := range l.parameters {
		rebase(l.ladder, p.Value, func(i int) []float32 { return l.means(i, p) })
	}
}

func (k *fullFilter) Rebase() {
	at := 0
	for _, p := range k.parameters {
		rebase(k.ladder, p.Value, func(i int) []float64 { return k.belief.mean[i*k.weights+at:][:len(p.Value)] })
		at += len(p.Value)
	}
}

func rebase[T float32 | float64](l ladder, values []float32, component func(i int) []T) {
	firstFast := len(l) - (len(l)-1)/2
	for i := range l {
		switch means := component(i); {
		case i == 0:
			for j, value := range values {
				means[j] = T(value)
			}
		case i < firstFast:
			clear(means)
		default:
			for j, mean := range means {
				values[j] += float32(mean)
			}
		}
	}
}
