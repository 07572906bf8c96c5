package main

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// metrics are counters, so that a dashboard can take the recent loss and accuracy over any window.
type metrics struct {
	registry              *prometheus.Registry
	duration              *prometheus.HistogramVec
	scored, correct, loss prometheus.Counter
}

func newMetrics(l *learner) *metrics {
	m := &metrics{registry: prometheus.NewRegistry()}
	m.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(m.registry)
	m.duration = add.NewHistogramVec(prometheus.HistogramOpts{
		Name: "digits_request_seconds", Help: "Time to answer a request.", Buckets: prometheus.ExponentialBuckets(1e-4, 4, 8),
	}, []string{"route", "code"})
	m.scored = add.NewCounter(prometheus.CounterOpts{Name: "digits_scored_total", Help: "Labelled images, each scored before it was learned."})
	m.correct = add.NewCounter(prometheus.CounterOpts{Name: "digits_correct_total", Help: "Scored images that were predicted correctly."})
	m.loss = add.NewCounter(prometheus.CounterOpts{Name: "digits_loss_total", Help: "Summed cross-entropy of the scored images."})
	add.NewCounterFunc(prometheus.CounterOpts{Name: "digits_steps_total", Help: "Updates over the model's whole life."},
		func() float64 { return float64(l.trainer.Progress().Steps) })
	add.NewGaugeFunc(prometheus.GaugeOpts{Name: "digits_unsaved_steps", Help: "Updates that a power cut would lose."},
		func() float64 { return float64(l.trainer.Progress().Steps - l.savedSteps.Load()) })
	return m
}

func (m *metrics) score(meanLoss float64, digits []int, labels []int64) {
	m.scored.Add(float64(len(labels)))
	m.loss.Add(max(meanLoss, 0) * float64(len(labels)))
	for i, label := range labels {
		if int64(digits[i]) == label {
			m.correct.Inc()
		}
	}
}

func (m *metrics) instrument(route string, next http.Handler) http.Handler {
	return promhttp.InstrumentHandlerDuration(m.duration.MustCurryWith(prometheus.Labels{"route": route}), next)
}

func (m *metrics) handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}
