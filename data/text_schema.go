package data

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/onnxtrain/onnxtrain/data/internal/tokens"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Hashing is the [Options.Tokenizer] that gives each word the id that its hash falls on.
const Hashing = "hash"

// DefaultMaxTokens is the limit on a text where neither the options, the model nor its tokenizer have one.
const DefaultMaxTokens = 512

const mostTokens = 1 << 20

// ignoredToken is the label of a position that is not scored, as in PyTorch.
const ignoredToken = -100

// Text says how columns of text become a model's inputs.
type Text struct {
	// Input is the one that takes the tokens. Columns are as the options named them.
	Input   string   `json:"input"`
	Columns []string `json:"columns"`
	// MaxTokens is where a text is cut.
	MaxTokens int `json:"max_tokens"`
	// Tokenizer holds a tokenizer.json and its settings as gzipped JSON in base64, or else is [Hashing].
	Tokenizer string `json:"tokenizer"`

	// unpacked is shared by copies, since a large vocabulary takes seconds to read.
	unpacked *unpackedTokenizer
}

type unpackedTokenizer struct {
	once    sync.Once
	encoder tokens.Encoder
	err     error
}

// unpackLock guards each [Text.unpacked].
var unpackLock sync.Mutex

func (t *Text) unpack() (tokens.Encoder, error) {
	unpackLock.Lock()
	if t.unpacked == nil {
		t.unpacked = &unpackedTokenizer{}
	}
	u := t.unpacked
	unpackLock.Unlock()
	u.once.Do(func() { u.encoder, u.err = tokens.Linked.Unpack(t.Tokenizer) })
	return u.encoder, u.err
}

// tokenInputs are a model's inputs that follow from a text. Those that it lacks have no name.
type tokenInputs struct{ ids, mask, types, positions tensor.Spec }

func (t Task) tokenInputs() (found tokenInputs) {
	for _, spec := range t.Inputs {
		role, name := &found.ids, strings.ToLower(spec.Name)
		switch {
		case len(spec.Shape) != 2 || strings.Contains(name, "pad") || IsTargetName(name): // a padding mask may mean the opposite
			continue
		case strings.Contains(name, "mask"):
			role = &found.mask
		case spec.DType != tensor.Int64 && spec.DType != tensor.Int32:
			continue
		case strings.Contains(name, "type") || strings.Contains(name, "segment"):
			role = &found.types
		case strings.Contains(name, "position"):
			role = &found.positions
		}
		if role.Name == "" || name == "input_ids" {
			*role = spec
		}
	}
	return found
}

// TokenInput returns the input that would take the tokens of a text, if the model has one.
func (t Task) TokenInput() (tensor.Spec, bool) {
	ids := t.tokenInputs().ids
	return ids, ids.Name != ""
}

// scoresTokens reports whether the output is [batch, tokens, classes].
func (t Task) scoresTokens() bool {
	ids, ok := t.TokenInput()
	shape := t.Output.Shape
	return ok && t.Kind == graph.TargetClasses && len(shape) == 3 && shape[2] > 1 && (shape[1] == ids.Shape[1] || shape[1] == tensor.Dynamic)
}

// expectPadding completes the loss of a model that scores each token.
func (t *Task) expectPadding() {
	if t.scoresTokens() {
		t.Loss.IgnoreLabel = cmp.Or(t.Loss.IgnoreLabel, new(int64(ignoredToken)))
		if t.Output.Shape[1] == tensor.Dynamic || t.activation == "" {
			t.Loss.ClassAxis = cmp.Or(t.Loss.ClassAxis, new(-1))
		}
	}
}

