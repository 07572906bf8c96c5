// Command brown writes passages of six genres of the Brown corpus as train.csv and validation.csv:
// brown BROWN.ZIP FOLDER. The archive is NLTK's.
package main

import (
	"archive/zip"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
)

// genres holds the letter that marks each genre's documents.
var genres = []struct{ letter, name string }{
	{"a", "news"}, {"d", "religion"}, {"e", "hobbies"}, {"h", "government"}, {"j", "learned"}, {"p", "romance"},
}

const (
	minWords = 25
	// The classes are of equal size, so guessing scores one in six.
	trainingPerGenre = 280
	heldOutPerGenre  = 80
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: brown BROWN.ZIP FOLDER")
	}
	if err := writeTables(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func writeTables(path, folder string) error {
	archive, err := zip.OpenReader(path)
	if err != nil {
		return fmt.Errorf("the Brown corpus, %s: %w", path, err)
	}
	defer archive.Close()
	random := rand.New(rand.NewPCG(1, 1))
	draw := func(passages []string, count int, genre string) (rows [][]string) {
		for _, i := range random.Perm(len(passages))[:count] {
			rows = append(rows, []string{passages[i], genre})
		}
		return rows
	}
	var training, heldOut [][]string
	for _, genre := range genres {
		seen, unseen, err := readGenre(archive, genre.letter)
		if err != nil {
			return err
		}
		if len(seen) < trainingPerGenre || len(unseen) < heldOutPerGenre {
			return fmt.Errorf("%s has only %d and %d passages of %s; is it NLTK's brown.zip?", path, len(seen), len(unseen), genre.name)
		}
		training = append(training, draw(seen, trainingPerGenre, genre.name)...)
		heldOut = append(heldOut, draw(unseen, heldOutPerGenre, genre.name)...)
	}
	return errors.Join(os.MkdirAll(folder, 0o777),
		writeTable(filepath.Join(folder, "train.csv"), training), writeTable(filepath.Join(folder, "validation.csv"), heldOut))
}

func writeTable(path string, rows [][]string) error {
	table := bytes.NewBufferString("text,genre\n")
	return errors.Join(csv.NewWriter(table).WriteAll(rows), os.WriteFile(path, table.Bytes(), 0o666))
}

// readGenre holds out every fourth document whole, so that a document's topic cannot give its genre away.
func readGenre(archive fs.FS, letter string) (training, heldOut []string, err error) {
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
		*side = append(*side, passages(string(document))...)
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
