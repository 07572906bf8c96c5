package scale

// FromScales returns a set that has these centers and deviations, as if from count values. It takes
// the range of those values from the roomy limits, where a scale has any.
func FromScales(settings Settings, count float64, scales []Scale) *Set {
	moments := make([]float64, 2*len(scales))
	for i, s := range scales {
		hasLimits := s.Roomy != Limits{}
		if isConstant := hasLimits && s.Deviation == 1 && s.Roomy.Low == -s.Roomy.High; !isConstant {
			moments[len(scales)+i] = s.Deviation * s.Deviation * count
		}
		moments[i] = s.Center
	}
	set, room := FromMoments(settings, count, moments), float64(near)
	if settings.Fixed {
		room = far
	}
	for i, s := range scales {
		if all := set.trackers[i].bulk; all.squares > 0 && s.Roomy != (Limits{}) {
			margin := room * (s.Roomy.High - s.Roomy.Low) / (1 + 2*room)
			all.low = max(all.low, s.Center+s.Deviation*min(s.Roomy.Low+margin, -1))
			all.high = min(all.high, s.Center+s.Deviation*max(s.Roomy.High-margin, 1))
			set.trackers[i] = trackerOf(all, s.Center)
		}
	}
	return newSet(settings, count, set.trackers, set.runs)
}
