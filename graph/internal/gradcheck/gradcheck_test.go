package gradcheck

import (
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/graph/internal/ir"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

// TestFindsMissingGradient uses a staircase so fine that finite differences see a slope, though
// its gradient is zero. It makes up 2% of the whole.
func TestFindsMissingGradient(t *testing.T) {
	d := &Draw{random: rand.New(rand.NewPCG(1, 2))}
	x := d.Weight(d.Batch(), 3)
	y := x.Add(ir.Op("Round", x.Scale(1e6)).Scale(0.02 / 1e6))
	if err := check(t, newMemory(orttest.Runtime(t)), d, []*ir.Value{y}); err == nil || !strings.Contains(err.Error(), "finite differences give") {
		t.Errorf("got %v, want a mismatch", err)
	}
}
