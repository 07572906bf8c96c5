// Command bench times a training step in onnxtrain and in its peers, and prints the tables of
// docs/performance.md. Run it from this folder, on Linux:
//
//	go run .
//	go run . -rows cnn -peers eager -threads 1 -quick
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

type settings struct {
	rows    []row
	peers   []string
	threads []int
	rounds  int
	slice   time.Duration // how long a contender runs in each round
	cpuTime bool
	python  string
	work    string
}

func main() {
	log.SetFlags(0)
	s, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = run(ctx, s)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (settings, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return settings{}, err
	}
	s := settings{slice: 250 * time.Millisecond}
	rowList := flag.String("rows", strings.Join(rowNames(), ","), "the rows to measure")
	peerList := flag.String("peers", strings.Join(peerNames, ","), "the peers to compare with")
	threadList := flag.String("threads", "1,2", "the thread counts")
	quick := flag.Bool("quick", false, "three short rounds in CPU time, for tuning on a busy machine")
	flag.IntVar(&s.rounds, "rounds", 7, "how often the contenders take turns")
	flag.StringVar(&s.python, "python", "python3", "a Python that has tools/requirements.txt installed")
	flag.StringVar(&s.work, "work", filepath.Join(cache, "onnxtrain-bench"), "where models and compiled code are kept between runs")
	flag.Parse()
	if *quick {
		s.rounds, s.slice, s.cpuTime = 3, 100*time.Millisecond, true
	}
	if s.rounds < 1 || flag.NArg() > 0 {
		return s, errors.New("bench takes only flags, and at least one round; see -help")
	}
	for word := range strings.SplitSeq(*threadList, ",") {
		threads, err := strconv.Atoi(word)
		if err != nil || threads < 1 {
			return s, fmt.Errorf("%q is not a number of threads", word)
		}
		s.threads = append(s.threads, threads)
	}
	chosen, rowErr := choose("row", *rowList, rowNames())
	s.rows = slices.DeleteFunc(slices.Clone(rows), func(r row) bool { return !slices.Contains(chosen, r.name) })
	var peerErr error
	s.peers, peerErr = choose("peer", *peerList, peerNames)
	s.work, err = filepath.Abs(s.work)
	return s, errors.Join(rowErr, peerErr, err)
}

func choose(kind, list string, known []string) ([]string, error) {
	names := strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("there is no %s %q, only %s", kind, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}

func run(ctx context.Context, s settings) error {
	l, err := newLab(ctx, s)
	if err != nil {
		return err
	}
	defer l.close()
	var faults error
	for _, threads := range s.threads {
		var results []result
		for _, r := range s.rows {
			log.Printf("%s, %d thread(s)", r.title, threads)
			measured := l.measure(ctx, r, threads)
			if ctx.Err() != nil {
				return ctx.Err()
			}
			results = append(results, measured)
			faults = errors.Join(faults, measured.fault())
		}
		report(os.Stdout, threads, results)
	}
	return faults
}
