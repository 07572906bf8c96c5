package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/fit"
)

// The plotting area, in the units of the page's SVG.
const (
	plotLeft, plotRight = 62, 500
	plotTop, plotBottom = 12, 236
)

// maxCurves bounds a chart that has a curve for each tensor. Its legend still lists them all.
const maxCurves = 48

// chart is ready for the page's template.
type chart struct {
	Title, Caption string
	// Unit is what the x axis counts.
	Unit           string
	XTicks, YTicks []tick
	Lines          []line
	Marks          []mark
}

type tick struct {
	At    string
	Label string
}

// mark is an upright line across a chart.
type mark struct {
	fit.Incident
	At string
}

type line struct {
	Name, Last string
	Colour     int
	// Path is empty for a curve that is listed and not drawn.
	Path       string
	EndX, EndY string
}

// scale maps values to evenly spaced positions, and back.
type scale struct {
	to, from func(float64) float64
	// decades puts ticks at whole positions where there are enough.
	decades bool
}

func identity(x float64) float64 { return x }

var (
	linear      = scale{to: identity, from: identity}
	logarithmic = scale{to: math.Log10, from: func(x float64) float64 { return math.Pow(10, x) }, decades: true}
	// nines spaces 0.9, 0.99 and 0.999 evenly.
	nines = scale{
		to:      func(x float64) float64 { return -math.Log10(max(1-x, 1e-9)) },
		from:    func(x float64) float64 { return 1 - math.Pow(10, -x) },
		decades: true,
	}
)

var captions = map[string][2]string{
	"loss":     {"Loss"},
	"accuracy": {"Accuracy"},
	"mae":      {"Mean absolute error"},
	"beta2":    {"Learned β₂", "One curve for each tensor. Nearer to 1 is a longer memory."},
	"rate":     {"Learned learning rate", "One curve for each tensor, before any schedule."},
	"variance": {"Learned variance of each timescale", "How far the filter expects weights to move on each timescale, in examples. Low drift variances mean steady data."},
	"noise":    {"Learned noise", "The variance of the targets around the predictions, in the loss's units."},
	"ceiling":  {"Ceiling on the variances", "Labels come late, so the loss of the answers as they were served sets it. At 1 the variances may be as they started."},
	"share":    {"Share of each timescale", "How the weights' uncertainty divides among timescales, in examples."},
	"kappa":    {"Damping κ", "Larger values mean that the filter holds its steps back more."},
}

func newChart(key string, curves map[string]*curve, incidents []fit.Incident) chart {
	const colours = 8
	c := chart{Title: key}
	if text, ok := captions[key]; ok {
		c.Title, c.Caption = text[0], text[1]
	}
	x, y := bounds(curves)
	switch {
	case key == "beta2" && 1-y.low > 10*(1-y.high):
		y.scale = nines
	case key != "share" && key != "accuracy" && y.low > 0 && y.high > 30*y.low:
		y.scale = logarithmic
	}
	x.low, x.high = 0, max(x.high, 1)
	y.settle()
	c.XTicks, c.YTicks = x.ticks(1), y.ticks(0)
	for _, incident := range incidents {
		c.Marks = append(c.Marks, mark{incident, x.place(min(float64(incident.Row), x.high))})
	}
	every := (len(curves) + maxCurves - 1) / maxCurves
	for i, name := range inOrder(curves) {
		last := curves[name].last
		l := line{Name: name, Last: formatValue(last.y), Colour: i / every % colours, EndX: x.place(last.x), EndY: y.place(last.y)}
		if i%every == 0 {
			l.Path = path(curves[name].all(), x, y)
		}
		c.Lines = append(c.Lines, l)
	}
	return c
}

func path(points []xy, x, y axis) string {
	parts := make([]string, len(points))
	for i, p := range points {
		parts[i] = x.place(p.x) + "," + y.place(p.y)
	}
	return strings.Join(parts, " ")
}

// axis maps the range from low to high onto the page, from start to end.
type axis struct {
	scale
	low, high  float64
	start, end float64
}

func bounds(curves map[string]*curve) (x, y axis) {
	x = axis{linear, math.Inf(1), math.Inf(-1), plotLeft, plotRight}
	y = axis{linear, math.Inf(1), math.Inf(-1), plotBottom, plotTop}
	for _, c := range curves {
		for _, p := range c.all() {
			x.high, y.low, y.high = max(x.high, p.x), min(y.low, p.y), max(y.high, p.y)
		}
	}
	return x, y
}

// settle moves the range onto the scale, and gives it a margin.
func (a *axis) settle() {
	a.low, a.high = a.to(a.low), a.to(a.high)
	margin := (a.high - a.low) / 25
	if size := max(math.Abs(a.low), math.Abs(a.high)); margin <= size*1e-6 {
		margin = max(size/20, 1e-6)
	}
	a.low, a.high = a.low-margin, a.high+margin
}

func (a axis) place(value float64) string {
	return strconv.FormatFloat(a.start+(a.end-a.start)*(a.to(value)-a.low)/(a.high-a.low), 'f', 1, 64)
}

// ticks returns about five round positions, at least minStep apart.
func (a axis) ticks(minStep float64) []tick {
	const wanted, most = 5, 12
	rough := (a.high - a.low) / wanted
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{2, 2.5, 2} {
		if step*1.2 < rough {
			step *= factor
		}
	}
	if a.decades && math.Floor(a.high) > math.Ceil(a.low) {
		minStep = 1
	}
	step = max(step, minStep)
	var ticks []tick
	for i := math.Ceil(a.low / step); i*step <= a.high && len(ticks) < most; i++ {
		value := a.from(i*step + 0) // adding 0 turns -0 into 0
		ticks = append(ticks, tick{a.place(value), formatValue(value)})
	}
	return ticks
}

func formatValue(value float64) string {
	switch size := math.Abs(value); {
	case size >= 1e6 && size < 1e9:
		return fmt.Sprintf("%.4gM", value/1e6)
	case size >= 1e3 && size < 1e6:
		return fmt.Sprintf("%.0f", value)
	case size > 0.999 && size < 1:
		return fmt.Sprintf("%.6g", value)
	}
	return fmt.Sprintf("%.4g", value)
}
