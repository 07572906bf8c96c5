//go:build unix

// Command serving measures package serve on loopback, with the digits MLP and one row in each request.
// The server is a process of its own, so that its CPU time leaves out the clients'.
//
//	go -C bench run ./serving
package main

import (
	"bufio"
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onnxtrain/onnxtrain/tensor"
)

var (
	clients  = flag.Int("clients", 64, "how many clients ask at once")
	requests = flag.Int64("requests", 50_000, "the most requests of each kind")
	longest  = flag.Duration("time", 5*time.Second, "the longest time for each kind")
	serveIn  = flag.String("serve-in", "", "be the server, with this folder")
)

// load is one kind of request.
type load struct {
	name, path string
	// body returns the nth request, and the length of its JSON if binary tensors follow.
	body func(n int64) (body []byte, jsonLength int)
}

func loads() []load {
	pixels, texts := make([]float32, 64), make([]string, 64)
	for i := range pixels {
		pixels[i], texts[i] = float32(i*7%17), strconv.Itoa(i*7%17)
	}
	list := strings.Join(texts, ",")
	const input = `{"name":"input","datatype":"FP32","shape":[1,64],`
	binary := func(id string) ([]byte, int) {
		text := fmt.Appendf(nil, `{"id":%q,"inputs":[%s"parameters":{"binary_data_size":256}}],"parameters":{"binary_data_output":true}}`, id, input)
		return append(text, tensor.Vector(pixels...).Bytes()...), len(text)
	}
	const infer = "/v2/models/model/infer"
	return []load{
		{"`/learn`", "/learn", func(n int64) ([]byte, int) { return fmt.Appendf(nil, `{"input":[%s],"target":%d}`, list, n%10), 0 }},
		{"`/predict`", "/predict", func(int64) ([]byte, int) { return fmt.Appendf(nil, `{"input":[%s]}`, list), 0 }},
		{"`infer`, JSON", infer, func(int64) ([]byte, int) { return fmt.Appendf(nil, `{"inputs":[%s"data":[%s]}]}`, input, list), 0 }},
		{"`infer`, binary", infer, func(int64) ([]byte, int) { return binary("") }},
		{"`infer`, binary, with an id", infer, func(n int64) ([]byte, int) { return binary(strconv.FormatInt(n, 10)) }},
	}
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	run := measureAll
	if *serveIn != "" {
		run = beServer
	}
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func measureAll() (err error) {
	dir, err := os.MkdirTemp("", "serving-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s, err := startServer(dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.stop()) }()
	out := bufio.NewWriter(os.Stdout)
	defer out.Flush()
	fmt.Fprintln(out, "| Request | Requests a second | 99th percentile | Server's CPU time a request |\n|---|---|---|---|")
	for _, l := range loads() {
		before, started := s.cpuTime(), time.Now()
		waits, err := l.run(s.url)
		if err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
		perSecond, cpu := float64(len(waits))/time.Since(started).Seconds(), (s.cpuTime()-before)/time.Duration(len(waits))
		slices.Sort(waits)
		fmt.Fprintf(out, "| %s | %.0f | %v | %v |\n", l.name, perSecond, waits[len(waits)*99/100].Round(100*time.Microsecond), cpu.Round(time.Microsecond))
	}
	return nil
}

// run returns how long each request took. Any status but 200 is an error.
func (l load) run(url string) (waits []time.Duration, err error) {
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: *clients}, Timeout: time.Minute}
	defer client.CloseIdleConnections()
	var (
		sent  atomic.Int64
		mu    sync.Mutex
		group sync.WaitGroup
	)
	end := time.Now().Add(*longest)
	for range *clients {
		group.Go(func() {
			var own []time.Duration
			var failure error
			for n := sent.Add(1); n <= *requests && time.Now().Before(end) && failure == nil; n = sent.Add(1) {
				started := time.Now()
				failure = l.send(client, url, n)
				own = append(own, time.Since(started))
			}
			mu.Lock()
			defer mu.Unlock()
			if waits = append(waits, own...); err == nil {
				err = failure
			}
		})
	}
	group.Wait()
	if len(waits) == 0 {
		return nil, errors.New("no request was sent")
	}
	return waits, err
}

func (l load) send(client *http.Client, url string, n int64) error {
	body, jsonLength := l.body(n)
	request, err := http.NewRequest(http.MethodPost, url+l.path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	if jsonLength > 0 {
		request.Header.Set("Inference-Header-Content-Length", strconv.Itoa(jsonLength))
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Status, answer)
	}
	return err
}
