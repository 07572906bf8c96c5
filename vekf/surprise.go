package vekf

import "github.com/onnxtrain/onnxtrain/internal/kernel"

const (
	// The usual loss is a mean over about usualTerms terms and the recent one over recentTerms, but
	// over no fewer than the given steps.
	usualTerms, leastUsualSteps   = 500, 100
	recentTerms, leastRecentSteps = 10, 3
	// At this ratio of the recent loss to the usual one, a batch counts half.
	suspectRatio = 6
)

// surprise discounts a run of labels that are far less likely than usual. If they last they become
// usual, so a real change is followed after at most some eighty rows.
type surprise struct {
	usual, count, recentRatio *float64
}

func newSurprise(state []float64) surprise {
	return surprise{usual: &state[0], count: &state[1], recentRatio: &state[2]}
}

// trust takes in a batch's mean loss, and returns how much of a batch it counts as.
func (s surprise) trust(loss, terms float64) float64 {
	loss = max(loss, 0)
	*s.usual += kernel.NextGain(s.count, 1-1/max(usualTerms/terms, leastUsualSteps)) * (loss - *s.usual)
	if *s.usual > 0 {
		*s.recentRatio += (loss / *s.usual - *s.recentRatio) / max(recentTerms/terms, leastRecentSteps)
	}
	doubt := *s.recentRatio / suspectRatio
	for range 3 { // the eighth power leaves ordinary batches whole
		doubt *= doubt
	}
	return 1 / (1 + doubt)
}
