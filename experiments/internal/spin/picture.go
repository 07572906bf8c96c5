package spin

import (
	"image"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/plot/palette/moreland"
)

const tileSide, tileGap = 80, 4

// reaches are the half-widths of the squares on which each level is drawn.
var reaches = []float64{2.5, 12, 32}

// drawStates gives each level a row, and each state a colour scale of its own.
func drawStates(f field, states int) (image.Image, error) {
	const pitch = tileSide + tileGap
	last := level(states - 1)
	picture := image.NewRGBA(image.Rect(0, 0, (2*last+1)*pitch, (last+1)*pitch))
	colours := moreland.SmoothBlueRed().Palette(63).Colors()
	for state := range states {
		n := level(state)
		values, err := f(grid(reaches[n], tileSide))
		if err != nil {
			return nil, err
		}
		column := mat.Col(nil, state, values)
		peak := floats.Norm(column, math.Inf(1))
		left, top := (last-n+state-n*n)*pitch, n*pitch
		for i, value := range column {
			shade := math.Round((value/peak + 1) / 2 * float64(len(colours)-1))
			picture.Set(left+i%tileSide, top+i/tileSide, colours[int(shade)])
		}
	}
	return picture, nil
}
