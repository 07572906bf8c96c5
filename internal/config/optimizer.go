package config

// Optimizer says how gradients become updates.
type Optimizer struct {
	Name         string   `key:"name" choices:"alise,vekf,full_ekf,multiscale,adamw,sgd"`
	LearningRate *float64 `key:"learning_rate" min:"0"`
	WeightDecay  float64  `key:"weight_decay" min:"0"`
}

func defaultOptimizer() Optimizer { return Optimizer{Name: "alise"} }

func (o *Optimizer) complete() error { return nil }
