package tokenizer_test

import (
	"compress/gzip"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/onnxtrain/onnxtrain/data/text/tokenizer"
)

var casesPath = flag.String("cases", "testdata/python.json.gz", "what tools/tokenizer_cases.py recorded")

type pythonCase struct {
	Texts, Split []string
	Messages     []tokenizer.Message
	Limit        int

	IDs, TypeIDs, Words []int
	Rendered            string
	Replies             []bool
	Refused             bool
}

func TestIDsEqualPythons(t *testing.T) {
	file, err := os.Open(*casesPath)
	must(t, err)
	defer file.Close()
	unzipped, err := gzip.NewReader(file)
	must(t, err)
	var suites []struct {
		Name      string
		Tokenizer json.RawMessage
		Settings  tokenizer.Settings
		Cases     []pythonCase
	}
	must(t, json.NewDecoder(unzipped).Decode(&suites))
	for _, suite := range suites {
		t.Run(suite.Name, func(t *testing.T) {
			suite.Settings.Today = time.Now()
			tok, err := tokenizer.Parse(suite.Tokenizer, suite.Settings)
			must(t, err)
			wrong := 0
			for _, c := range suite.Cases {
				if err := c.check(tok); err != nil {
					if wrong++; wrong == 1 {
						t.Errorf("%+q%+q%+q: %v", c.Texts, c.Split, c.Messages, err)
					}
				}
			}
			t.Logf("%d of %d cases agree", len(suite.Cases)-wrong, len(suite.Cases))
		})
	}
}

func (c pythonCase) check(tok *tokenizer.Tokenizer) (err error) {
	var got tokenizer.Encoding
	switch {
	case c.Messages != nil:
		return c.checkChat(tok)
	case c.Split != nil:
		got, err = tok.EncodeWords(c.Split)
	case len(c.Texts) == 2:
		got, err = tok.WithLimit(c.Limit).EncodePair(c.Texts[0], c.Texts[1])
	default:
		got, err = tok.Encode(c.Texts[0])
	}
	switch {
	case err != nil:
		return err
	case !slices.Equal(got.IDs, c.IDs):
		return fmt.Errorf("ids\n%v, want\n%v", got.IDs, c.IDs)
	case !slices.Equal(got.TypeIDs, c.TypeIDs) || !slices.Equal(got.Words, c.Words):
		return fmt.Errorf("types and words\n%v %v, want\n%v %v", got.TypeIDs, got.Words, c.TypeIDs, c.Words)
	}
	return nil
}

func (c pythonCase) checkChat(tok *tokenizer.Tokenizer) error {
	text, err := tok.RenderChat(c.Messages)
	if text != c.Rendered || (err != nil) != c.Refused {
		return fmt.Errorf("rendered\n%q, want\n%q: %w", text, c.Rendered, err)
	}
	if c.Refused {
		return nil
	}
	chat, err := tok.EncodeChat(c.Messages)
	if err != nil || !slices.Equal(chat.IDs, c.IDs) || c.Replies != nil && !slices.Equal(chat.Replies, c.Replies) {
		return fmt.Errorf("encoded (%w)\n%v %v, want\n%v %v", err, chat.IDs, chat.Replies, c.IDs, c.Replies)
	}
	return nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
