package fit

import (
	"context"
	"errors"
	"fmt"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// split says which rows of the training data a run has never learned from. It is fixed when the
// run starts, and can only shrink: any other row may have been trained on.
type split struct {
	Share float64 `json:"share"`
	Seed  uint64  `json:"seed,string"`
	// ByPosition marks a stored run whose split goes by row numbers, and so holds for one file only.
	ByPosition bool `json:"by_position,omitempty"`
}

// errSplitLost means that the rows which a run held out can no longer be found.
var errSplitLost = usererr.Mark(errors.New("the training data has changed, and this run holds out rows by their position, " +
	"so its validation rows can no longer be told from those that it learned"))

// apply divides a set. Trained is the fingerprint of the rows that the run has learned from.
// The validation set is nil if nothing is held out.
func (s split) apply(whole *data.Set, trained string) (training, validation *data.Set, err error) {
	switch {
	case s.Share == 0:
		return whole, nil, nil
	case !s.ByPosition:
		return whole.Split(s.Share, s.Seed)
	}
	if training, validation, err = whole.SplitByPosition(s.Share, s.Seed); err == nil && fingerprint(training) != trained {
		err = errSplitLost
	}
	return training, validation, err
}

// fingerprint changes when a set's rows do. Checkpoints hold it.
func fingerprint(set *data.Set) string {
	if set == nil {
		return ""
	}
	return fmt.Sprintf("%d rows (checksum %.12s)", set.Len(), set.Fingerprint())
}

// unseen returns the validation rows that the training data does not have too.
func unseen(validation, training *data.Set, observe func(Event)) (*data.Set, error) {
	rest, err := validation.Without(training)
	switch {
	case err != nil:
		return nil, err
	case rest.Len() == 0:
		return nil, usererr.Errorf("every row of fit.Config.Epochs.Validation is a duplicate of a training row, so it can validate nothing")
	case rest.Len() < validation.Len():
		observe(Note{fmt.Sprintf("%d of the %d validation rows are duplicates of training rows, and are left out",
			validation.Len()-rest.Len(), validation.Len())})
	}
	return rest, nil
}

// sets is the data of a run of epochs.
type sets struct {
	// validation may be nil.
	training, validation *data.Set
	loaded               []*data.Set
}

// load reads the training data, divides it, and reads the config's validation data if there is any.
func (s *sets) load(ctx context.Context, source data.Source, task data.Task, schema *data.Schema, config Config,
	divide func(whole *data.Set) (training, validation *data.Set, err error),
) error {
	whole, err := load(ctx, source, task, schema, config)
	if err != nil {
		return fmt.Errorf("the training data: %w", err)
	}
	s.loaded = append(s.loaded, whole)
	if s.training, s.validation, err = divide(whole); err != nil || config.Epochs.Validation == nil {
		return err
	}
	validation, err := load(ctx, config.Epochs.Validation, task, whole.Schema(), config)
	if err != nil {
		return fmt.Errorf("fit.Config.Epochs.Validation: %w", err)
	}
	s.loaded = append(s.loaded, validation)
	s.validation, err = unseen(validation, whole, config.Observe)
	return err
}

func (s *sets) close() (err error) {
	for _, set := range s.loaded {
		err = errors.Join(err, set.Close())
	}
	return err
}
