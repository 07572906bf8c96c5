package alise

import (
	"math"

	"github.com/onnxtrain/onnxtrain/internal/kernel/contract"
	"github.com/onnxtrain/onnxtrain/optimizer"
)

// These were chosen on the tuning tasks of bench/tuning.
const (
	// usualLead is the newest gradient's share of a step, beside the momentum's.
	usualLead = 0.6

	// annealedShare is the end of each epoch, over which the rates fall to 0.
	annealedShare = 0.3
	// coolingSteps and an epoch together are how long the rates take to fall by √2.
	coolingSteps = 100
	// annealedFall discounts votes for a lower rate. They come from noise, which annealing removes.
	annealedFall = 0.4
	// fewSteps discounts the repeats of a short epoch, whose gradients are mostly not noise.
	fewSteps = 16

	// Late labels bring a doubt of up to lateDoubt, and half of it at an age of lateSteps. It slows learning too.
	lateDoubt, lateSteps = 0.2, 10
)

// pace is what the kind of run, and a step's place in it, mean for a learned rate. Nothing in it depends on
// the number of epochs, so a finished run that goes on equals one that was longer from the start.
type pace struct {
	// factor multiplies the rates, and speed the changes of their logarithms.
	factor, speed float64
	lead          float64
	// Votes for a higher rate are divided by 1 + doubt, and those for a lower one multiplied by fall.
	doubt, fall float64
	// repeats is the share of earlier steps that had this batch's examples.
	repeats  float64
	byEpochs bool
	// loss is the step's, and excess about how much worse its answers were when they were served.
	loss, excess float64
}

func paceOf(step *optimizer.Step) pace {
	factor := step.RateFactor()
	// A schedule's factor below 1 slows learning, or the rates would undo the schedule.
	p := pace{factor: factor, speed: min(factor, 1), lead: usualLead, fall: 1, byEpochs: step.EpochLength > 0, loss: math.Abs(step.Loss)}
	if !p.byEpochs {
		age := max(step.LabelAge, 0)
		p.doubt = lateDoubt * age / (age + lateSteps)
		p.speed /= 1 + p.doubt
		if excess := p.loss * step.ServedExcess; contract.Finite(excess) {
			p.excess = excess
		}
		// A single fresh row tells most about the next one, and momentum would only delay it.
		p.lead += (1 - usualLead) / ((1 + age) * max(step.Elapsed, 1))
		return p
	}
	length, number := float64(step.EpochLength), float64(step.Number)
	p.fall = annealedFall
	p.repeats = float64(step.Number/step.EpochLength) / (number + 1) * length / (length + fewSteps)
	if step.Schedule == nil {
		left := 1 - float64(step.EpochStep)/length
		p.factor = min(left/annealedShare, 1) / math.Sqrt(1+number/(length+coolingSteps))
	}
	return p
}
