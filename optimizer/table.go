package optimizer

// Skipper is an [Optimizer] that may leave alone the rows of a table that have no gradient, so that a
// step costs the same however many there are. See [Parameter.Rows].
type Skipper interface {
	// Table returns nil unless the optimizer skips rows of that parameter. If it does, the parameter's Value
	// may be out of date, and must be read through the table. The answer holds until the next Load.
	Table(name string) Table
}

// Table gives the present weights of a parameter whose rows are skipped.
type Table interface {
	// ReadRows copies rows one after another. It changes nothing, so any number of calls may run between two updates.
	ReadRows(rows []int64, into []float32)
}

func (o *grouped) Table(name string) Table {
	for _, m := range o.members {
		if skipper, ok := m.Optimizer.(Skipper); ok {
			if table := skipper.Table(name); table != nil {
				return table
			}
		}
	}
	return nil
}
