package fit

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/runlog"
	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/train"
)

// Status says how a [Learner] is doing, over its whole run.
type Status struct {
	// Examples counts the labelled rows that were learned, in Steps steps.
	Steps, Examples int64
	Seconds         float64
	RowCounts
	IDCounts
	// Waiting counts the rows that were answered and are not learned yet, for want of their label.
	Waiting int
	// Pending counts the labelled rows that are safe, and will be learned once their batch is full.
	Pending int
	// Drifts counts the [Drifted] events. Holding says that the guard's last good state answers.
	Drifts  int64
	Holding bool
	// Incidents holds the latest [Drifted] and [Guarded] events, newest first.
	Incidents []Incident
	// AddedClasses labels the classes that the model has gained.
	AddedClasses []string
	// Unseen counts, by column, the cells that held a category which the schema lacks.
	Unseen map[string]int64
	// Optimizer is what the optimizer has learned about the problem, such as its rates.
	Optimizer map[string]float64
	// Total covers the whole run, and Recent about the last [Stream.Window] rows.
	Total, Recent StreamScores
	// Confusion counts rows by [true][predicted] class. It may be nil.
	Confusion [][]int64
}

// Prequential returns the scores and the counts of rows, under the names that the command's JSON has.
func (s Status) Prequential() map[string]any {
	fields := s.Total.Fields()
	maps.Copy(fields, map[string]any{
		"recent": s.Recent, "rows": s.Rows, "unlabelled_rows": s.Unlabelled, "skipped_rows": s.Skipped, "bad_rows": s.Bad,
		"waiting_rows": s.Waiting, "expired_rows": s.Expired, "unknown_ids": s.UnknownIDs, "repeated_ids": s.RepeatedIDs,
		"pending_rows": s.Pending, "drifts": s.Drifts, "holding": s.Holding,
		"new_classes": append([]string{}, s.AddedClasses...), "unseen_categories": s.Unseen,
	})
	return fields
}

// Metrics returns the scores and baselines under the names that the folder's log gives them.
func (s Status) Metrics() map[string]float64 {
	scores := maps.Clone(s.Total.Scores)
	for name, value := range s.Recent.Scores {
		scores["recent/"+name] = value
	}
	for name, value := range s.Total.Baselines {
		scores["baseline/"+name+"/"+s.Total.Measure()] = value
	}
	return scores
}

// RowCounts says what became of a learner's rows.
type RowCounts struct {
	Rows       int64 `json:"rows"`
	Unlabelled int64 `json:"unlabelled_rows"`
	// Skipped counts the rows that were left out for a missing value.
	Skipped int64 `json:"skipped_rows"`
	Bad     int64 `json:"bad_rows"`
}

// StreamScores scores answers that were given before their labels were learned.
type StreamScores struct {
	Scores metric.Scores
	Scored int64
	// Baselines holds the accuracy of the guesses "previous" and "majority", or for a regression
	// the mean absolute error of "previous" and "mean". Real streams change slowly, so the previous
	// label is often hard to beat.
	Baselines map[string]float64
}

func streamScores(board train.Scores) StreamScores {
	scores, typical := StreamScores{Scores: board.ByName, Scored: board.Examples}, "majority"
	if board.Measure == metric.MAE {
		typical = "mean"
	}
	if !math.IsNaN(board.Previous) {
		scores.Baselines = map[string]float64{"previous": board.Previous, typical: board.Typical}
	}
	return scores
}

func (s StreamScores) String() string {
	if s.Scored == 0 {
		return "nothing scored yet"
	}
	var baselines []string
	for _, name := range slices.Backward(slices.Sorted(maps.Keys(s.Baselines))) {
		baselines = append(baselines, fmt.Sprintf("%s %.4f", name, s.Baselines[name]))
	}
	if baselines == nil {
		return s.Scores.String()
	}
	return fmt.Sprintf("%v  (%s)", s.Scores, strings.Join(baselines, ", "))
}

// Measure names the score that the baselines compare with.
func (s StreamScores) Measure() string {
	if _, regression := s.Scores[metric.MAE]; regression {
		return metric.MAE
	}
	return metric.Accuracy
}

// Fields returns each score under its name, beside "scored" and "baselines".
func (s StreamScores) Fields() map[string]any {
	fields := map[string]any{"scored": s.Scored}
	for name, value := range s.Scores {
		fields[name] = value
	}
	if s.Baselines != nil {
		fields["baselines"] = s.Baselines
	}
	return fields
}

// MarshalJSON returns [StreamScores.Fields] as one object.
func (s StreamScores) MarshalJSON() ([]byte, error) { return json.Marshal(s.Fields()) }

// Incident is an event that a run remembers, for its report.
type Incident struct {
	Row int64 `json:"row"`
	// Kind is the name of the event's type.
	Kind string `json:"kind"`
	Text string `json:"text"`
}

// tell reports an event, and keeps it among the latest of its kind. A busy guard so hides no drift.
func (s *stream) tell(event Event) {
	const kept = 12
	latest, alike := Incident{s.Rows + 1, reflect.TypeOf(event).Name(), event.String()}, 0
	incidents := []Incident{latest}
	for _, earlier := range s.Incidents {
		if earlier.Kind == latest.Kind {
			alike++
		}
		if earlier.Kind != latest.Kind || alike < kept {
			incidents = append(incidents, earlier)
		}
	}
	s.Incidents = incidents
	s.run.config.Observe(event)
}

func (s *stream) status() Status {
	progress, total := s.run.trainer.Progress(), s.Board.Total()
	counts, waiting := s.desk.status()
	return Status{
		IDCounts: counts, Waiting: waiting + len(s.withheld) + s.waitingForecasts(), Drifts: s.Drifts, Holding: s.run.header.UseBest, Optimizer: s.run.trainer.Report(),
		Steps: progress.Steps, Examples: progress.Examples, Seconds: s.run.seconds(), RowCounts: s.RowCounts,
		Total: streamScores(total), Recent: streamScores(s.Board.Recent()), Confusion: total.Confusion,
		Pending: len(s.Pending.Lines), Incidents: slices.Clone(s.Incidents),
		AddedClasses: slices.Clone(s.run.header.AddedClasses), Unseen: s.Unseen.byColumn(),
	}
}

// report logs the scores and tells the observer, unless no row has come since the last time.
func (s *stream) report() {
	status := s.status()
	if status.Total.Scored == 0 || s.Rows == s.reportedRows {
		return
	}
	s.reportedRows = s.Rows
	s.run.config.Observe(Scored{status})
	s.run.log(runlog.Point{Phase: "prequential", Rows: s.Rows, Metrics: status.Metrics(), Optimizer: status.Optimizer})
}
