package vekf

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel"
	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
)

const (
	// mostSurprise bounds a batch's loss, as a multiple of the usual one.
	mostSurprise = 20
	// The usual loss is a mean over about usualTerms terms, but over no fewer than leastUsualSteps.
	usualTerms, leastUsualSteps = 500, 100
	// A term adds to the doubt what its loss is above the usual one, less slack, and at most mostExcess.
	// Where the usual loss is above 1, it is the unit.
	slack, mostExcess = 0.6, 3
	// A batch counts half at a doubt of leastAlarm, plus usualDoubts times the usual doubt, since on some
	// streams errors always come in runs. It counts nothing at alarmWidth above that, and in full as far below.
	leastAlarm, usualDoubts, alarmWidth = 4, 6, 3
	// Once so many terms have been doubted, the data is taken to have changed. A step counts as at most mostStepTerms.
	burstTerms, mostStepTerms = 25, 10
)

// surprise discounts a burst of labels that are far less likely than usual, and notices when they
// last. Its doubt is Page's cumulative sum of the loss.
type surprise struct {
	usual, usualDoubt, count *float64
	// doubted counts the terms above the alarm since the doubt was last 0. accepted is 1 if they were a change.
	doubt, doubted, accepted *float64
}

func newSurprise(state contract.State) surprise {
	s := state.Scalars(tunerState+"surprise", 6)
	return surprise{usual: &s[0], usualDoubt: &s[1], count: &s[2], doubt: &s[3], doubted: &s[4], accepted: &s[5]}
}

// trust takes in a batch's mean loss. It returns how much of a batch that counts as, and whether it
// has just become clear that the data has changed.
func (s *surprise) trust(loss, terms float64) (trust float64, changed bool) {
	loss = clamp(loss, 0, math.MaxFloat32)
	gain := kernel.NextGain(s.count, 1-clamp(terms*(1.0/usualTerms), 0, 1.0/leastUsualSteps))
	*s.usual += gain * (loss - *s.usual)
	excess := loss - *s.usual
	if *s.usual > 1 {
		excess /= *s.usual
	}
	alarm := leastAlarm + usualDoubts**s.usualDoubt
	*s.doubt = clamp(*s.doubt+terms*clamp(excess-slack, -1-slack, mostExcess), 0, alarm+alarmWidth+1)
	*s.usualDoubt = float64(kernel.Flush(float32(*s.usualDoubt + gain*(*s.doubt-*s.usualDoubt))))

	switch {
	case *s.doubt == 0:
		*s.doubted, *s.accepted = 0, 0
	case *s.doubt > alarm && *s.doubted < burstTerms:
		*s.doubted += min(terms, mostStepTerms)
	case *s.doubt > alarm+alarmWidth-1 && *s.accepted == 0: // The doubt is not fading, as it does after a burst.
		*s.accepted, changed = 1, true
	}
	if trust = tamed(loss, *s.usual); *s.accepted == 0 {
		trust *= clamp(0.5+(alarm-*s.doubt)*(0.5/alarmWidth), 0, 1)
	}
	return trust, changed
}

// tamed returns the factor on a gradient that cuts a wild loss down to size.
func tamed(loss, usual float64) float64 {
	if limit := mostSurprise * usual; limit > 0 && loss > limit {
		return math.Sqrt(limit / loss)
	}
	return 1
}
