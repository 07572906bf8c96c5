package tokenizer

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/ardanlabs/jinja"
)

var (
	templateTag   = regexp.MustCompile(`(?s)\{#.*?#\}|\{[{%](?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[^"'])*?[%}]\}`)
	generationTag = regexp.MustCompile(`^\{%[-+]?\s*(end)?generation\s*[-+]?%\}$`)
	asCondition   = strings.NewReplacer("endgeneration", "endif", "generation", "if true")
)

// forEngine rewrites a template so that the engine renders it as transformers does.
func forEngine(source string) string {
	source = strings.TrimSuffix(strings.ReplaceAll(source, "\r\n", "\n"), "\n")
	var b strings.Builder
	done := 0
	for _, at := range templateTag.FindAllStringIndex(source, -1) {
		tag := source[at[0]:at[1]]
		if generationTag.MatchString(tag) { // transformers' mark around replies is no part of Jinja
			tag = asCondition.Replace(tag)
		}
		if at[0] == done { // the engine trims the nearest text even past other tags, so give it an empty one
			tag = " {{- '' }}" + tag
		}
		b.WriteString(source[done:at[0]] + tag)
		done = at[1]
	}
	return b.String() + source[done:]
}

// compileChat waits for the first conversation, so a template that fails stops no other use.
func compileChat(source string) func() (*jinja.Template, error) {
	return sync.OnceValues(func() (template *jinja.Template, err error) {
		if source == "" {
			return nil, errors.New("the tokenizer has no chat template: neither its tokenizer_config.json nor a chat_template.jinja gives one")
		}
		defer reportPanic(&err)
		if template, err = jinja.Compile(forEngine(source)); err != nil {
			return nil, fmt.Errorf("the chat template is not supported: %w", err)
		}
		return template, nil
	})
}

// reportPanic is for the template engine, which panics on some values of the wrong type.
func reportPanic(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the chat template failed: %v", cause)
	}
}

var dateFields = map[string]string{
	"%Y": "2006", "%y": "06", "%m": "01", "%d": "02", "%-d": "2", "%B": "January", "%b": "Jan", "%A": "Monday", "%a": "Mon",
	"%H": "15", "%M": "04", "%S": "05",
}

func strftime(today time.Time) jinja.Value {
	return jinja.NewCallable("strftime_now", func(args []jinja.Value, _ map[string]jinja.Value) (jinja.Value, error) {
		text := args[0].AsString()
		for field, layout := range dateFields {
			text = strings.ReplaceAll(text, field, today.Format(layout))
		}
		return jinja.NewString(text), nil
	})
}
