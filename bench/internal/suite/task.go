// Package suite trains the tasks that bench/tuning/python prepares, and keeps their scores.
package suite

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
)

// Seeds vary a task's starting weights and the order of its batches.
var Seeds = []int{1, 2, 3}

// Task is a prepared folder: data, a model for each seed, and the scores so far.
type Task struct {
	Name, Folder string
	Stream       bool
	// Test marks a task on which no default may be chosen.
	Test bool
	// Rate is where the search for Adam's best rate starts.
	Rate  float64
	Train []string
	// delay is how many rows each label of a stream is withheld for.
	delay int
}

// Score is the validation result at the end of a run by epochs, or a stream's prequential one.
// A regression's accuracy is 0.
type Score struct {
	Loss     float64 `json:"loss"`
	Accuracy float64 `json:"accuracy"`
	// These are a stream's scores when each label comes 48 rows late, if that was tried.
	LateLoss     float64 `json:"late_loss,omitempty"`
	LateAccuracy float64 `json:"late_accuracy,omitempty"`
}

// Tasks lists the prepared tasks whose names match.
func Tasks(root string, pattern *regexp.Regexp) ([]Task, error) {
	files, err := filepath.Glob(filepath.Join(root, "*", "task.json"))
	if err != nil {
		return nil, err
	}
	var tasks []Task
	for _, file := range files {
		task := Task{Name: filepath.Base(filepath.Dir(file)), Folder: filepath.Dir(file)}
		if err := readJSON(file, &task); err != nil {
			return nil, err
		}
		if pattern.MatchString(task.Name) {
			tasks = append(tasks, task)
		}
	}
	return tasks, nil
}

// Mean returns a contender's mean score over the seeds. It calls run for each seed that has no
// score on disk, and keeps the result. With a nil run, a missing score is an error.
func (t Task) Mean(contender string, run func(seed int) (Score, error)) (Score, error) {
	var mean Score
	for _, seed := range Seeds {
		var score Score
		path := filepath.Join(t.Folder, fmt.Sprintf("%s-%d.json", contender, seed))
		err := readJSON(path, &score)
		if os.IsNotExist(err) && run != nil {
			if score, err = run(seed); err == nil {
				err = WriteJSON(path, score)
			}
		}
		if err != nil {
			return Score{}, fmt.Errorf("%s on %s: %w", contender, t.Name, err)
		}
		mean.Loss += score.Loss / float64(len(Seeds))
		mean.Accuracy += score.Accuracy / float64(len(Seeds))
		mean.LateLoss += score.LateLoss / float64(len(Seeds))
		mean.LateAccuracy += score.LateAccuracy / float64(len(Seeds))
	}
	return mean, nil
}

func readJSON(path string, value any) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, value)
}

// WriteJSON stores a value in a file.
func WriteJSON(path string, value any) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
