package config

import "errors"

// Stream holds the settings of "trainer stream" and "trainer serve".
type Stream struct {
	// A file for the answers, or `"-"` for standard output.
	Predictions Path `key:"predictions"`
	// Rows in one update. If unset, a given `data.batch_size` serves, or 8 under `model.state`.
	BatchSize int `key:"batch_size" min:"1"`
	// Rows that the recent scores cover.
	Window int `key:"window" min:"1" resume:"free"`
	// Standardised targets to see before learning starts.
	Warmup int `key:"warmup" min:"0"`
	// Rows in the replay reservoir.
	Replay int `key:"replay" min:"0"`
	// Old data to fill it with.
	ReplayData Path `key:"replay_data"`
	// Withhold each label until so many more rows have been answered.
	LabelDelay int `key:"label_delay" min:"0"`
	// How many unknown labels may become classes.
	NewClasses int `key:"new_classes" min:"0" max:"10000" resume:"free"`
	// The most rows that wait for a label, within 256 MB. The oldest expire first.
	MaxWaiting int `key:"max_waiting" min:"1" max:"1e7" resume:"free"`
	// How long a row waits for its label.
	MaxWaitHours float64 `key:"max_wait_hours" min:"0.001" max:"1e6" resume:"free"`
	// With more bad rows among the latest 1,000, the command saves and stops. -1 allows any number.
	MaxBadRows int64 `key:"max_bad_rows" min:"-1" resume:"free"`
	// A value so many times the largest so far (or 1) makes a bad row. 0 accepts all.
	OutlierRatio float64 `key:"outlier_ratio" min:"0" resume:"free"`
	// The amount of `data.time` in one unit of the optimizer's clock. By default the median of the first 101 gaps.
	TimeUnit *float64 `key:"time_unit" min:"0"`
	// Rows between two lines of `metrics.jsonl`. A server defaults to 100.
	ReportEvery int64 `key:"report_every" min:"1" resume:"free"`
}

func defaultStream() Stream {
	return Stream{
		BatchSize: 1, Window: 1000, Warmup: 30, MaxWaiting: 100_000, MaxWaitHours: 168,
		MaxBadRows: 100, OutlierRatio: 1e6, ReportEvery: 1000,
	}
}

func (s Stream) validate() error {
	if s.TimeUnit != nil && *s.TimeUnit == 0 {
		return errors.New("stream.time_unit must be above 0")
	}
	return nil
}
