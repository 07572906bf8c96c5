package layers

import "testing"

// SetWinogradWork changes the size from which Winograd's method is used, until the test ends.
func SetWinogradWork(t *testing.T, work int) { set(t, &winogradWork, work) }

// SetLargestColumns changes the size up to which taps are gathered, until the test ends.
func SetLargestColumns(t *testing.T, size int) { set(t, &largestColumns, size) }

func set(t *testing.T, threshold *int, value int) {
	old := *threshold
	*threshold = value
	t.Cleanup(func() { *threshold = old })
}
