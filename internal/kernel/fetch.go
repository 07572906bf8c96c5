package kernel

// Fetch brings the start of some rows of a large table into the processor's cache. The loads do not wait
// for each other, as they would in a loop that works on each row. The result only keeps them from being dropped.
//
//go:noinline
func Fetch[T float32 | float64](table []T, rows []int64, width int) (sum T) {
	for _, row := range rows {
		if at := int(row) * width; at < len(table) { // a row may be empty
			sum += table[at]
		}
	}
	return sum
}
