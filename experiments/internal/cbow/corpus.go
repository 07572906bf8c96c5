package cbow

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
)

const (
	// minCount is how often a word must occur to have a vector of its own. Rarer words share number 0.
	minCount  = 3
	minTokens = 1000
)

// corpus is a text as word numbers, with the number of times that each occurs.
type corpus struct {
	tokens []int64
	counts []int
}

func newCorpus(words []string) corpus {
	occurrences := map[string]int{}
	for _, word := range words {
		occurrences[word]++
	}
	c, numbers := corpus{counts: []int{0}}, map[string]int64{}
	for _, word := range words {
		if occurrences[word] >= minCount && numbers[word] == 0 {
			numbers[word] = int64(len(c.counts))
			c.counts = append(c.counts, 0)
		}
		c.tokens = append(c.tokens, numbers[word])
		c.counts[numbers[word]]++
	}
	return c
}

// synthetic makes a text with Zipf's frequencies, in which a word often decides the next.
func synthetic() corpus {
	const length, vocabulary = 6000, 400
	random := lab.Random(1)
	zipf := rand.NewZipf(random, 1.01, 1, vocabulary)
	words, word := make([]string, length), uint64(0)
	for i := range words {
		if word ^= 1; random.Float64() < 0.6 {
			word = zipf.Uint64()
		}
		words[i] = fmt.Sprint(word)
	}
	return newCorpus(words)
}

// readBrown reads the news genre, files ca01 to ca44, from brown.zip or from a folder that holds it
// or its contents.
func readBrown(path string) (corpus, error) {
	if _, err := os.Stat(filepath.Join(path, "brown.zip")); err == nil {
		path = filepath.Join(path, "brown.zip")
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return readNews(os.DirFS(path))
	}
	archive, err := zip.OpenReader(path)
	if err != nil {
		return corpus{}, err
	}
	defer archive.Close()
	return readNews(archive)
}

func readNews(files fs.FS) (corpus, error) {
	var words []string
	for _, pattern := range []string{"ca[0-9][0-9]", "brown/ca[0-9][0-9]"} {
		names, err := fs.Glob(files, pattern)
		if err != nil {
			return corpus{}, err
		}
		for _, name := range names {
			text, err := fs.ReadFile(files, name)
			if err != nil {
				return corpus{}, err
			}
			words = append(words, untagged(string(text))...)
		}
	}
	if len(words) < minTokens {
		return corpus{}, fmt.Errorf("files ca01 to ca44 hold %d words, want at least %d", len(words), minTokens)
	}
	return newCorpus(words), nil
}

// untagged turns "The/at jury/nn" into "the" and "jury".
func untagged(text string) []string {
	words := strings.Fields(strings.ToLower(text))
	for i, word := range words {
		if slash := strings.LastIndexByte(word, '/'); slash >= 0 {
			words[i] = word[:slash]
		}
	}
	return words
}
