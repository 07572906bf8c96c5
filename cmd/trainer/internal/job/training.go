package job

import (
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
	"github.com/onnxtrain/onnxtrain/tensor"
	"github.com/onnxtrain/onnxtrain/train"
)

// trainingConfig depends on the config and the command alone, because eval, predict and export
// must build the same trainer in order to restore its checkpoint.
func (s *Setup) trainingConfig() (train.Config, error) {
	cfg := s.Config
	method, err := cfg.Optimizer.Method(func(patterns []string) ([]string, error) {
		return s.Model.Select(patterns, nil)
	})
	if err != nil {
		return train.Config{}, usererr.Mark(err)
	}
	training := train.Config{
		Loss:         cfg.Loss.Build(),
		Optimizer:    method,
		Train:        cfg.Model.Train,
		Freeze:       cfg.Model.Freeze,
		Schedule:     cfg.Optimizer.Schedule.Build(0),
		ClipNorm:     cfg.Optimizer.ClipNorm,
		Seed:         cfg.Run.Seed,
		NoDropout:    !cfg.Model.Dropout,
		BatchNorm:    cfg.Model.BatchNormMode(),
		Tracked:      cfg.Model.Tracked,
		Estimator:    cfg.Model.Estimator.Factory(),
		Standardize:  s.standardize(),
		ReuseOutputs: true,
	}
	if len(training.Train) == 0 && cfg.Model.Head.Outputs == 0 && cfg.Model.LoRA.Rank == 0 {
		training.Train = s.trainable
	}
	if s.parameters, err = s.Model.Select(training.Train, training.Freeze); err != nil {
		if len(cfg.Model.Train)+len(cfg.Model.Freeze) > 0 {
			err = inKey("model.train and model.freeze", err)
		}
		return train.Config{}, err
	}
	if s.Command == CommandStream {
		training.Prequential, training.ManualClock, training.Replay = true, cfg.Data.Time != "", cfg.Stream.Replay
	}
	return training, nil
}

func (s *Setup) standardize() train.Standardize {
	cfg := s.Config
	if !cfg.Data.Standardize {
		return train.Standardize{}
	}
	standardize := train.Standardize{
		Target: cfg.Loss.Kind.Target() == graph.TargetValues && cfg.Model.Gradient == "",
		Fixed:  s.Command != CommandStream,
	}
	if standardize.Target && !standardize.Fixed {
		standardize.Warmup = cfg.Stream.Warmup
	}
	for _, input := range s.Task.Inputs {
		if input.DType == tensor.Float32 {
			standardize.Inputs = append(standardize.Inputs, input.Name)
		}
	}
	return standardize
}
