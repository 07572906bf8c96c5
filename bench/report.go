package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
)

// table is how rows of one kind are shown.
type table struct {
	header []string
	lines  func(result) [][]string
}

var tables = []table{
	stepTime:     {[]string{"Work", "Ours", "/ PyTorch eager", "/ PyTorch's best", "/ ORT Training", "/ GoMLX", "Share of peak arithmetic"}, stepLines},
	startUp:      {[]string{"Start-up", "Ours", "/ PyTorch eager", "/ ORT Training", "/ GoMLX"}, startLines},
	bandwidth:    {[]string{"Work", "Ours", "Share of a plain copy's bytes per second"}, bandwidthLines},
	modelSize:    {[]string{"MLP at batch 32", "ALiSE-Adam", "AdamW", "EKF", "PyTorch eager"}, sizeLines},
	lowPrecision: {[]string{"In bfloat16", "Ours", "/ ours in float32", "/ PyTorch's autocast"}, precisionLines},
}

// report writes Markdown.
func report(w io.Writer, threads int, results []result) {
	fmt.Fprintf(w, "\n### %d thread(s)\n", threads)
	for k, t := range tables {
		lines := [][]string{t.header, slices.Repeat([]string{"---"}, len(t.header))}
		for _, r := range results {
			if r.kind == kind(k) {
				lines = append(lines, t.lines(r)...)
			}
		}
		if len(lines) == 2 {
			continue
		}
		fmt.Fprintln(w)
		for _, cells := range lines {
			fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
		}
	}
}

func stepLines(r result) [][]string {
	us, best := r.entries[0], r.fastest(pyTorches...)
	bestCell := ratio(us, best)
	if us.measured() && best.measured() {
		bestCell += ", " + best.name
	}
	return [][]string{{
		r.title, us.time(), ratio(us, r.fastest(eager)), bestCell, ratio(us, r.fastest(ortTraining)), ratio(us, r.fastest(goMLX)),
		ratio(r.fastest(peak), us),
	}}
}

func startLines(r result) [][]string {
	us := r.entries[0]
	times := []string{"Start to first step, " + r.title, us.time()}
	memory := []string{"Peak memory", megabytes(us.peakBytes)}
	for _, name := range []string{eager, ortTraining, goMLX} {
		peer := r.fastest(name)
		times, memory = append(times, ratio(us, peer)), append(memory, "")
		if peer.measured() {
			memory[len(memory)-1] = fmt.Sprintf("%.2f", us.peakBytes/peer.peakBytes)
		}
	}
	return [][]string{times, memory}
}

func bandwidthLines(r result) [][]string {
	return [][]string{{r.title, r.entries[0].time(), ratio(r.fastest(copyWhole, copyPieces), r.entries[0])}}
}

func sizeLines(r result) [][]string {
	cells := []string{r.title}
	for _, name := range optimizers {
		cells = append(cells, r.fastest(name).summary())
	}
	return [][]string{cells}
}

func precisionLines(r result) [][]string {
	if len(r.entries) == 0 {
		return [][]string{{r.title, "skipped: this processor has no faster bfloat16 products", "", ""}}
	}
	us := r.entries[0]
	return [][]string{{r.title, us.time(), ratio(us, r.fastest(ours)), ratio(us, r.fastest(autocast))}}
}

// fastest picks among the named contenders. It is nil if none took part.
func (r result) fastest(names ...string) (best *entry) {
	for _, e := range r.entries {
		if slices.Contains(names, e.name) && (!best.measured() || e.measured() && median(e.seconds) < median(best.seconds)) {
			best = e
		}
	}
	return best
}

// ratio gives the median of the rounds' ratios, and their range.
func ratio(above, below *entry) string {
	if !below.measured() {
		return below.time()
	}
	if !above.measured() {
		return ""
	}
	ratios := make([]float64, min(len(above.seconds), len(below.seconds)))
	for i := range ratios {
		ratios[i] = above.seconds[i] / below.seconds[i]
	}
	format := "%.2f (%.2f-%.2f)"
	if median(ratios) < 0.1 {
		format = "%.3f (%.3f-%.3f)"
	}
	return fmt.Sprintf(format, median(ratios), slices.Min(ratios), slices.Max(ratios))
}

func (e *entry) measured() bool { return e != nil && e.err == nil }

// time gives the median, or the reason why there is none.
func (e *entry) time() string {
	switch {
	case e == nil:
		return ""
	case e.err != nil:
		return fmt.Sprintf("fails: %.300s", strings.ReplaceAll(e.err.Error(), "|", "/"))
	}
	switch seconds := median(e.seconds); {
	case seconds < 999e-6:
		return fmt.Sprintf("%.3g µs", seconds*1e6)
	case seconds < 0.999:
		return fmt.Sprintf("%.3g ms", seconds*1e3)
	default:
		return fmt.Sprintf("%.3g s", seconds)
	}
}

func (e *entry) summary() string {
	if !e.measured() || e.peakBytes == 0 {
		return e.time()
	}
	return e.time() + ", " + megabytes(e.peakBytes)
}

func megabytes(bytes float64) string { return fmt.Sprintf("%.0f MB", bytes/1e6) }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
