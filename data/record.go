package data

import (
	"cmp"
	"database/sql/driver"
	"encoding"
	"encoding/json"
	"fmt"
	"image"
	"iter"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/internal/cell"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// Record is one row, by the names of its columns. It reads like the same row in JSON Lines: a slice
// takes the columns key[0], key[1] and so on, and the names in a nested map or struct are joined with dots.
//
// A value is a number, string, bool, time.Time, slice, image.Image or *tensor.Tensor. Nil, a nil
// pointer and NaN are missing values. A tensor is one row, without a batch axis.
//
// Wherever a record is taken, a struct or any map with string keys will do. A field is named by its
// `data:"name"` tag, or else by its own name, and `data:"-"` leaves it out. A map's columns are in
// sorted order, with x2 before x10, and a struct's in the order of its fields. An
// iter.Seq2[string, any] gives them in an order of its own.
type Record map[string]any

// member is one of a record's values, or a list of them. It has cells, a tensor or a picture.
type member struct {
	key   string
	shape []int
	cells []string
	// text says that the cells were strings, and slice that the tensor was a slice.
	text, slice bool
	tensor      *tensor.Tensor
	picture     image.Image
}

// flattener lists a record's members. A record that is a slice has one, without a key. The values of
// the verbatim keys are kept as [Want.Verbatim] says.
type flattener struct{ verbatim []string }

func (f flattener) keepsWhole(key string, v reflect.Value) bool {
	return len(f.verbatim) > 0 && (v.Kind() == reflect.String || v.Kind() == reflect.Slice) && v.CanInterface() && v.Len() > 0 &&
		slices.ContainsFunc(f.verbatim, func(name string) bool { return cell.Fold(name) == cell.Fold(key) })
}

func wholeCell(v reflect.Value) (string, error) {
	if v.Kind() == reflect.String {
		return v.String(), nil
	}
	text, err := json.Marshal(v.Interface())
	return string(text), err
}

func (f flattener) appendMembers(members []member, key string, v reflect.Value, depth int) (_ []member, err error) {
	const maxNesting = 32
	if depth > maxNesting {
		return nil, fmt.Errorf("%s is nested deeper than the limit of %d", fault.Quote(key), maxNesting)
	}
	if !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
		return append(members, member{key: key, cells: []string{""}}), nil
	}
	if f.keepsWhole(key, v) {
		text, err := wholeCell(v)
		return append(members, member{key: key, cells: []string{text}, text: true}), err
	}
	if m, ok, err := leaf(key, v); ok || err != nil {
		return append(members, m), err
	}
	prefix := key
	if key != "" {
		prefix += "."
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return f.appendMembers(members, key, v.Elem(), depth+1)
	case reflect.Slice, reflect.Array:
		m, err := list(key, v, depth)
		return append(members, m), err
	case reflect.Func:
		if v.Type() != reflect.TypeFor[iter.Seq2[string, any]]() || v.IsNil() {
			break
		}
		for name, value := range v.Seq2() {
			if members, err = f.appendMembers(members, prefix+name.String(), value, depth+1); err != nil {
				break
			}
		}
		return members, err
	case reflect.Map:
		if v.Type().Key().Kind() != reflect.String {
			break
		}
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return compareNames(a.String(), b.String()) })
		for i := 0; err == nil && i < len(keys); i++ {
			members, err = f.appendMembers(members, prefix+keys[i].String(), v.MapIndex(keys[i]), depth+1)
		}
		return members, err
	case reflect.Struct:
		for i := 0; err == nil && i < v.NumField(); i++ {
			switch field := v.Type().Field(i); {
			case field.Anonymous && field.Tag.Get("data") == "" && field.Type.Kind() == reflect.Struct:
				members, err = f.appendMembers(members, key, v.Field(i), depth+1)
			case field.IsExported() && field.Tag.Get("data") != "-":
				members, err = f.appendMembers(members, prefix+cmp.Or(field.Tag.Get("data"), field.Name), v.Field(i), depth+1)
			}
		}
		return members, err
	}
	return nil, fmt.Errorf("%s is a %v, which cannot be data", fault.Quote(key), v.Type())
}

// leaf reads a value that is not taken apart any further.
func leaf(key string, v reflect.Value) (m member, ok bool, err error) {
	m = member{key: key}
	if !v.CanInterface() || v.Kind() == reflect.Interface {
		return m, false, nil
	}
	switch value := v.Interface().(type) {
	case *tensor.Tensor:
		m.tensor, m.shape = value, value.Shape()
	case []float32:
		m.tensor, m.shape, m.slice = tensor.Vector(value...), []int{len(value)}, true
	case image.Image:
		if m.picture = value; value.Bounds().Empty() {
			err = fmt.Errorf("the picture %s has no pixels", fault.Quote(key))
		}
	case driver.Valuer: // such as sql.NullFloat64
		inner, err := value.Value()
		if inner == nil || err != nil {
			return member{key: key, cells: []string{""}}, true, err
		}
		return leaf(key, reflect.ValueOf(inner))
	case encoding.TextMarshaler: // such as time.Time
		text, err := value.MarshalText()
		return member{key: key, cells: []string{string(text)}, text: true}, true, err
	default:
		text, ok := scalar(v)
		return member{key: key, cells: []string{text}, text: v.Kind() == reflect.String && v.Type() != reflect.TypeFor[json.Number]()}, ok, nil
	}
	return m, true, err
}

func scalar(v reflect.Value) (string, bool) {
	switch {
	case v.Kind() == reflect.String:
		return strings.TrimSpace(v.String()), true
	case v.Kind() == reflect.Bool:
		return strconv.FormatBool(v.Bool()), true
	case v.CanInt():
		return strconv.FormatInt(v.Int(), 10), true
	case v.CanUint():
		return strconv.FormatUint(v.Uint(), 10), true
	case v.CanFloat():
		return formatNumber(v.Float(), v.Kind() == reflect.Float32), true
	}
	return "", false
}

// list reads a slice of values, or of slices that have one shape.
func list(key string, v reflect.Value, depth int) (member, error) {
	m := member{key: key, shape: []int{v.Len()}}
	for i := range v.Len() {
		items, err := flattener{}.appendMembers(nil, cmp.Or(key, "the list"), v.Index(i), depth+1)
		if err != nil {
			return m, err
		}
		if len(items) != 1 || items[0].key != cmp.Or(key, "the list") || items[0].picture != nil || i > 0 && !slices.Equal(items[0].shape, m.shape[1:]) {
			return m, fmt.Errorf("%s must hold plain values, or lists of one length", fault.Quote(key))
		}
		m.shape, m.cells, m.text = append(m.shape[:1], items[0].shape...), append(m.cells, items[0].asCells()...), m.text || items[0].text
	}
	return m, nil
}

func (m member) asCells() []string {
	if m.tensor != nil {
		return cellsOf(m.tensor)
	}
	return m.cells
}

// compareNames sorts names that differ only in a final number by that number.
func compareNames(a, b string) int {
	stemA, stemB := strings.TrimRight(a, "0123456789"), strings.TrimRight(b, "0123456789")
	return cmp.Or(cmp.Compare(stemA, stemB), len(a)-len(b), cmp.Compare(a, b))
}
