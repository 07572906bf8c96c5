package tokenizer

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// noLimit and more is how transformers writes that a model has no limit.
const noLimit = 1e9

// Settings are what the files beside a tokenizer.json add to it.
type Settings struct {
	// MaxTokens is the longest input that the model takes, or 0 if that is unknown.
	MaxTokens int `json:"max_tokens,omitempty"`
	// Tokens are the special tokens by their roles, such as "eos_token".
	Tokens map[string]string `json:"tokens,omitempty"`
	// ChatTemplate is the Jinja template that lays out a conversation.
	ChatTemplate string `json:"chat_template,omitempty"`
	// Today is the date that a chat template sees. It is fixed, so that a chat always gives the same ids.
	Today time.Time `json:"today,omitzero"`
}

// Open reads a tokenizer.json, and the [Settings] beside it.
func Open(path string) (*Tokenizer, error) {
	data, settings, err := Read(path)
	if err != nil {
		return nil, err
	}
	t, err := Parse(data, settings)
	if err != nil {
		return nil, fmt.Errorf("tokenizer %s: %w", path, err)
	}
	return t, nil
}

// Read returns what [Parse] needs. The path is a tokenizer.json or its folder. The settings come from
// tokenizer_config.json, special_tokens_map.json and chat_template.jinja, where those exist.
func Read(path string) ([]byte, Settings, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, "tokenizer.json")
	}
	data, err := readText(path)
	if err != nil {
		return nil, Settings{}, fmt.Errorf("tokenizer: %w", err)
	}
	s := Settings{Tokens: map[string]string{}}
	for _, name := range []string{"special_tokens_map.json", "tokenizer_config.json", "chat_template.jinja"} {
		file := filepath.Join(filepath.Dir(path), name)
		content, err := readText(file)
		if err == nil && filepath.Ext(name) == ".jinja" {
			s.ChatTemplate = string(content)
		} else if err == nil {
			err = s.merge(content)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, Settings{}, fmt.Errorf("%s: %w", file, err)
		}
	}
	if strings.Contains(s.ChatTemplate, "strftime_now") {
		year, month, day := time.Now().Date()
		s.Today = time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	}
	return data, s, nil
}

func readText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

func (s *Settings) merge(config []byte) error {
	var entries map[string]any
	if err := json.Unmarshal(config, &entries); err != nil {
		return err
	}
	for key, value := range entries {
		if described, ok := value.(map[string]any); ok {
			value = described["content"]
		}
		if token, ok := value.(string); ok && strings.HasSuffix(key, "_token") {
			s.Tokens[key] = token
		}
	}
	if limit, _ := entries["model_max_length"].(float64); limit > 0 && limit < noLimit {
		s.MaxTokens = int(limit)
	}
	switch template := entries["chat_template"].(type) {
	case string:
		s.ChatTemplate = template
	case []any:
		for _, entry := range template {
			if named, _ := entry.(map[string]any); named["name"] == "default" {
				s.ChatTemplate, _ = named["template"].(string)
			}
		}
	}
	return nil
}
