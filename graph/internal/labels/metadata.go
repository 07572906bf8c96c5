package labels

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/tensor"
)

// keys lists the metadata in which exporters and their users keep labels, the most specific first.
var keys = []string{"id2label", "label2id", "class_to_idx", "idx_to_class", "class_names", "class_labels", "names", "labels", "classes"}

// IsKey reports whether a key of the metadata is one that holds labels.
func IsKey(key string) bool { return slices.Contains(keys, strings.ToLower(key)) }

// InMetadata returns the labels that a model's metadata lists, if they fit the output, or nil.
func InMetadata(metadata map[string]string, output tensor.Spec) []string {
	lowered := map[string]string{}
	for key, value := range metadata {
		lowered[strings.ToLower(key)] = value
	}
	for _, key := range keys {
		if found := parse(lowered[key], key == "label2id" || key == "class_to_idx"); fit(found, output) && !arePlaceholders(found) {
			return found
		}
	}
	return nil
}

// literal matches a string or a number, as JSON or Python's repr writes it.
var literal = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|-?\b\d+(?:\.\d+)?\b`)

// parse reads a list of labels, or a map between labels and indices in either direction. A list
// without brackets has a label on each line or between commas. LabelFirst settles a map of numbers.
func parse(text string, labelFirst bool) []string {
	text = strings.TrimSpace(text)
	if !strings.HasPrefix(text, "[") && !strings.HasPrefix(text, "{") {
		separator := ","
		if strings.Contains(text, "\n") {
			separator = "\n"
		}
		list := strings.Split(text, separator)
		for i := range list {
			list[i] = strings.TrimSpace(list[i])
		}
		return list
	}
	if strings.ContainsAny(literal.ReplaceAllString(text[1:], ""), "[{") {
		return nil // nested, so not labels alone
	}
	var list, left, right []string
	for i, token := range literal.FindAllString(text, -1) {
		word := unquote(token)
		if list = append(list, word); i%2 == 0 {
			left = append(left, word)
		} else {
			right = append(right, word)
		}
	}
	if text[0] == '[' {
		return list
	}
	if byIndex := inOrder(left, right); byIndex != nil && !labelFirst {
		return byIndex
	}
	return inOrder(right, left)
}

func unquote(token string) string {
	var word string
	if json.Unmarshal([]byte(token), &word) == nil {
		return word
	}
	if token[0] != '\'' && token[0] != '"' {
		return token
	}
	// Python's escapes are Go's, but its \xe9 is a character and not a byte.
	var runes []rune
	for rest := token[1 : len(token)-1]; rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, token[0])
		if err != nil {
			return token[1 : len(token)-1]
		}
		runes, rest = append(runes, r), tail
	}
	return string(runes)
}

// arePlaceholders recognises the names that Transformers and Ultralytics give to unnamed classes.
func arePlaceholders(labels []string) bool {
	for i, label := range labels {
		if label != "LABEL_"+strconv.Itoa(i) && label != "class"+strconv.Itoa(i) {
			return false
		}
	}
	return true
}

// Extend returns an entry of the metadata with more labels, if it lists one for each of so many
// classes. A list stays a list and a map a map, in JSON.
func Extend(key, text string, classes int, added []string) string {
	key = strings.ToLower(key)
	labelFirst := key == "label2id" || key == "class_to_idx"
	all := parse(text, labelFirst)
	if !IsKey(key) || len(all) != classes {
		return text
	}
	all = append(all, added...)
	var extended any = all
	if strings.HasPrefix(strings.TrimSpace(text), "{") {
		byClass, byLabel := map[int]string{}, map[string]int{}
		for class, label := range all {
			byClass[class], byLabel[label] = label, class
		}
		if extended = byClass; labelFirst {
			extended = byLabel
		}
	}
	encoded, _ := json.Marshal(extended) // strings and integers always have an encoding
	return string(encoded)
}
