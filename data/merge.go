package data

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Merge returns the schema for an average of two models, of which other's has the given share. The
// values that fill gaps are averaged, and one list of labels may continue the other. Anything else
// that changes what a tensor means is an error, which speaks of other as "it". Either may be nil.
func (s *Schema) Merge(other *Schema, share float64) (*Schema, error) {
	switch {
	case s == nil && other == nil:
		return nil, nil
	case s == nil || other == nil:
		return nil, errors.New("only one of them says what data it was trained on")
	}
	merged, err := ParseSchema(s.String())
	if err != nil {
		return nil, err
	}
	if shared := min(len(s.Labels), len(other.Labels)); !slices.Equal(s.Labels[:shared], other.Labels[:shared]) ||
		(len(s.Labels) == 0) != (len(other.Labels) == 0) {
		return nil, fmt.Errorf("its labels are %.40q in place of %.40q: give every device the same data.Options.Classes", other.Labels, s.Labels)
	}
	if len(other.Labels) > len(s.Labels) {
		merged.Labels, merged.OpenLabels = other.Labels, other.OpenLabels
	}
	if got, want := other.columnNames(), s.columnNames(); !slices.Equal(got, want) {
		return nil, fmt.Errorf("its input columns are %q in place of %q", got, want)
	}
	theirs := other.columns()
	for i, column := range merged.columns() {
		if err := column.merge(*theirs[i], share); err != nil {
			return nil, err
		}
	}
	ours, others := s.meaning(), other.meaning()
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(ours)), slices.Sorted(maps.Keys(others))) {
		if got, want := string(others[key]), string(ours[key]); got != want {
			return nil, fmt.Errorf("it reads its data with %s=%.200s in place of %s=%.200s", key, got, key, want)
		}
	}
	return merged, nil
}

func (s *Schema) columns() (all []*Column) {
	for _, input := range s.Inputs {
		for i := range input.Columns {
			all = append(all, &input.Columns[i])
		}
	}
	return all
}

func (c *Column) merge(other Column, share float64) error {
	if !slices.Equal(c.Categories, other.Categories) || !slices.Equal(c.Zeros, other.Zeros) {
		return fmt.Errorf("its column %q has the categories %.40q in place of %.40q: start every device from one export",
			c.Name, slices.Concat(other.Categories, other.Zeros), slices.Concat(c.Categories, c.Zeros))
	}
	if c.OneHot != other.OneHot || c.Buckets != other.Buckets {
		return fmt.Errorf("its column %q is encoded in another way", c.Name)
	}
	if c.Mean == nil {
		c.Mean = other.Mean
	} else if other.Mean != nil {
		*c.Mean += share * (*other.Mean - *c.Mean)
	}
	return nil
}

// meaning returns the fields that Merge neither joins itself, nor may leave to each device's files.
func (s *Schema) meaning() (fields map[string]json.RawMessage) {
	_ = json.Unmarshal([]byte(s.String()), &fields) // String gives an object.
	for _, key := range []string{"inputs", "labels", "open_labels", "version", "header", "decimal", "missing", "id", "spellings", "source", "weight"} {
		delete(fields, key)
	}
	return fields
}
