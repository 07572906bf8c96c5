package data

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pick"
	"github.com/onnxtrain/onnxtrain/data/internal/store"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// absent is the index of a column or an input that is not there.
const absent = -1

// binding says where a table keeps the columns that a schema names.
type binding map[string]int

func (b binding) lacks(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { _, ok := b[name]; return ok })
}

// bind matches columns by name where both sides have a header, and otherwise by position.
func (l *loader) bind(schema *Schema) (binding, error) {
	t, b, inputs := l.content.Table, binding{}, schema.columnNames()
	if t.Named && !schema.Unnamed {
		here, taken := pick.New(t.Columns), map[int]bool{}
		for _, find := range []func(string) int{here.Exact, here.Find} {
			for _, name := range b.lacks(slices.Concat(inputs, schema.Targets, schema.Header)) {
				if column := find(name); column != absent && !taken[column] {
					b[name], taken[column] = column, true
				}
			}
		}
		for _, name := range b.lacks(inputs) {
			if key, index, ok := splitElement(name); ok && index > 0 && hasElement(here, key, 0) {
				b[name] = absent // the lists are all shorter here
			}
		}
		return b, nil
	}
	columns := pick.Range(0, len(t.Columns))
	if t.Named && t.nameless(0) && len(columns) != len(schema.Header) {
		columns = columns[1:]
	}
	unused := pick.Without(schema.Header, slices.Concat(inputs, schema.Targets))
	for _, left := range [][]string{nil, schema.Targets, unused, slices.Concat(unused, schema.Targets)} {
		if names := pick.Without(schema.Header, left); len(names) == len(columns) {
			for i, name := range names {
				b[name] = columns[i]
			}
			return b, nil
		}
	}
	return nil, l.faultf("there are %d columns, and the training data had %d, of which %d were inputs; without a header in both they are matched by position",
		len(columns), len(schema.Header), len(inputs))
}

// newEncoder binds the schema to the open table. Rows are encoded with their targets if labelled,
// but a stream's table may lack those.
func (l *loader) newEncoder(labelled bool) (*encoder, error) {
	t := l.content.Table
	schema, err := l.followLengths(labelled)
	if err != nil {
		return nil, err
	}
	b, err := l.bind(schema)
	if err != nil {
		return nil, err
	}
	if err := l.bindText(b, schema, labelled); err != nil {
		return nil, err
	}
	id, err := l.bindID(b, schema.columnNames())
	if err != nil {
		return nil, err
	}
	if lacking := b.lacks(schema.columnNames()); len(lacking) > 0 {
		return nil, l.faultf("the training data had the columns %s, which are not among %s", fault.List(lacking), fault.List(t.Columns))
	}
	e := &encoder{contract: l.contract, name: l.name, table: t, mirrored: absent, clock: absent, id: id, text: textRows{learning: labelled}}
	e.takesAnyRow = l.streamed || !labelled
	if err := e.bindSeries(b); err != nil {
		return nil, l.faultf("%w", err)
	}
	for _, spec := range l.task.Inputs {
		if err := e.addInput(spec, schema, b); err != nil {
			return nil, l.faultf("%w", err)
		}
	}
	if labelled {
		if err := l.bindWeight(e, b); err != nil {
			return nil, err
		}
	}
	if l.streamed && l.labelled() && len(b.lacks(schema.Targets)) == len(schema.Targets) {
		l.notef("there is no column %s, so the rows are only predicted", fault.List(schema.Targets))
	} else if labelled && l.task.Kind != graph.TargetNone {
		if err := e.addTarget(b); err != nil {
			return nil, l.faultf("%w", err)
		}
	}
	if l.streamed && l.options.Time != "" && e.hasInputs(len(t.Columns)) {
		columns, err := l.pick("Time", []string{l.options.Time})
		if err != nil {
			return nil, err
		}
		e.clock = columns[0]
	}
	if err := (&store.Rows{Fields: e.fields}).Check(1); err != nil {
		return nil, l.faultf("%w", err)
	}
	for _, field := range e.fields {
		e.rows = append(e.rows, make([]byte, field.Stride()))
	}
	return e, nil
}

