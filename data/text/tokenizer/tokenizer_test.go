package tokenizer_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data/text/tokenizer"
)

const (
	wordLevel = `"model": {"type": "WordLevel", "unk_token": "?", "vocab": {"?": 0, "hi": 1, "there": 2, "user": 3, "assistant": 4}}`
	chatty    = `{` + wordLevel + `, "pre_tokenizer": {"type": "WhitespaceSplit"}, "added_tokens": [{"content": "<end>"}]}`
)

func parse(t *testing.T, source string, settings tokenizer.Settings) *tokenizer.Tokenizer {
	t.Helper()
	tok, err := tokenizer.Parse([]byte(source), settings)
	must(t, err)
	return tok
}

func TestWhatIsNotUnderstoodIsRefusedByName(t *testing.T) {
	for stages, want := range map[string]string{
		`"normalizer": {"type": "Sequence", "normalizers": [{"type": "Rot13"}]}`: `normalizer "Rot13"`,
		`"normalizer": {}`: `normalizer ""`,
		`"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////wAAAAA="}`:           "charsmap is damaged",
		`"normalizer": {"type": "Replace", "pattern": {"Regex": "[a&&[^b]]"}}`:                    "&&",
		`"normalizer": {"type": "Replace", "pattern": {"Regex": "(a"}}`:                           `"(a"`,
		`"pre_tokenizer": {"type": "UnicodeScripts"}`:                                             `pre-tokenizer "UnicodeScripts"`,
		`"pre_tokenizer": {"type": "Punctuation", "behavior": "Doubled"}`:                         `"Doubled"`,
		`"post_processor": {"type": "Mirror"}`:                                                    `post-processor "Mirror"`,
		`"post_processor": {"type": "TemplateProcessing", "single": [{"Sequence": {"id": "B"}}]}`: "does not have",
		`"truncation": {"strategy": "Middle"}`:                                                    `"Middle"`,
		`"model": {"type": "Morfessor"}`:                                                          `model "Morfessor"`,
		`"model": {"vocab": {"a": 0}, "merges": ["a b"]}`:                                         "vocabulary lacks",
		`"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}`:                              "dropout",
		`"model": {"vocab": [["a", -1]], "unk_id": 1}`:                                            "unk_id",
		`"model": null`: `no "model"`,
	} {
		_, err := tokenizer.Parse([]byte("{"+wordLevel+","+stages+"}"), tokenizer.Settings{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", stages, err, want)
		}
	}
}

func TestOlderFilesDoNotNameTheirModel(t *testing.T) {
	for model, want := range map[string][]int{
		`{"vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}`:                                            {2, 1},
		`{"vocab": {"a": 0, "##bb": 1}, "continuing_subword_prefix": "##", "max_input_chars_per_word": 100}`: {0, 1},
		`{"vocab": [["a", -1], ["b", -1], ["bb", -3]]}`:                                                      {0, 1, 1},
	} {
		got, err := parse(t, `{"model": `+model+`}`, tokenizer.Settings{}).Encode("abb")
		if err != nil || !slices.Equal(got.IDs, want) {
			t.Errorf("%s: got %v, %v; want %v", model, got.IDs, err, want)
		}
	}
}

func TestTextThatCannotBeEncoded(t *testing.T) {
	tok := parse(t, `{"model": {"vocab": [["a", -1]]}, "post_processor": {"type": "BertProcessing"}}`, tokenizer.Settings{MaxTokens: 2})
	for text, want := range map[string]string{"caf\xe9": "UTF-8", "b": "no token", "a": "no room"} {
		if _, err := tok.Encode(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}

// A quadratic merge would take minutes.
func TestAWordOfAMegabyte(t *testing.T) {
	tok := parse(t, `{"model": {"vocab": {"a": 0, "aa": 1}, "merges": [["a", "a"]]}}`, tokenizer.Settings{MaxTokens: 8})
	got, err := tok.Encode(strings.Repeat("a", 1<<20))
	if err != nil || len(got.IDs) != 8 || got.Cut != 1<<19-8 {
		t.Errorf("got %v with %d cut, %v", got.IDs, got.Cut, err)
	}
}

func TestOpenReadsTheSettingsBeside(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{
		"tokenizer.json":          "\ufeff" + chatty,
		"special_tokens_map.json": `{"eos_token": {"content": "<end>"}}`,
		"tokenizer_config.json":   `{"model_max_length": 7, "chat_template": [{"name": "default", "template": "{{ eos_token }}"}]}`,
	} {
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	tok, err := tokenizer.Open(dir)
	must(t, err)
	text, err := tok.RenderChat([]tokenizer.Message{{Role: "user"}})
	if err != nil || text != "<end>" || tok.Limit() != 7 || tok.PadID() != 5 || tok.Size() != 6 {
		t.Errorf("got %q, %v, limit %d, padding %d and size %d", text, err, tok.Limit(), tok.PadID(), tok.Size())
	}
}

func TestRepliesAreFoundWhereTheLastTurnDiffers(t *testing.T) {
	template := `{% for m in messages %}{{ m.role }} {{ 'think ' if loop.last }}{{ m.content }} <end> {% endfor %}`
	tok := parse(t, chatty, tokenizer.Settings{ChatTemplate: template})
	messages := []tokenizer.Message{{Role: "user", Content: "hi"}, {Role: "assistant", Content: "hi there"}, {Role: "user", Content: "hi there"}, {Role: "assistant", Content: "assistant"}}
	for limit, want := range map[int]string{0: "....rrr......rr", 6: "....rr"} {
		chat, err := tok.WithLimit(limit).EncodeChat(messages)
		must(t, err)
		got := strings.NewReplacer("true", "r", "false", ".", " ", "", "[", "", "]", "").Replace(fmt.Sprint(chat.Replies))
		if got != want || chat.Cut != 15-len(want) {
			t.Errorf("got %s with %d cut, want %s", got, chat.Cut, want)
		}
	}
}

func TestChatTemplatesThatFail(t *testing.T) {
	for template, want := range map[string]string{
		"":                                  "no chat template",
		"{% for %}":                         "not supported",
		"{{ raise_exception('no users') }}": "no users",
		"{{ strftime_now() }}":              "chat template",
	} {
		tok := parse(t, chatty, tokenizer.Settings{ChatTemplate: template})
		if _, err := tok.EncodeChat([]tokenizer.Message{{Role: "user", Content: "hi"}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", template, err, want)
		}
	}
}
