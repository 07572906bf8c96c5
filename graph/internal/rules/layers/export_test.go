package layers

import "testing"

// SetWinogradWork changes the size from which Winograd's method is used, until the test ends.
func SetWinogradWork(t *testing.T, work int) {
	old := winogradWork
	winogradWork = work
	t.Cleanup(func() { winogradWork = old })
}
