package main

import (
	"archive/zip"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
)

// genres holds the letter that marks each genre's documents in the Brown corpus.
var genres = []string{
	"a", // news
	"d", // religion
	"e", // hobbies
	"h", // government
	"j", // learned
	"p", // romance
}

const (
	minWords = 25
	// The classes are of equal size, so guessing scores one in six.
	trainingPerGenre = 280
	heldOutPerGenre  = 80
)

// readBrown holds out every fourth document whole, so that a document's topic cannot give its
// genre away.
func readBrown(path string) (training, heldOut []example, err error) {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return nil, nil, fmt.Errorf("the Brown corpus, %s: %w", path, err)
	}
	defer archive.Close()
	random := rand.New(rand.NewPCG(1, 1))
	for label, letter := range genres {
		seen, unseen, err := readGenre(archive, letter, int64(label))
		if err != nil {
			return nil, nil, err
		}
		if len(seen) < trainingPerGenre || len(unseen) < heldOutPerGenre {
			return nil, nil, fmt.Errorf("%s has only %d and %d passages in brown/c%s*; is it NLTK's brown.zip?", path, len(seen), len(unseen), letter)
		}
		training = append(training, shuffled(seen, random)[:trainingPerGenre]...)
		heldOut = append(heldOut, shuffled(unseen, random)[:heldOutPerGenre]...)
	}
	return training, heldOut, nil
}

func readGenre(archive fs.FS, letter string, label int64) (training, heldOut []example, err error) {
	names, err := fs.Glob(archive, "brown/c"+letter+"[0-9][0-9]")
	if err != nil {
		return nil, nil, err
	}
	for i, name := range names {
		document, err := fs.ReadFile(archive, name)
		if err != nil {
			return nil, nil, err
		}
		side := &training
		if i%4 == 3 {
			side = &heldOut
		}
		for _, passage := range passages(string(document)) {
			*side = append(*side, example{passage, label})
		}
	}
	return training, heldOut, nil
}

// passages joins whole sentences until there are minWords. The corpus has a sentence on each line,
// and writes each word as word/tag.
func passages(document string) (found []string) {
	var words []string
	for line := range strings.Lines(document) {
		for _, tagged := range strings.Fields(line) {
			if end := strings.LastIndex(tagged, "/"); end > 0 {
				words = append(words, tagged[:end])
			}
		}
		if len(words) >= minWords {
			found, words = append(found, strings.Join(words, " ")), words[:0]
		}
	}
	return found
}
