package fit

import (
	"encoding/json"

	"github.com/onnxtrain/onnxtrain/metric"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// entryKind says what a line of the journal records. Journals hold these names.
type entryKind string

const (
	// rowEntry is a row that was taken. It has a batch only if the row was labelled.
	rowEntry entryKind = "row"
	// answerEntry is a row that was answered, and now waits under its id.
	answerEntry entryKind = "answer"
	// labelEntry is the target for a waiting row.
	labelEntry entryKind = "label"
	// endEntry is the end of a source, at which every labelled row is learned.
	endEntry entryKind = "end"
	// checkEntry is a check by the guard that was asked for between rows.
	checkEntry entryKind = "check"

	// The next kinds open a segment, and say what the desk held when its checkpoint was made.
	waitingEntry  entryKind = "waiting"
	withheldEntry entryKind = "withheld"
	learnedEntry  entryKind = "learned"
)

// entry is one change to a learner. Applying the same entries to the same checkpoint gives the same state.
type entry struct {
	Kind entryKind `json:"kind"`
	// At is the wall clock in seconds, by which waiting rows expire.
	At   int64  `json:"at,omitempty"`
	ID   string `json:"id,omitempty"`
	Line int    `json:"line,omitempty"`
	// Time is the row's own timestamp.
	Time  float64 `json:"time,omitempty"`
	Batch tensors `json:"batch,omitempty"`
	// Series names the row's series.
	Series string `json:"series,omitempty"`

	// Served holds the scored output as it was given, and Guess what the baselines said then.
	// Guess is nil for an answer from the warm-up, which is not worth scoring.
	Served tensors       `json:"served,omitempty"`
	Guess  *metric.Guess `json:"guess,omitempty"`
	// Labels is the count of rows learned when the answer was given, and Due that of rows taken at which a
	// withheld label is learned.
	Labels int64 `json:"labels,omitempty"`
	Due    int64 `json:"due,omitempty"`
	// Learned holds the hashes of the latest ids that were labelled, oldest first.
	Learned []uint64 `json:"learned,omitempty"`
}

// bytes is about the memory that an entry holds.
func (e *entry) bytes() int {
	const overhead = 600
	size := overhead + len(e.ID)
	for _, batch := range []tensors{e.Batch, e.Served} {
		for _, value := range batch {
			size += len(value.Bytes())
		}
	}
	return size
}

// tensors is a batch that JSON holds bit for bit.
type tensors map[string]*tensor.Tensor

type storedTensor struct {
	Type  tensor.DType `json:"type"`
	Shape []int        `json:"shape"`
	Data  []byte       `json:"data"`
}

func (t tensors) MarshalJSON() ([]byte, error) {
	stored := make(map[string]storedTensor, len(t))
	for name, value := range t {
		stored[name] = storedTensor{value.DType(), value.Shape(), value.Bytes()}
	}
	return json.Marshal(stored)
}

func (t *tensors) UnmarshalJSON(text []byte) (err error) {
	var stored map[string]storedTensor
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*t = tensors{}
	for name, s := range stored {
		if (*t)[name], err = tensor.FromBytes(s.Type, s.Data, s.Shape...); err != nil {
			return err
		}
	}
	return nil
}

// cloneBatch copies a batch, whose memory a source reuses.
func cloneBatch(batch train.Batch) tensors {
	clone := make(tensors, len(batch))
	for name, value := range batch {
		clone[name] = value.Clone()
	}
	return clone
}
