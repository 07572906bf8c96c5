package spin

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
)

// spacing is the Laplacian's stencil. A finer one drowns in the rounding of float32 outputs.
const spacing = 0.1

// stencil lists a point's own offset first, then its four neighbours'.
var stencil = []point{{0, 0}, {spacing, 0}, {-spacing, 0}, {0, spacing}, {0, -spacing}}

type point struct{ x, y float64 }

func (p point) radius() float64 { return math.Hypot(p.x, p.y) }

// field gives K functions' values, with a row for each point.
type field func(points []point) (*mat.Dense, error)

// sample is a set of points, with their weights in an integral over the disk.
type sample struct {
	points  []point
	weights []float64
}

// add places a point at radius·t². That crowds the points at the nucleus, where their small weights
// cancel the pole of 1/r.
func (s *sample) add(radius, t, angle float64, total int) {
	sin, cos := math.Sincos(angle)
	s.points = append(s.points, point{radius * t * t * cos, radius * t * t * sin})
	s.weights = append(s.weights, t*t*t/float64(total))
}

func randomSample(random *rand.Rand, radius float64, size int) (s sample) {
	for range size {
		s.add(radius, 1-random.Float64(), 2*math.Pi*random.Float64(), size)
	}
	return s
}

// quadrature is the midpoint rule.
func quadrature(radius float64) (s sample) {
	const rings, angles = 96, 32
	for i := range rings {
		for j := range angles {
			s.add(radius, (float64(i)+0.5)/rings, 2*math.Pi*(float64(j)+0.5)/angles, rings*angles)
		}
	}
	return s
}

// grid spans a square from -reach to reach, row by row.
func grid(reach float64, side int) (points []point) {
	at := func(i int) float64 { return reach * (2*float64(i)/float64(side-1) - 1) }
	for row := range side {
		for column := range side {
			points = append(points, point{at(column), at(row)})
		}
	}
	return points
}

// moments holds a field's values on a sample, and their weighted products.
type moments struct {
	// u is the field, and hu is H applied to it.
	u, hu *mat.Dense
	// sigma is the mean of uᵀu, and pi that of uᵀhu.
	sigma, pi mat.Dense
}

// measure applies H = -laplacian - 1/r, which takes one evaluation of five copies of the sample.
func measure(f field, s sample) (*moments, error) {
	var points []point
	for _, offset := range stencil {
		for _, p := range s.points {
			points = append(points, point{p.x + offset.x, p.y + offset.y})
		}
	}
	values, err := f(points)
	if err != nil {
		return nil, err
	}
	n, states := len(s.points), values.RawMatrix().Cols
	m := &moments{u: values.Slice(0, n, 0, states).(*mat.Dense), hu: mat.NewDense(n, states, nil)}
	weighted := mat.NewDense(n, states, nil)
	for i, p := range s.points {
		r := p.radius()
		for k, u := range m.u.RawRowView(i) {
			neighbours := values.At(n+i, k) + values.At(2*n+i, k) + values.At(3*n+i, k) + values.At(4*n+i, k)
			m.hu.Set(i, k, (4*u-neighbours)/(spacing*spacing)-u/r)
			weighted.Set(i, k, s.weights[i]*u)
		}
	}
	m.sigma.Mul(weighted.T(), m.u)
	m.pi.Mul(weighted.T(), m.hu)
	return m, nil
}

// level is the principal quantum number of a state, from 0. Level n holds states n² to n² + 2n.
func level(state int) int { return int(math.Sqrt(float64(state))) }

func exactEnergy(state int) float64 { return -1 / math.Pow(float64(2*level(state)+1), 2) }

// exactValues evaluates the first eigenfunctions, which are known in closed form. They are not normalised.
func exactValues(states int, points []point) *mat.Dense {
	values := mat.NewDense(len(points), states, nil)
	values.Apply(func(i, state int, _ float64) float64 { return exactState(state, points[i]) }, values)
	return values
}

func exactField(states int) field {
	return func(points []point) (*mat.Dense, error) { return exactValues(states, points), nil }
}

func exactState(state int, p point) float64 {
	n := level(state)
	index := state - n*n
	l := (index + 1) / 2
	s := 2 * p.radius() / float64(2*n+1)
	angular, cos := math.Sincos(float64(l) * math.Atan2(p.y, p.x))
	if index == 0 || index%2 == 1 {
		angular = cos
	}
	return math.Pow(s, float64(l)) * math.Exp(-s/2) * laguerre(n-l, float64(2*l), s) * angular
}

// laguerre is the generalised Laguerre polynomial, by its three-term recurrence.
func laguerre(degree int, alpha, x float64) float64 {
	previous, current := 0.0, 1.0
	for i := range degree {
		k := float64(i)
		previous, current = current, ((2*k+1+alpha-x)*current-(k+alpha)*previous)/(k+1)
	}
	return current
}
