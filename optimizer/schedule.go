package optimizer

import "math"

// Warmup raises the rate in equal parts over the first steps updates, the last of which has the full
// rate. It then follows then, whose steps count from the end of the warm-up. A nil then is constant.
func Warmup(steps int64, then Schedule) Schedule {
	steps = max(steps, 0)
	return func(step int64) float64 {
		if step < steps {
			return float64(step+1) / float64(steps)
		}
		return Step{Schedule: then, Number: step - steps}.RateFactor()
	}
}

// Cosine falls along half a cosine from 1 to floor over total updates, and then stays at floor.
func Cosine(total int64, floor float64) Schedule {
	return func(step int64) float64 {
		return floor + (1-floor)*(1+math.Cos(math.Pi*progress(step, total)))/2
	}
}

// Linear falls in a straight line from 1 to floor over total updates, and then stays at floor.
func Linear(total int64, floor float64) Schedule {
	return func(step int64) float64 { return floor + (1-floor)*(1-progress(step, total)) }
}

// StepDecay multiplies the rate by factor once in every so many updates. If every is not positive,
// the rate is constant.
func StepDecay(every int64, factor float64) Schedule {
	return func(step int64) float64 {
		if every <= 0 {
			return 1
		}
		return math.Pow(factor, float64(step/every))
	}
}

func progress(step, total int64) float64 {
	if step >= total {
		return 1
	}
	return float64(step) / float64(total)
}
