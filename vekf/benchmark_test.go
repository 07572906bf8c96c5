package vekf_test

import (
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/optimizer"
	"github.com/onnxtrain/onnxtrain/vekf"
)

// BenchmarkBandwidth compares an update of 10M weights with a plain copy on as many threads. They
// take turns, and the result is the median ratio of their bytes per second, reads and writes both.
//
// An update is credited only with the traffic that no implementation could avoid: reading and
// writing the state once, reading the gradient and writing the weights. Its first pass counts as
// time, but not as bytes.
func BenchmarkBandwidth(b *testing.B) {
	const weights = 10_000_000
	for _, name := range []string{"default", "short", "shared"} {
		b.Run(name, func(b *testing.B) {
			method := methods[name].(vekf.Variational)
			r := newRegression(b, method, weights)
			step := r.step(0, 1)
			moved := 2*method.StateBytes(weights) + 8*weights
			from, to := slices.Repeat([]byte{1}, int(moved/2)), slices.Repeat([]byte{2}, int(moved/2))
			check(b, r.Update(step))
			var ratios, seconds []float64
			for b.Loop() {
				// Go bypasses the cache for a long copy and not for a short one. The faster counts.
				plain := min(timeCopy(to, from, len(to)), timeCopy(to, from, 1<<18))
				start := time.Now()
				check(b, r.Update(step))
				update := time.Since(start).Seconds()
				ratios, seconds = append(ratios, plain/update), append(seconds, update)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(100*median(ratios), "%-of-copy")
			b.ReportMetric(median(seconds)*1e9/weights, "ns/weight")
			b.ReportMetric(float64(moved)/median(seconds)/1e9, "GB/s")
		})
	}
}

func timeCopy(to, from []byte, piece int) (seconds float64) {
	began := time.Now()
	var threads sync.WaitGroup
	parts := runtime.GOMAXPROCS(0)
	for part := range parts {
		start, end := len(to)/parts*part, len(to)/parts*(part+1)
		threads.Go(func() {
			for at := start; at < end; at += piece {
				copy(to[at:min(at+piece, end)], from[at:])
			}
		})
	}
	threads.Wait()
	return time.Since(began).Seconds()
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func BenchmarkUpdate(b *testing.B) {
	for _, weights := range []int{354, 100_000, 1 << 20} {
		b.Run(strconv.Itoa(weights), func(b *testing.B) {
			r := newRegression(b, vekf.Default(), weights)
			step := r.step(0, 1)
			for b.Loop() {
				check(b, r.Update(step))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/float64(weights), "ns/weight")
		})
	}
}

// BenchmarkAdaptation gives the time of an update that adapts over that of one with fixed variances.
// They take turns, and the result is the median ratio.
func BenchmarkAdaptation(b *testing.B) {
	for _, sizes := range [][]int{{256, 32, 64, 2}, {100_000}, {10_000_000}} {
		for _, age := range []float64{0, 48} {
			b.Run(fmt.Sprintf("%v/age=%v", sizes, age), func(b *testing.B) {
				pair := [2]*regression{newRegression(b, vekf.Default().Fixed(), sizes...), newRegression(b, vekf.Default(), sizes...)}
				step := optimizer.Step{Loss: 1, Terms: 1, Elapsed: 1, LabelAge: age}
				updates := 1 + 11_000/len(pair[0].values) // For the small model, four rounds of the tuner.
				var ratios, seconds []float64
				for b.Loop() {
					var took [2]float64
					for i, r := range pair {
						for j := range r.gradient {
							r.gradient[j] = float32((j+len(ratios))%7-3) / 1000
						}
						start := time.Now()
						for range updates {
							if err := r.Update(step); err != nil {
								b.Fatal(err)
							}
						}
						took[i] = time.Since(start).Seconds() / float64(updates)
					}
					ratios, seconds = append(ratios, took[1]/took[0]), append(seconds, took[1])
				}
				b.ReportMetric(median(seconds)*1e9, "ns/op")
				b.ReportMetric(median(ratios), "of-fixed")
			})
		}
	}
}
