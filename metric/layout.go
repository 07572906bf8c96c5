package metric

// Layout describes scores whose classes lie along one axis. Every other index is a position: an
// example, a token or a pixel.
type Layout struct {
	Positions, Classes int
	// Stride is the distance between two classes' scores at one position.
	Stride int
}

// LayoutOf returns the layout of a shape with its classes along axis, which counts from 0.
func LayoutOf(shape []int, axis int) Layout {
	layout := Layout{Positions: 1, Classes: 1, Stride: 1}
	for i, size := range shape {
		if i == axis {
			layout.Classes = size
			continue
		}
		layout.Positions *= size
		if i > axis {
			layout.Stride *= size
		}
	}
	return layout
}

// First returns the index of class 0's score at a position.
func (l Layout) First(position int) int {
	if l.Stride == 1 { // the usual case, without the divisions
		return position * l.Classes
	}
	return position/l.Stride*l.Stride*l.Classes + position%l.Stride
}

// Best returns the class with the highest score at a position. The first wins a tie.
func (l Layout) Best(scores []float32, position int) int {
	scores = scores[l.First(position):]
	best := 0
	for class := 1; class < l.Classes; class++ {
		if scores[class*l.Stride] > scores[best*l.Stride] {
			best = class
		}
	}
	return best
}
