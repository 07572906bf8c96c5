package vekf

// gaussian is a joint belief about independent Ornstein-Uhlenbeck components.
type gaussian struct {
	// timescales has one entry for each equal block of components.
	timescales []float64
	prior      []float64
	mean       []float64
	// covariance is dense, symmetric and row-major.
	covariance []float64
	kept       []float64
}

func newGaussian(timescales, prior []float64) *gaussian {
	size := len(prior)
	g := &gaussian{
		timescales: timescales,
		prior:      prior,
		mean:       make([]float64, size),
		covariance: make([]float64, size*size),
		kept:       make([]float64, size),
	}
	for i, variance := range prior {
		g.row(i)[i] = variance
	}
	return g
}

func (g *gaussian) row(i int) []float64 { return g.covariance[i*len(g.mean):][:len(g.mean)] }

func (g *gaussian) advance(elapsed float64) {
	block := len(g.mean) / len(g.timescales)
	for k, tau := range g.timescales {
		kept := 1 - leak(elapsed, tau)
		for i := range block {
			g.kept[k*block+i] = kept
		}
	}
	for i, kept := range g.kept {
		g.mean[i] *= kept
		row := g.row(i)
		for k, other := range g.kept {
			row[k] *= kept * other
		}
		row[i] += g.prior[i] * leak(2*elapsed, g.timescales[i/block])
	}
}
