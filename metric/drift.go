package metric

import "math"

// The Page-Hinkley test's settings, in standard deviations of one error.
const (
	driftSlack     = 0.25
	driftThreshold = 25
	// driftClip keeps one outlier from raising an alarm alone.
	driftClip = 4
	// driftMemory is about how many errors make up the usual level, and driftWarmup how many come before any alarm.
	driftMemory, driftWarmup = 1000, 100
)

// Drift notices that a stream's errors have risen, by the Page-Hinkley test (Page, 1954) on
// standardised errors, so it needs no setting for their scale. The zero value is ready to use, and
// its JSON is its whole state.
type Drift struct {
	Count    float64 `json:"count"`
	Mean     float64 `json:"mean"`
	Variance float64 `json:"variance"`
	// Excess is the evidence so far. Rise sums the errors that have built it, and Before is the mean before them.
	Excess float64 `json:"excess"`
	Rise   Mean    `json:"rise"`
	Before float64 `json:"before"`
}

// Add takes one answer's error, such as its loss or its distance from the truth. If the errors have
// risen, it returns their mean before and since, and starts afresh at the new level.
func (d *Drift) Add(value float64) (before, since float64, risen bool) {
	distance := value - d.Mean
	if d.Count >= driftWarmup {
		if d.Excess == 0 {
			d.Rise, d.Before = Mean{}, d.Mean
		}
		deviation := max(math.Sqrt(d.Variance), math.SmallestNonzeroFloat64)
		d.Excess = max(d.Excess+max(min(distance/deviation, driftClip), -driftClip)-driftSlack, 0)
		d.Rise.Add(Mean{value, 1})
	}
	if d.Excess > driftThreshold {
		before, since = d.Before, d.Rise.Value()
		*d = Drift{}
		return before, since, true
	}
	d.Count = min(d.Count+1, driftMemory)
	d.Mean += distance / d.Count
	d.Variance += (distance*(value-d.Mean) - d.Variance) / d.Count
	return 0, 0, false
}
