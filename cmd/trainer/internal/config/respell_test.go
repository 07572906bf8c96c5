package config

import (
	"strings"
	"testing"
)

func TestRespellTurnsFieldsIntoKeys(t *testing.T) {
	for text, want := range map[string]string{
		"set table.Options.Encoding.":                   "set data.encoding.",
		"table.Options.SkipRows or graph.Loss.Output":   "data.skip_rows or loss.output",
		"graph.LoRA.Rank, train.Config.Freeze":          "model.lora.rank, model.freeze",
		"data.Options.NoSuchField, encoder.Layer.Dense": "data.Options.NoSuchField, encoder.Layer.Dense",
	} {
		if got := Respell(text); got != want {
			t.Errorf("Respell(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestRespellKnowsOnlyRealKeys(t *testing.T) {
	keys := Default().schema()
	for name, key := range keyOf {
		if !keys.has(key) && !strings.HasPrefix(key, "--") {
			t.Errorf("%s is respelled as %s, which is no key", name, key)
		}
	}
}
