package graph

// TargetKind says what a loss's target means, and so how outputs are scored and read.
type TargetKind string

// The kinds of target.
const (
	TargetClasses TargetKind = "classes" // one of the classes that the output scores
	TargetBinary  TargetKind = "binary"  // yes or no, for each of the output's values
	TargetValues  TargetKind = "values"  // numbers
	TargetNone    TargetKind = "none"    // the model computes its own loss from its inputs
)
