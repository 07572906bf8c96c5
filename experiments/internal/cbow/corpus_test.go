package cbow

import (
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

func TestReadNews(t *testing.T) {
	text := "Rare/jj " + strings.Repeat("The/at 1/2/cd\n\tthe/at-tl 1/4/cd ", 300)
	c, err := readNews(fstest.MapFS{"brown/ca01": {Data: []byte(text)}, "brown/cb01": {Data: []byte("not/* news/nn")}})
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(c.tokens[:5], []int64{0, 1, 2, 1, 3}) || !slices.Equal(c.counts, []int{1, 600, 300, 300}) {
		t.Errorf("the tokens begin %v and the counts are %v", c.tokens[:5], c.counts)
	}
	if _, err := readNews(fstest.MapFS{}); err == nil {
		t.Error("an empty folder was accepted")
	}
}

func TestReadsTheRealBrown(t *testing.T) {
	c, err := readBrown(orttest.ThirdParty(t, "data", "brown.zip"))
	if err != nil || len(c.tokens) != 100554 || len(c.counts) != 4218 {
		t.Errorf("read %d tokens of %d words (%v), want 100554 of 4218", len(c.tokens), len(c.counts), err)
	}
}
