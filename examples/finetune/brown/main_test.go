package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

func TestHeldOutPassagesComeFromOtherDocuments(t *testing.T) {
	corpus := fstest.MapFS{}
	for i := 1; i <= 4; i++ {
		sentence := "\t" + strings.Repeat(fmt.Sprintf("1/%d/cd ", i), minWords-1) + "\n\n"
		corpus[fmt.Sprintf("brown/ca%02d", i)] = &fstest.MapFile{Data: []byte(sentence + "./.\n" + sentence)}
	}
	training, heldOut, err := readGenre(corpus, "a")
	want := []string{strings.Repeat("1/4 ", minWords-1) + "."}
	if err != nil || len(training) != 3 || !slices.Equal(heldOut, want) {
		t.Errorf("got %v and %v, %v", training, heldOut, err)
	}
}
