package vekf

// Belief shows the tests each component's mean, and the covariance in row-major order.
func (s *Scalar) Belief() (mean, covariance []float64) { return s.belief.mean, s.belief.covariance }