func (e *encoder) addInput(spec tensor.Spec, schema *Schema, b binding) error {
	var columns []Column
	if i := slices.IndexFunc(schema.Inputs, func(in Input) bool { return in.Name == spec.Name }); i >= 0 {
		columns = schema.Inputs[i].Columns
	}
	shape, ok := fitShape(spec, widthOf(columns))
	key, isList := wholeList(columns, schema.Header)
	if inner := e.table.Nested[key]; isList && inner > 1 && len(columns)%inner == 0 && len(spec.Shape) <= 3 && !schema.firstRelease() {
		nested := []int{len(columns) / inner, inner}
		if shape, ok = reshapeRow(spec, nested); !ok {
			return fmt.Errorf("%s holds lists of the shape %v, which do not fit the model's input %v", fault.Quote(key), nested, spec)
		}
	}
	switch {
	case e.task.batchAxis(spec) > 0:
		return fmt.Errorf("the model's input %v does not have its batch first, so its data must be arrays", spec)
	case !ok || spec.DType == tensor.String && slices.ContainsFunc(columns, Column.categorical):
		return fmt.Errorf("the training data gave %d values a row, which do not fit the model's input %v", widthOf(columns), spec)
	}
	field, slots, offset := &store.Field{Name: spec.Name, DType: spec.DType, Shape: shape}, make([]slot, len(columns)), 0
	for i, c := range columns {
		s := slot{Column: c, column: b[c.Name], offset: offset, model: e.task.preprocessing[spec.Name].Column(offset)}
		if c.categorical() {
			s.categories = e.vocabulary(slices.Concat(c.Categories, c.Zeros))
		} else if spec.DType == tensor.String {
			s.categories = e.vocabulary(s.model.Categories)
		}
		slots[i], offset = s, offset+c.width()
	}
	if e.sequences.text != nil && len(e.fields) == 0 {
		field = packedField(spec.Name)
	} else if slices.ContainsFunc(columns, func(c Column) bool { return c.OneHot }) {
		pack(field, slots)
		field.AsDense = schema.firstRelease()
	} else if isList && takesAnyLength(spec) {
		field.Lengths = []int32{}
	}
	e.fields, e.slots = append(e.fields, field), append(e.slots, slots)
	return nil
}

func (e *encoder) addTarget(b binding) error {
	targets := e.schema.Targets
	if e.mirrored = slices.IndexFunc(e.fields, func(f *store.Field) bool { return f.Name == e.schema.TargetInput }); e.mirrored != absent {
		e.fields = append(e.fields, e.task.mirror(e.fields[e.mirrored]))
		return nil
	}
	if lacking := b.lacks(targets); len(lacking) > 0 {
		return fmt.Errorf("the target %s is not among the columns %s", fault.List(lacking), fault.List(e.table.Columns))
	}
	field, ok := e.targetField(len(targets))
	if e.sequences.tagsWords() {
		field, ok = packedField(Target), len(targets) == 1
	}
	if !ok {
		return fmt.Errorf("the %d target columns (%s) do not fit the model's output %v; check data.Options.Target and graph.Loss.Kind",
			len(targets), fault.List(targets), e.task.Output)
	}
	for _, name := range targets {
		e.targets = append(e.targets, b[name])
	}
	e.fields = append(e.fields, field)
	return nil
}

func takesAnyLength(spec tensor.Spec) bool { return len(spec.Shape) == 2 && Width(spec) == 0 }

// followLengths returns the schema with each list as long as it is in this table, where the model
// takes any length. Elsewhere a longer list is an error, since its end would go unread.
func (l *loader) followLengths(labelled bool) (*Schema, error) {
	schema, here := *l.schema, pick.New(l.content.Table.Columns)
	schema.Inputs, schema.Header = slices.Clone(schema.Inputs), slices.Clip(schema.Header)
	targetStays := !labelled || len(schema.Targets) <= 1 // a target for each position would have to change its length too
	for i, input := range schema.Inputs {
		spec, _ := l.task.input(input.Name)
		key, isList := wholeList(input.Columns, l.schema.Header)
		if !isList || !targetStays || !takesAnyLength(spec) || !hasElement(here, key, 0) {
			continue
		}
		var columns []Column
		for n := 0; hasElement(here, key, n); n++ {
			columns = append(columns, Column{Name: element(key, n), Mean: input.Columns[min(n, len(input.Columns)-1)].Mean})
		}
		schema.Inputs[i].Columns = columns
		if len(columns) < len(input.Columns) && !schema.Unnamed {
			schema.Header = pick.Without(schema.Header, []string{element(key, len(columns))})
		}
	}
	known := pick.New(slices.Concat(l.schema.Header, pick.Without(schema.columnNames(), l.schema.Header)))
	for _, name := range slices.Concat(schema.columnNames(), schema.Targets) {
		if key, index, ok := splitElement(name); ok && known.Exact(element(key, index+1)) == absent && hasElement(here, key, index+1) {
			return nil, l.faultf("the lists under %s are longer than the %d values of the training data", fault.Quote(key), index+1)
		}
	}
	return &schema, nil
}

// wholeList returns the key of the list that columns make up, if they do and hold no categories.
func wholeList(columns []Column, header []string) (key string, ok bool) {
	for i, c := range columns {
		if i == 0 {
			key, _, _ = splitElement(c.Name)
		}
		if c.Name != element(key, i) || c.categorical() {
			return "", false
		}
	}
	return key, len(columns) > 0 && !slices.Contains(header, element(key, len(columns)))
}

func element(key string, index int) string { return key + "[" + strconv.Itoa(index) + "]" }

// hasElement reports whether there is a column key[index]. Find alone would take x2 for x[2].
func hasElement(names pick.Names, key string, index int) bool {
	i := names.Find(element(key, index))
	return i != absent && strings.HasSuffix(names.Of([]int{i})[0], element("", index))
}

func splitElement(name string) (key string, index int, ok bool) {
	at := strings.LastIndexByte(name, '[')
	if at < 0 || !strings.HasSuffix(name, "]") {
		return "", 0, false
	}
	index, err := strconv.Atoi(name[at+1 : len(name)-1])
	return name[:at], index, err == nil
}
