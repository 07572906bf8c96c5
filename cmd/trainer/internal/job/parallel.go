package job

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"
)

// leads reports whether this process writes the run's files.
func (o Options) leads() bool { return o.Group == nil || o.Group.Rank() == 0 }

// agreeOnSettings leaves out only what belongs to a machine: its paths and its runtime.
func (s *Setup) agreeOnSettings() error {
	settings := s.Config.Snapshot()
	maps.DeleteFunc(settings, func(key, _ string) bool { return strings.HasPrefix(key, "runtime.") })
	settings["the model's hash"] = fmt.Sprintf("%.12s", s.Model.Hash())
	settings["trainer's version"] = s.Version
	return s.agree(settings)
}

// agree fails on every rank unless all have the same facts.
func (o Options) agree(facts map[string]string) error {
	if o.Group == nil {
		return nil
	}
	return o.Group.Agree(facts)
}

// sendCheckpoint gives the other ranks the file that rank 0 continues from, or none for "". They
// need no access to its disk.
func (r *Run) sendCheckpoint(path string) (err error) {
	if r.Group == nil {
		return nil
	}
	var data []byte
	if path != "" {
		if data, err = os.ReadFile(path); err != nil {
			return err
		}
	}
	_, err = r.Group.Broadcast(data)
	return err
}

func (r *Run) receiveCheckpoint() error {
	data, err := r.Group.Broadcast(nil)
	if err != nil || len(data) == 0 {
		return err
	}
	file, err := os.CreateTemp("", "trainer-*.ckpt") // A trainer restores only from a file.
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	earlier, err := readSaved(file.Name())
	if err != nil {
		return err
	}
	return r.restore(earlier)
}
