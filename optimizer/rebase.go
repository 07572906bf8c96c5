package optimizer

// Rebaser is a [Clock] that can take up weights which were learned elsewhere, and keep its state.
type Rebaser interface {
	// Rebase is called after the parameters' values have been replaced. It takes them as what lasts,
	// and adds to them what the optimizer expects to fade soon.
	Rebase()
}

func (o *grouped) Rebase() {
	for _, m := range o.members {
		if rebaser, ok := m.Optimizer.(Rebaser); ok {
			rebaser.Rebase()
		}
	}
}
