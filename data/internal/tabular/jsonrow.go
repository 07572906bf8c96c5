package tabular

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/valyala/fastjson"
)

// jsonRow flattens one line of JSON. Unlike encoding/json, fastjson keeps the keys' order and the
// numbers' text, and takes the NaN that Python writes.
type jsonRow struct {
	members []member
	options Options

	parser fastjson.Parser
	path   []byte
	// values holds the text of every value end to end, and ends says where each stops.
	values string
	ends   []int
	buffer []byte
}

// member is a key, and which of the row's values are its own.
type member struct {
	key          string
	value        *fastjson.Value
	first, count int
	array        bool
	// inner is the length of the innermost lists within an array, 0 if there are none, or ragged.
	inner int
	// verbatim marks a column of text, which keeps its spaces and takes an array as one cell.
	verbatim bool
}

const (
	ragged      = -1
	maxKeyBytes = 4096
)

// enclosing matches what fastjson puts before its message for each value that holds the fault.
var enclosing = regexp.MustCompile(`^(cannot parse [\w ]+: )+`)

func damaged(err error) error {
	cause := enclosing.ReplaceAllString(err.Error(), "")
	if strings.Contains(cause, `tail: "inity`) { // fastjson has read the Inf before it
		cause = "Infinity is no number in JSON; write null"
	} else if strings.Contains(cause, "cannot find opening") {
		cause = "a key in double quotes must follow each comma; " + cause[strings.Index(cause, "; ")+2:]
	}
	return fmt.Errorf("the JSON is damaged: %s", cause)
}

func (r *jsonRow) parse(text string) error {
	r.members, r.ends, r.buffer, r.path = r.members[:0], append(r.ends[:0], 0), r.buffer[:0], r.path[:0]
	text = strings.TrimSuffix(trim(text), ",")
	if !strings.HasPrefix(text, "{") && !strings.HasPrefix(text, "[") {
		return errors.New("the line is not a JSON object")
	}
	if len(text) > MaxColumns && strings.Count(text, ",") >= MaxColumns {
		return fmt.Errorf("the row holds more than the limit of %d values", MaxColumns)
	}
	value, err := r.parser.Parse(text)
	if err != nil {
		return damaged(err)
	}
	err = r.add(value)
	r.values = string(r.buffer)
	return err
}

// add records a value under the key in r.path.
func (r *jsonRow) add(value *fastjson.Value) (err error) {
	if len(r.path) > maxKeyBytes {
		return fmt.Errorf("a key is longer than the limit of %d bytes", maxKeyBytes)
	}
	if object := value.GetObject(); object != nil {
		if len(r.path) > 0 {
			r.path = append(r.path, '.')
		}
		parent := len(r.path)
		object.Visit(func(key []byte, value *fastjson.Value) {
			if r.path = append(r.path[:parent], key...); err == nil {
				err = r.add(value)
			}
		})
		return err
	}
	m := member{key: r.key(), value: value, first: len(r.ends) - 1, array: value.Type() == fastjson.TypeArray}
	if m.verbatim = r.options.isVerbatim(m.key); m.verbatim && m.array {
		m.array, m.count = false, 1
		if len(value.GetArray()) > 0 {
			r.buffer = value.MarshalTo(r.buffer)
		}
		r.ends = append(r.ends, len(r.buffer))
	} else {
		r.flatten(value, &m)
	}
	r.members = append(r.members, m)
	return nil
}

// key returns r.path. The row before usually has the same key in this place, which saves a copy.
func (r *jsonRow) key() string {
	if earlier := r.members[len(r.members):cap(r.members)]; len(earlier) > 0 && earlier[0].key == string(r.path) {
		return earlier[0].key
	}
	return trim(string(r.path))
}

func (r *jsonRow) flatten(value *fastjson.Value, m *member) {
	switch value.Type() {
	case fastjson.TypeArray:
		items := value.GetArray()
		if value != m.value && (len(items) == 0 || items[0].Type() != fastjson.TypeArray) {
			if m.count == 0 {
				m.inner = len(items)
			} else if m.inner != len(items) {
				m.inner = ragged
			}
		}
		for _, item := range items {
			r.flatten(item, m)
		}
		return
	case fastjson.TypeNull:
	case fastjson.TypeString:
		r.buffer = append(r.buffer, value.GetStringBytes()...)
	default: // an object within an array has no columns of its own, and counts as one piece of text
		r.buffer = value.MarshalTo(r.buffer)
	}
	m.count++
	r.ends = append(r.ends, len(r.buffer))
}

// fill writes a member's values into its cells. Lists of uneven lengths would put values into the
// wrong columns, so they stay one piece of text, which is a fault only if the column is used.
func (r *jsonRow) fill(cells []string, m member, inner int) {
	if len(cells) > 0 && (m.inner == ragged || m.inner > 0 && inner > 0 && m.inner != inner) {
		cells[0] = m.value.String()
		return
	}
	for i := range cells {
		if cells[i] = r.values[r.ends[m.first+i]:r.ends[m.first+i+1]]; !m.verbatim {
			cells[i] = trim(cells[i])
		}
	}
}
