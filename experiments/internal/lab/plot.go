package lab

import (
	"bytes"
	"fmt"
	"image"
	"image/color"
	"image/png"
	"math"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

const (
	panelWidth  = 5.2 * vg.Inch
	panelHeight = 3.8 * vg.Inch
	panelGap    = 0.15 * vg.Inch
)

// palette begins with Okabe and Ito's colours, which colour-blind readers can tell apart.
var palette = []color.RGBA{
	{0, 114, 178, 255}, {213, 94, 0, 255}, {0, 158, 115, 255}, {204, 121, 167, 255},
	{230, 159, 0, 255}, {86, 180, 233, 255}, {0, 0, 0, 255}, {140, 140, 140, 255},
}

// Panel is one plot: curves, or else a picture.
type Panel struct {
	Title  string   `json:"title"`
	X      Axis     `json:"x"`
	Y      Axis     `json:"y"`
	Series []Series `json:"series,omitempty"`
	// LegendLeft and LegendBottom move the legend from the top right corner.
	LegendLeft   bool        `json:"-"`
	LegendBottom bool        `json:"-"`
	Picture      image.Image `json:"-"`
}

// Axis describes one side of a [Panel].
type Axis struct {
	Label string `json:"label"`
	Log   bool   `json:"log"`
	// Min and Max fix the range if they differ.
	Min float64 `json:"-"`
	Max float64 `json:"-"`
}

// Series is one curve. Curves take the palette's colours in order. One without a name is a grey
// reference line.
type Series struct {
	Name string  `json:"name"`
	X    Samples `json:"x"`
	Y    Samples `json:"y"`
	// Dashed suits a baseline or a theoretical value.
	Dashed bool `json:"-"`
	// Marked draws a dot at each point.
	Marked bool `json:"-"`
}

func writePlot(path string, panels []Panel, columns int) error {
	rows := (len(panels) + columns - 1) / columns
	page := vgimg.New(vg.Length(columns)*panelWidth, vg.Length(rows)*panelHeight)
	tiles := draw.Tiles{
		Rows: rows, Cols: columns, PadX: 2 * panelGap, PadY: panelGap,
		PadTop: panelGap, PadBottom: panelGap, PadLeft: panelGap, PadRight: panelGap,
	}
	for i, panel := range panels {
		p, err := panel.plot()
		if err != nil {
			return fmt.Errorf("plotting %q: %w", panel.Title, err)
		}
		p.Draw(tiles.At(draw.New(page), i%columns, i/columns))
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, page.Image()); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o644)
}

func (panel Panel) plot() (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text, p.Title.TextStyle.Font, p.Title.Padding = panel.Title, sans(12), 6
	if panel.Picture != nil {
		p.Add(picture{panel.Picture})
		p.HideAxes()
		return p, nil
	}
	p.Legend.Top, p.Legend.Left, p.Legend.TextStyle.Font = !panel.LegendBottom, panel.LegendLeft, sans(9)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 230}, color.Gray{Y: 230}
	p.Add(grid)
	for i, series := range panel.Series {
		if err := panel.add(p, series, palette[i%len(palette)]); err != nil {
			return nil, err
		}
	}
	panel.X.apply(&p.X)
	panel.Y.apply(&p.Y)
	return p, nil
}

func (panel Panel) add(p *plot.Plot, series Series, shade color.Color) error {
	var points plotter.XYs
	for i, x := range series.X {
		if p := (plotter.XY{X: panel.X.place(x), Y: panel.Y.place(series.Y[i])}); finite(p.X) && finite(p.Y) {
			points = append(points, p)
		}
	}
	if len(points) == 0 {
		return nil
	}
	line, dots, err := plotter.NewLinePoints(points)
	if err != nil {
		return err
	}
	line.Color, line.Width = shade, 1.4
	if series.Name == "" {
		line.Color, line.Width = color.Gray{Y: 60}, 0.8
	}
	if series.Dashed {
		line.Dashes = []vg.Length{4, 2.5}
	}
	p.Add(line)
	if series.Marked {
		dots.Color, dots.Shape = shade, draw.CircleGlyph{}
		p.Add(dots)
	}
	if series.Name != "" {
		p.Legend.Add(series.Name, line)
	}
	return nil
}

// picture differs from plotter.Image in keeping its proportions.
type picture struct{ image.Image }

func (p picture) Plot(c draw.Canvas, _ *plot.Plot) {
	size := vg.Point{X: vg.Length(p.Bounds().Dx()), Y: vg.Length(p.Bounds().Dy())}
	half := size.Scale(min(c.Size().X/size.X, c.Size().Y/size.Y) / 2)
	c.DrawImage(vg.Rectangle{Min: c.Center().Sub(half), Max: c.Center().Add(half)}, p.Image)
}

// place returns where a value is drawn. It stands in for plot.LogScale, which squeezes a labelled
// vertical axis and panics on an empty range.
func (a Axis) place(value float64) float64 {
	if a.Log {
		return math.Log10(value)
	}
	return value
}

func (a Axis) apply(axis *plot.Axis) {
	axis.Label.Text, axis.Label.TextStyle.Font, axis.Tick.Label.Font = a.Label, sans(10), sans(9)
	if a.Min != a.Max {
		axis.Min, axis.Max = a.place(a.Min), a.place(a.Max)
	}
	if a.Log {
		axis.Tick.Marker = plot.TickerFunc(logTicks)
	}
}

// logTicks takes the logarithms of the axis's ends.
func logTicks(low, high float64) []plot.Tick {
	var ticks []plot.Tick
	if high-low < 0.7 {
		ticks = plot.DefaultTicks{}.Ticks(math.Pow(10, low), math.Pow(10, high))
	} else {
		for power := int(math.Floor(low)); float64(power) <= high; power++ {
			for _, digit := range []float64{1, 2, 5} {
				tick := plot.Tick{Value: digit * math.Pow10(power)}
				if digit == 1 || high-low < 2.2 {
					tick.Label = fmt.Sprintf("%.6g", tick.Value)
				}
				ticks = append(ticks, tick)
			}
		}
	}
	for i := range ticks {
		ticks[i].Value = math.Log10(ticks[i].Value)
	}
	return ticks
}

func sans(size vg.Length) font.Font {
	return font.Font{Typeface: "Liberation", Variant: "Sans", Size: size}
}
