package scaffold

// scheduleForPictures sets up the fine-tuning of a model that is large enough to have been trained before.
func (p *planner) scheduleForPictures() {
	const fewestForStatistics, patience = 16, 3
	written, err := p.config()
	if floats, quantized := p.countStored(); err != nil || floats+quantized <= largeModel {
		return
	}
	m := written.Model
	switch {
	case !p.model.HasBatchNorm():
	case len(m.Train)+len(m.Freeze) > 0:
		p.set("model.batch_norm", "frozen", "BatchNorm keeps its statistics, so that the frozen layers stay as they are.")
	case written.Data.BatchSize < fewestForStatistics:
		p.set("model.batch_norm", "frozen", "BatchNorm keeps its statistics, since batches this small give poor ones.")
	default:
		p.set("model.batch_norm", "training", "BatchNorm takes its statistics from your pictures, as under PyTorch's model.train().")
	}
	if written.Data.Validation != "" || written.Data.ValidationSplit > 0 {
		p.set("run.early_stopping.patience", patience, "Stop after this many epochs without a better validation loss, and export the best. "+
			"If that comes early, try data.image.augment: [crop, flip, color].")
	}
}