// useText puts the options' text, or the schema's, in force. From then on the contract's task has a single
// input of strings in place of those that follow from the text, so it is fitted and bound like any other.
func (c *contract) useText(stored *Text) (err error) {
	o := &c.options
	c.sequences = newSequences(c.task)
	switch {
	case stored == nil && len(o.Text) == 0 && c.task.Loss.Kind == graph.LossContrastive:
		return errors.New("the contrastive loss learns from pairs of texts: name two columns in data.Options.Text")
	case stored == nil && len(o.Text) == 0:
		return nil
	case tokens.Linked == nil:
		return errors.New(`to read text, the program must import _ "github.com/onnxtrain/onnxtrain/data/text"`)
	case c.fitting:
		stored, err = c.fitText(stored)
	case stored == nil || len(o.Text) > 0 && !slices.EqualFunc(o.Text, stored.Columns, strings.EqualFold):
		err = fmt.Errorf("data.Options.Text is %s, which is not the text that the model has learned from"+startAgain, fault.List(o.Text))
	}
	if err == nil {
		err = c.sequences.readText(c.task, stored, *o)
	}
	if err != nil {
		return err
	}
	s := c.sequences
	c.task.Inputs = slices.DeleteFunc(slices.Clone(c.task.Inputs), func(spec tensor.Spec) bool {
		return slices.Contains([]string{s.ids.Name, s.mask.Name, s.types.Name, s.positions.Name}, spec.Name)
	})
	c.task.Inputs = slices.Insert(c.task.Inputs, 0, tensor.Spec{Name: s.ids.Name, DType: tensor.String, Shape: []int{tensor.Dynamic, len(stored.Columns)}})
	if s.form == scripts || s.form == pairs {
		c.task.Kind, o.Target = graph.TargetNone, nil
	}
	if s.form == pairs && len(c.task.Inputs) > 1 {
		return fmt.Errorf("the contrastive loss needs a model that takes only text, and this one also takes %v", c.task.Inputs[1])
	}
	if c.fitting {
		inputs := map[string][]string{s.ids.Name: stored.Columns}
		maps.Copy(inputs, o.Inputs)
		o.Inputs = inputs
	}
	if o.Text = stored.Columns; len(o.Columns) > 0 {
		o.Columns = slices.Concat(o.Columns, o.Text)
	}
	return nil
}

// fitText starts from the text that the model was last trained on, which may be nil.
func (c *contract) fitText(earlier *Text) (_ *Text, err error) {
	o, text := c.options, &Text{}
	if earlier != nil {
		text.Input, text.Columns, text.Tokenizer, text.MaxTokens = earlier.Input, earlier.Columns, earlier.Tokenizer, earlier.MaxTokens
	}
	text.MaxTokens = cmp.Or(o.MaxTokens, text.MaxTokens)
	if len(o.Text) > 0 {
		text.Columns = o.Text
	}
	if text.Tokenizer = cmp.Or(o.Tokenizer, text.Tokenizer); o.Tokenizer != "" && o.Tokenizer != Hashing {
		if text.Tokenizer, err = tokens.Linked.Pack(o.Tokenizer); err != nil {
			return nil, err
		}
	}
	ids, takesTokens := c.task.TokenInput()
	bag := slices.IndexFunc(c.task.Inputs, func(spec tensor.Spec) bool { return spec.DType.IsFloat() && len(spec.Shape) == 2 && spec.Shape[1] > 1 })
	switch {
	case takesTokens && text.Tokenizer == "":
		return nil, fmt.Errorf("the model takes tokens as %v: set data.Options.Tokenizer to its tokenizer.json, or to %s if it has not been trained yet", ids, Hashing)
	case takesTokens:
		text.Input = ids.Name
	case bag >= 0 && cmp.Or(text.Tokenizer, Hashing) == Hashing:
		text.Input, text.Tokenizer = c.task.Inputs[bag].Name, Hashing
	default:
		return nil, fmt.Errorf("text needs an input of integers [batch, tokens], or without a tokenizer one of floats [batch, features], and the model takes %s", join(c.task.Inputs, " and "))
	}
	return text, nil
}

// verbatim names the columns whose cells keep their spaces, and whose lists stay whole.
func (c *contract) verbatim() []string {
	switch s := c.sequences; {
	case s.text == nil:
		return nil
	case s.form == tags:
		names := slices.Concat(s.text.Columns, c.options.targets(), c.schema.Targets)
		if c.task.Schema != nil {
			names = append(names, c.task.Schema.Targets...)
		}
		return names
	default:
		return s.text.Columns
	}
}
