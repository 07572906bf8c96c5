package tabular

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/fault"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// describe gives the columns and then each row, as in "a|b / 1|2 / bad 3". A ~ marks an unfinished row.
func describe(source io.Reader, o Options) (string, error) {
	r, err := Open("t", source, o)
	if err != nil {
		return "", err
	}
	rows := []string{strings.Join(r.Columns, "|")}
	for {
		row, err := r.Next()
		text := strings.Join(row.Cells, "|")
		if bad, ok := errors.AsType[*fault.Error](err); ok && bad.Row {
			text = fmt.Sprint("bad ", bad.Line)
		} else if errors.Is(err, io.EOF) {
			return strings.Join(rows, " / "), nil
		} else if err != nil {
			return strings.Join(rows, " / "), err
		}
		if row.Unfinished {
			text += "~"
		}
		rows = append(rows, text)
	}
}

type reading struct {
	text    string
	options Options
	want    string
}

func check(t *testing.T, tests map[string]reading) {
	t.Helper()
	for name, test := range tests {
		got, err := describe(iotest.OneByteReader(strings.NewReader(test.text)), test.options)
		if advice, refused := strings.CutPrefix(test.want, "error: "); refused {
			if !usererr.Is(err) || !strings.Contains(err.Error(), advice) {
				t.Errorf("%s: got %q (%v), want an error with %q", name, got, err, advice)
			}
		} else if err != nil || got != test.want {
			t.Errorf("%s: got %q (%v), want %q", name, got, err, test.want)
		}
	}
}

func encoded(to encoding.Encoding, text string) string {
	out, _ := to.NewEncoder().String(text)
	return out
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestTextIsUTF8UnlessAMarkOrTheOptionsSayOtherwise(t *testing.T) {
	const text, want, refusal = "a,label\n1,ноль\n", "a|label / 1|ноль", "error: table.Options.Encoding"
	cyrillic, unmarked := encoded(charmap.Windows1251, text), encoded(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), text)
	check(t, map[string]reading{
		"UTF-8 mark":          {"\ufeff" + text, Options{}, want},
		"UTF-16 mark":         {encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), text), Options{}, want},
		"mark over option":    {"\ufeff" + text, Options{Encoding: "windows-1251"}, want},
		"code page, named":    {cyrillic, Options{Encoding: "windows-1251"}, want},
		"UTF-16, named":       {unmarked, Options{Encoding: "utf-16le"}, want},
		"code page":           {cyrillic, Options{}, refusal},
		"code page as UTF-8":  {cyrillic, Options{Encoding: "utf-8"}, refusal},
		"code page, marked":   {"\ufeff" + cyrillic, Options{}, refusal},
		"code page in JSON":   {encoded(charmap.Windows1251, `{"a":"ноль"}`+"\n"), Options{}, refusal},
		"wrong code page":     {"a,label\n1,\x81\x20\n", Options{Encoding: "shift_jis"}, refusal},
		"UTF-16 without mark": {unmarked, Options{}, refusal},
		"unknown name":        {text, Options{Encoding: "klingon"}, refusal},
		"noise on a pipe":     {"a,b\n1,2\n3,\xff\n5,6\n", Options{Live: true}, "a|b / 1|2 / bad 3 / 5|6"},
	})
}

