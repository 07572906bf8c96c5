package train

// HasMetAPrediction reports whether updates publish copies.
func (t *Trainer) HasMetAPrediction() bool {
	t.visible.mu.Lock()
	defer t.visible.mu.Unlock()
	return t.visible.overlapped
}

// MeetAPrediction makes later updates publish copies.
func (t *Trainer) MeetAPrediction() { t.visible.overlapped = true }
