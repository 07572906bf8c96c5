package main

import (
	"bytes"
	"context"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
	"github.com/onnxtrain/onnxtrain/models"
)

type running struct {
	t      *testing.T
	url    string
	client *http.Client
	stop   func() error
}

func start(t *testing.T, dir string, checkpointEvery time.Duration) running {
	t.Helper()
	l, err := openLearner(orttest.Runtime(t), dir)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- serve(ctx, listener, l, checkpointEvery) }()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 8}}
	stop := sync.OnceValue(func() error {
		client.CloseIdleConnections()
		cancel()
		defer func() { _ = l.close() }()
		return <-served
	})
	t.Cleanup(func() { _ = stop() })
	return running{t: t, url: "http://" + listener.Addr().String(), client: client, stop: stop}
}

// call posts body, or gets the path if body is empty.
func (r running) call(path, body string) (int, string) {
	method := http.MethodPost
	if body == "" {
		method = http.MethodGet
	}
	asked, _ := http.NewRequest(method, r.url+path, strings.NewReader(body))
	answer, err := r.client.Do(asked)
	if err != nil {
		r.t.Error(err)
		return 0, ""
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text)
}

// digits returns each image as a JSON array, and its label.
func digits(t *testing.T) (images, labels []string) {
	data, _ := models.Files.ReadFile("digits.csv")
	rows, err := csv.NewReader(bytes.NewReader(data)).ReadAll()
	if err != nil || rows[0][imagePixels] != "label" {
		t.Fatalf("header %v: %v", rows[0], err)
	}
	for _, row := range rows[1:] {
		images = append(images, "["+strings.Join(row[:imagePixels], ",")+"]")
		labels = append(labels, row[imagePixels])
	}
	return images, labels
}

func body(images, labels []string) string {
	return fmt.Sprintf(`{"images": [%s], "labels": [%s]}`, strings.Join(images, ","), strings.Join(labels, ","))
}

func TestEightClientsTeachItAndARestartKeepsWhatItLearned(t *testing.T) {
	const clients, taught, batch = 8, 1440, 4
	dir := t.TempDir()
	service := start(t, dir, 20*time.Millisecond)
	images, labels := digits(t)
	var group sync.WaitGroup
	for client := range clients {
		group.Go(func() {
			for first := client * batch; first < taught; first += clients * batch {
				for _, path := range []string{"/predict", "/learn"} {
					if status, text := service.call(path, body(images[first:][:batch], labels[first:][:batch])); status != http.StatusOK {
						t.Errorf("%s: %d %s", path, status, text)
					}
				}
			}
		})
	}
	group.Wait()

	_, before := service.call("/predict", body(images[taught:], nil))
	var answer response
	if err := json.Unmarshal([]byte(before), &answer); err != nil {
		t.Fatal(err)
	}
	correct := 0
	for i, digit := range answer.Digits {
		if fmt.Sprint(digit) == labels[taught+i] {
			correct++
		}
	}
	if accuracy := float64(correct) / float64(len(images)-taught); accuracy < 0.75 {
		t.Errorf("held-out accuracy after one pass is %.3f", accuracy)
	}
	if _, text := service.call("/metrics", ""); !strings.Contains(text, "digits_steps_total 360\n") || !strings.Contains(text, "digits_scored_total 1440\n") {
		t.Errorf("metrics:\n%s", text)
	}
	if _, data := service.call("/model.onnx", ""); !parses(data) {
		t.Error("/model.onnx is not a model")
	}
	if err := service.stop(); err != nil {
		t.Fatal(err)
	}

	service = start(t, dir, time.Hour)
	if _, after := service.call("/predict", body(images[taught:], nil)); after != before {
		t.Error("the answers changed over a restart")
	}
	if _, text := service.call("/healthz", ""); !strings.Contains(text, `"steps":360`) {
		t.Errorf("health after a restart: %s", text)
	}
}

func parses(data string) bool {
	_, err := graph.Parse([]byte(data))
	return err == nil
}

func TestBadRequestsNameTheirCauseAndTeachNothing(t *testing.T) {
	service := start(t, t.TempDir(), time.Hour)
	images, _ := digits(t)
	for _, c := range []struct {
		body   string
		status int
		want   string
	}{
		{`{"images": `, 400, "JSON"},
		{`{}`, 400, "no images"},
		{body([]string{"[1, 2]"}, []string{"1"}), 400, "2 pixels, want 64"},
		{body([]string{strings.Replace(images[0], "0", "null", 1)}, []string{"1"}), 400, "pixel 0 of image 0"},
		{body([]string{strings.Replace(images[0], "0", "255", 1)}, []string{"1"}), 400, "from 0 to 16"},
		{body(images[:2], []string{"1"}), 400, "needs a label"},
		{body(images[:1], []string{"null"}), 400, "needs a label"},
		{body(images[:1], []string{"10"}), 400, "10"},
		{strings.Repeat(" ", maxBodyBytes+1), 413, "too large"},
	} {
		if status, text := service.call("/learn", c.body); status != c.status || !strings.Contains(text, c.want) {
			t.Errorf("%.40s: got %d %s, want %d and %q", c.body, status, text, c.status, c.want)
		}
	}
	if _, text := service.call("/healthz", ""); !strings.Contains(text, `"steps":0`) {
		t.Errorf("health: %s", text)
	}
}

func TestHealthFailsWhileCheckpointsCannotBeWritten(t *testing.T) {
	dir := t.TempDir() + "/state"
	service := start(t, dir, time.Millisecond)
	if err := os.RemoveAll(dir); err != nil {
		t.Skip("this system keeps a locked folder:", err)
	}
	images, labels := digits(t)
	service.call("/learn", body(images[:1], labels[:1]))
	for deadline := time.Now().Add(10 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if status, _ := service.call("/healthz", ""); status == http.StatusServiceUnavailable {
			return
		}
	}
	t.Error("the service stayed healthy")
}
