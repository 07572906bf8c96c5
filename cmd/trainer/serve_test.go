package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/job"
)

const testToken = "open-sesame"

// server is a running "trainer serve".
type server struct {
	*process
	url string
	// calls is the context of every request.
	calls context.Context
}

func (w *workspace) serves(flags string) server {
	w.Helper()
	s := server{calls: w.Context(), process: w.start("serve --json --listen=127.0.0.1:0 " + flags)}
	s.until("the server", func() bool {
		s.url = regexp.MustCompile(`http://\S+\n`).FindString(s.stderr.String())
		return s.url != ""
	})
	s.url = strings.TrimSpace(s.url)
	return s
}

// call makes a POST if there is a body. Its status is 0 if the server has gone.
func (s server) call(path, body string) (status int, answer string) {
	request, _ := http.NewRequestWithContext(s.calls, map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""], s.url+path, strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+testToken)
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(text)
}

func (s server) ok(path, body string) string {
	s.w.Helper()
	status, answer := s.call(path, body)
	if status != http.StatusOK {
		s.w.Fatalf("%s: %d %s", path, status, answer)
	}
	return answer
}

// labels counts those that are learned, and those that wait for their batch.
func (s server) labels() int64 {
	s.w.Helper()
	var status struct {
		Examples    int64
		Prequential struct {
			Pending int64 `json:"pending_rows"`
		}
	}
	s.w.check(json.Unmarshal([]byte(s.ok("/status", "")), &status))
	return status.Examples + status.Prequential.Pending
}

func (s server) stop() job.Summary {
	s.w.Helper()
	s.w.check(s.signal(syscall.SIGTERM))
	return s.ends(0).summary()
}

// house is a record for the regression, with some more fields.
func house(more string) string {
	return `{"x0": 1, "x1": -1, "x2": 0.5, "x3": 0, "x4": 2` + more + "}\n"
}

func TestAServerStartsFromTheTrainedRunAndSavesOnSIGTERM(t *testing.T) {
	t.Parallel()
	w := regression(t)
	w.env = append(w.env, "TRAINER_SERVE_TOKEN="+testToken, "TRAINER_SERVE_SERVICE_HOST=what Kubernetes sets")
	w.write("house.jsonl", house(""))
	w.succeeds("train data.standardize=true")
	trained, export := w.prints("predict --data house.jsonl --format jsonl"), w.read("run/model.onnx")

	s := w.serves("data.standardize=true")
	if got := s.ok("/predict", house("")); got != trained {
		t.Errorf("the server answers %s, and the trained run %s", got, trained)
	}
	if s.stop(); w.read("run/model.onnx") != export || len(w.glob("run.old*")) > 0 {
		t.Error("a server that only answered changed the run's folder")
	}

	s = w.serves("data.standardize=true optimizer.name=vekf serve.max_rows=48")
	s.ok("/learn", strings.Repeat(house(`, "y": 6000`), 48))
	if status, answer := s.call("/learn", strings.Repeat(house(`, "y": 6000`), 49)); !strings.Contains(answer, "serve.max_rows") {
		t.Errorf("got %d %s", status, answer)
	}
	learned := s.ok("/predict", house(""))
	if summary := s.stop(); summary.Examples != 48 || learned == trained || w.read("run.old-1/model.onnx") != export {
		t.Errorf("got %+v and the answer %s, or the trained run is lost", summary, learned)
	}
	if got := w.prints("predict --data house.jsonl --format jsonl"); got != learned {
		t.Errorf("the saved run answers %s, and the server did %s", got, learned)
	}
	w.check(fs.WalkDir(os.DirFS(w.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && strings.Contains(w.read(path), testToken) {
			t.Errorf("%s holds the token", path)
		}
		return err
	}))
}

func TestAKilledServerLosesNoAcknowledgedLabel(t *testing.T) {
	t.Parallel()
	w := regression(t)
	const flags, clients = "data.standardize=true run.checkpoint_every=2", 4
	s := w.serves(flags)
	s.ok("/predict", house(`, "id": "waits"`))
	var acknowledged atomic.Int64
	var teachers sync.WaitGroup
	var hangUp context.CancelFunc
	s.calls, hangUp = context.WithCancel(s.calls)
	for client := range clients {
		teachers.Go(func() {
			for i := 0; ; i++ {
				s.call("/predict", house(fmt.Sprintf(`, "id": "%d-%d"`, client, i)))
				if status, _ := s.call("/learn", fmt.Sprintf(`{"id": "%d-%d", "y": %d}`, client, i, 5000+i)); status != http.StatusOK {
					return
				}
				acknowledged.Add(1)
			}
		})
	}
	s.until("some labels", func() bool { return acknowledged.Load() >= 60 })
	w.check(s.command.Process.Kill())
	s.exitCode()
	time.AfterFunc(5*time.Second, hangUp) // Wine can leave a killed server's socket open.
	teachers.Wait()

	s = w.serves(flags)
	if got, want := s.labels(), acknowledged.Load(); got < want || got > want+clients {
		t.Errorf("%d labels were acknowledged, and the next server has %d", want, got)
	}
	if status, answer := s.call("/learn", `{"id": "0-0", "y": 5000}`); status != http.StatusConflict {
		t.Errorf("a label that is sent again gets %d %s", status, answer)
	}
	s.ok("/learn", `{"id": "waits", "y": 5000}`)
	s.stop()
}

func TestAServerForOtherMachinesNeedsAToken(t *testing.T) {
	t.Parallel()
	w := regression(t)
	if w.fails("serve --listen=0.0.0.0:0", 2, "serve.token"); len(w.glob("run")) > 0 {
		t.Error("it made the run's folder")
	}
}
