package contract

// Staged is an optimizer whose update comes in two halves, so that several can take a step together
// or not at all. Step is optimizer.Step.
type Staged[Step any] interface {
	// Prepare checks the step and notes what Commit needs. It changes no weight and no saved state.
	Prepare(step Step) error
	// Commit takes the prepared step.
	Commit()
}

// Update prepares a step and commits it.
func Update[Step any](o Staged[Step], step Step) error {
	if err := o.Prepare(step); err != nil {
		return err
	}
	o.Commit()
	return nil
}
