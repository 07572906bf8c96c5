package kernel

const laneCount = 8

// Lanes holds a float32 sum in parts, as the assembly keeps it: element i adds to part i mod 8.
type Lanes [laneCount]float32

// Total adds the parts in a fixed order.
func (l *Lanes) Total() float64 {
	return float64((l[0] + l[4] + (l[1] + l[5])) + (l[2] + l[6] + (l[3] + l[7])))
}