func TestQuotes(t *testing.T) {
	check(t, map[string]reading{
		"doubled":             {"a,b\n1,\"x, \"\"y\"\"\"\n2,\"two\r\n\r\nlines\"\n", Options{}, "a|b / 1|x, \"y\" / 2|two\n\nlines"},
		"backslash is text":   {`a,b` + "\n" + `1,"say \""hi\"", ok"` + "\n" + `2,"C:\"` + "\n", Options{}, `a|b / 1|say \"hi\", ok / 2|C:\`},
		"backslash escape":    {"a,b\n1,x\n2,\"say \\\"z\\\" now\"\n3,y\n", Options{}, "a|b / 1|x / bad 3 / 3|y"},
		"within a plain cell": {"a,b,c\n1,5\" nail, 6\" bolt\n", Options{}, `a|b|c / 1|5" nail|6" bolt`},
		"padded":              {"\"a\" , \"b\" \n 1 , \"x , y\"  \n", Options{}, "a|b / 1|x , y"},
		"padded, two lines":   {"a,b,c\n1, \"x\ny\", \"z\"\n", Options{}, "a|b|c / 1|x\ny|z"},
		"text keeps spaces":   {"a,b\n\"5\"\" nail\", x \n", Options{Want: data.Want{Verbatim: []string{"b"}}}, `a|b / 5" nail| x `},
		"padded after tabs":   {"a\tb\tc\n1\t\t \"x\" \n", Options{}, "a|b|c / 1||x"},
		"aligned":             {"\"a\"  \"b c\"\n 1\t \"x y\" \n", Options{Separator: "space"}, "a|b c / 1|x y"},
		"stray in a file":     {"a,b\n1,2\n3,\"4\n5,6\n7,\"x\"\n", Options{}, "a|b / 1|2 / bad 3 / 5|6 / 7|x"},
		"strays on a pipe":    {"a,b\n1,2\n3,\"4\n5,6\n7,8\"\n", Options{Live: true}, "a|b / 1|2 / bad 3 / 5|6 / 7|8\""},
	})
}

func TestOnlyWhatIsNoRowIsLeftOut(t *testing.T) {
	every := Options{Want: data.Want{EveryRow: true, Gaps: true}}
	check(t, map[string]reading{
		"empty rows":             {"a,b\n1,2\n,\n\n3,4\n,\n", Options{}, "a|b / 1|2 / 3|4"},
		"empty rows, kept":       {",\na,b\n,\n1,2\n\n\"\",\"\"\n3,4\n,\n\n", every, "a|b / | / 1|2 / | / 3|4 / |"},
		"padding at the end":     {"a,b\n1,2\n,\n,\n3,4\n" + strings.Repeat(",\n", 5000), Options{Want: data.Want{EveryRow: true}}, "a|b / 1|2 / | / | / 3|4"},
		"tabs alone":             {"a\tb\n1\t2\n\t\n3\t4\n", every, "a|b / 1|2 / | / 3|4"},
		"one column":             {"a\n1\n\n\"\"\n2\n\n\n", every, "a / 1 /  /  / 2"},
		"every row empty":        {"a,b\n,\n,\n", every, "a|b / | / |"},
		"empty first, no header": {",\n1,2\n", every, "1|2 / | / 1|2"},
		"comment":                {"a,b,c\n1,2,3\n# checked, twice\n# done,,\n", Options{}, "a|b|c / 1|2|3"},
		"hash in a name":         {"a,b,c\nx,2,3\n#7,,4\n", Options{}, "a|b|c / x|2|3 / #7||4"},
		"row like the header":    {"0,1,2\n0,1,2\n", Options{Header: new(true)}, "0|1|2 / 0|1|2"},
		"totals":                 {"a,b\nx,1\nGrand Total:,1\n,\n", Options{}, "a|b / x|1"},
		"totals among numbers":   {"a,b\n2,1\nTotal,1\n", every, "a|b / 2|1"},
		"a brand called Total":   {"a,b\nShell,1\nTotal,1\n", every, "a|b / Shell|1 / Total|1"},
	})
}

func TestTheKnownHeaderOutranksGuessesAndSkipRows(t *testing.T) {
	known := func(skip int, live bool, names ...string) Options {
		return Options{Want: data.Want{Header: names, EveryRow: true}, SkipRows: skip, Live: live}
	}
	check(t, map[string]reading{
		"numbers":              {"420,400\n1,2\n", known(0, false, "400", "420", "label"), "420|400 / 1|2"},
		"numbers on a pipe":    {"400,420\n1,2\n", known(0, true, "400", "420", "label"), "400|420 / 1|2"},
		"a further year":       {"2022,2023,2024\n1,2,3\n", known(0, false, "2022", "2023", "label"), "2022|2023|2024 / 1|2|3"},
		"numbers by chance":    {"1,0,1\n0,1,2\n", known(0, false, "0", "1", "2", "label"), "1|2|3 / 1|0|1 / 0|1|2"},
		"one column of text":   {"town\nNew York\nSan Jose\n", known(0, false, "town", "label"), "town / New York / San Jose"},
		"no title":             {"b,a\n1,2\n3,4\n", known(2, false, "a", "b", "label"), "b|a / 1|2 / 3|4"},
		"no title on a pipe":   {"b,a\n1,2\n3,4\n", known(2, true, "a", "b", "label"), "b|a / 1|2 / 3|4"},
		"shorter title":        {"March\nb;a\n1;2\n", known(3, false, "a", "b"), "b|a / 1|2"},
		"the same title":       {"a,b\n9,9\na,b\n1,2\n", known(2, false, "a", "b"), "a|b / 1|2"},
		"no title, no header":  {"1,2\n3,4\n5,6\n", known(2, false, "a", "b"), "1|2 / 1|2 / 3|4 / 5|6"},
		"JSON has no title":    {"{\"a\":1}\n{\"a\":2}\n", known(1, false, "a", "label"), "a / 1 / 2"},
		"never had a header":   {"Sales\n1,2\n", known(1, false), "1|2 / 1|2"},
		"a row may be a title": {"1,2\n3,4\n", known(1, false), "error: table.Options.SkipRows"},
		"all skipped":          {"1,2\n", known(5, false), "error: table.Options.SkipRows"},
		"in training":          {"9,9\n3,4\n", Options{SkipRows: 1}, "1|2 / 3|4"},
	})
}

func TestAnUnfinishedLastLineIsMarked(t *testing.T) {
	check(t, map[string]reading{
		"cut in a number":    {"a,b\n1,2\n3,4", Options{}, "a|b / 1|2 / 3|4~"},
		"cut between cells":  {"a,b\n1,2\n3", Options{}, "a|b / 1|2 / bad 3~"},
		"cut in quotes":      {"a,b\n1,2\n3,\"x", Options{}, "a|b / 1|2 / bad 3~"},
		"cut in a character": {"a,b\n1,x\n3,\xd0", Options{}, "a|b / 1|x / bad 3~"},
		"cut in an object":   {"{\"a\":1}\n{\"a\":2", Options{}, "a / 1 / bad 2~"},
		"closed quote":       {"a,b\n1,\"x\"", Options{}, "a|b / 1|x"},
		"closed object":      {`{"a":1}`, Options{}, "a / 1"},
		"compressed":         {gzipped("a,b\n1,2"), Options{}, "a|b / 1|2"},
	})
}

func TestJSONLines(t *testing.T) {
	check(t, map[string]reading{
		"values":        {`{"a":NaN,"b":{"c":"\u00e9","d":[1e3,null]},"e":true,"f":12345678901234567890}`, Options{}, "a|b.c|b.d[0]|b.d[1]|e|f / NaN|é|1e3||true|12345678901234567890"},
		"uneven lists":  {`{"a":[[1,2],[3,4]]}` + "\n" + `{"a":[[1],[2,3]]}` + "\n" + `{"a":[[1,2,3]]}`, Options{}, "a[0]|a[1]|a[2]|a[3] / 1|2|3|4 / [[1],[2,3]]||| / [[1,2,3]]|||"},
		"a key twice":   {`{"a":1,"a":2}`, Options{}, "a / bad 1"},
		"damaged":       {"{\"a\":1\n", Options{}, "error: the JSON is damaged: unexpected end of object"},
		"infinite":      {`{"a":-Infinity}`, Options{}, "error: Infinity"},
		"last comma":    {`{"a":1,}`, Options{}, "error: comma"},
		"deep":          {`{"a":` + strings.Repeat("[", 1000), Options{}, "error: too big depth"},
		"too many":      {"[" + strings.Repeat("1,", MaxColumns) + "1]", Options{}, "error: limit of 524288"},
		"a whole array": {"[\n {\"a\": 1}\n]", Options{}, "error: not JSON Lines"},
	})
}

func TestLateKeysAndLongerArraysWidenTheTable(t *testing.T) {
	text := strings.Repeat(`{"x":[[1,2]],"y":0}`+"\n", 300) + `{"x":[[1,2],[3,4]],"y":1}` + "\nnoise\n" + `{"x":[],"late":5,"y":2}`
	r, err := Open("t", strings.NewReader(text), Options{Want: data.Want{Widen: true}})
	for err == nil {
		_, err = r.Next()
	}
	if !errors.Is(err, data.ErrWider) || r.Nested["x"] != 2 {
		t.Fatalf("the reading ended with %v, and x holds lists of %d", err, r.Nested["x"])
	}
	got, err := describe(strings.NewReader(text), Options{Want: data.Want{Widen: true}, Layout: r.Wider})
	if err != nil || !strings.HasPrefix(got, "x[0]|x[1]|x[2]|x[3]|late|y / 1|2||||0 /") || !strings.HasSuffix(got, "/ 1|2|3|4||1 / bad 302 / ||||5|2") {
		t.Errorf("got %q (%v)", got, err)
	}
}

func TestNoRowIsWaitedForBeforeItIsNeeded(t *testing.T) {
	errWaited := errors.New("read past what has arrived")
	for want, test := range map[string]reading{
		"a|b / 1|2":         {text: "Sensor log\n\na;b\r\n1;2\r"},
		"a|b / 1|2 / bad 3": {text: "a,b\n1,2\n3,\"4\n"},
		"a|b / Total|2":     {text: "a,b\nTotal,2\n"},
		"400|410":           {text: "400,410\n", options: Options{Want: data.Want{Header: []string{"400", "410"}}, SkipRows: 3}},
		"a / 1 / ":          {text: "a\n1\n\n", options: Options{Want: data.Want{Header: []string{"a"}, EveryRow: true}}},
		"a / 1":             {text: `{"a":1}` + "\n"},
	} {
		test.options.Live = true
		got, err := describe(io.MultiReader(strings.NewReader(test.text), iotest.ErrReader(errWaited)), test.options)
		if got != want || !errors.Is(err, errWaited) {
			t.Errorf("%q gave %q before it waited (%v), want %q", test.text, got, err, want)
		}
	}
}

func TestAnyTextGivesEvenRowsOrAFaultOfTheData(t *testing.T) {
	pieces := []string{"\n", "\n", "\r", ",", ",", ";", "\t", " ", `"`, "a", "b", "1", "2.5", "#", "Total", "sep=", "\xff", "\x00", "```", `{"a":[1,[2]]}`, "[1]", "{}"}
	random := rand.New(rand.NewPCG(3, 4))
	either := func() bool { return random.IntN(2) == 0 }
	for range 1500 {
		text := ""
		for range random.IntN(25) {
			text += pieces[random.IntN(len(pieces))]
		}
		o := Options{SkipRows: random.IntN(3), Live: either()}
		o.Want = data.Want{Header: []string{"a", "1"}[:random.IntN(3)], EveryRow: either(), Gaps: either()}
		r, err := Open("t", strings.NewReader(text), o)
		for r != nil && (err == nil || fault.IsRow(err)) {
			var row Row
			if row, err = r.Next(); err == nil && len(row.Cells) != len(r.Columns) {
				t.Fatalf("%q under %+v gave the row %q for the columns %q", text, o, row.Cells, r.Columns)
			}
		}
		if !usererr.Is(err) && (r == nil || !errors.Is(err, io.EOF)) {
			t.Fatalf("%q under %+v ended with %v", text, o, err)
		}
	}
}

func BenchmarkRead(b *testing.B) {
	digits, err := os.ReadFile("../../../models/digits.csv")
	if err != nil {
		b.Fatal(err)
	}
	for name, text := range map[string]string{
		"numbers": string(digits),
		"quoted":  "a,b,c,d,e\n" + strings.Repeat(`39,"State-gov",77516,"Never married, so far","United States"`+"\n", 5000),
		"objects": strings.Repeat(`{"age": 39, "work": "State-gov", "weight": 77516.5, "hours": 40, "label": "no"}`+"\n", 5000),
		"arrays":  strings.Repeat(`{"ids": [`+strings.Repeat("1017, ", 63)+`102], "label": 1}`+"\n", 2000),
	} {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				r, err := Open("t", strings.NewReader(text), Options{})
				for err == nil {
					_, err = r.Next()
				}
				if !errors.Is(err, io.EOF) {
					b.Fatal(err)
				}
			}
		})
	}
}
