package data_test

import (
	"bytes"
	"compress/gzip"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/graph"
)

const clean = "size,weight,label\n1.5,1200,café\n-2.25,30,tea\n0.125,4,café\n7,1234.5,tea\n"

func encoded(to transform.Transformer, text string) string {
	out, _, _ := transform.String(to, text)
	return out
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return out.String()
}

func swap(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }

const cleanJSON = `{"size": 1.5, "weight": 1200, "label": "caf\u00e9"}
{"label": "tea", "size": -2.25, "weight": "30"}

{"size": 1.25e-1, "weight": 4, "label": "café", "more": {"a": [1]}}
{"size": 7, "weight": 1234.5, "label": "tea"}`

// savedForms all hold the table in clean.
var savedForms = map[string]string{
	"clean":               clean,
	"tabs":                swap(",", "\t"),
	"semicolons":          swap(",", ";"),
	"bars":                swap(",", " | "),
	"aligned":             swap(",", "   ", "\n", " \n "),
	"decimal commas":      swap(",", ";", ".", ","),
	"quoted commas":       swap("1.5,", `"1,5",`, "-2.25", `"-2,25"`, "0.125", `"0,125"`, "1234.5", `"1234,5"`),
	"English thousands":   swap("1200", `"1,200"`, "1234.5", `"1,234.5"`),
	"German thousands":    swap("1200", "1.200", "1234.5", "1.234,5", ",", ";", ".", ","),
	"French thousands":    swap("1200", "1\u202f200", "1234.5", "1\u00a0234,5", ",", ";", ".", ","),
	"formatted":           swap("1200", `"$1,200.00"`, "-2.25", "(2.25)", "0.125", "12.5%", "30", "3E+01", "\n7", "\n+7."),
	"typographic minus":   swap("-", "\u2212"),
	"byte-order mark":     "\ufeff" + clean,
	"UTF-16":              encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder(), swap(",", "\t", "\n", "\r\n")),
	"CR":                  swap("\n", "\r"),
	"CR CR LF":            swap("\n", "\r\r\n"),
	"no final newline":    strings.TrimSpace(clean),
	"padded quotes":       `"` + strings.TrimSuffix(swap(",", `" , "`, "\n", "\"\n\""), `"`),
	"capitals":            swap("label", " LABEL "),
	"empty rows":          "\n,,\n" + swap("\n", "\n\n,,\n"),
	"title":               "Drinks, by size\nExported 2024-01-05\n\n" + clean,
	"padded title":        "Drinks,,\nRows:,4,\n,,\n" + clean,
	"comments":            "# made by hand, for a test\n# " + swap("0.125", "# checked\n0.125"),
	"no header":           swap("size,weight,label\n", ""),
	"title and no header": swap("size,weight,label\n", "Drinks\n"),
	"Excel's sep line":    "sep=;\n" + swap(",", ";"),
	"trailing separators": swap("\n", ",,\n"),
	"offset":              "," + swap("\n", "\n,"),
	"pandas index":        swap("size", ",size", "1.5,", "0,1.5,", "-2", "1,-2", "0.125", "2,0.125", "\n7", "\n3,7"),
	"pandas saved twice":  swap("size", ",Unnamed: 0,size", "1.5,", "0,0,1.5,", "-2", "1,1,-2", "0.125", "2,2,0.125", "\n7", "\n3,3,7"),
	"pandas numbers":      swap("size,weight", "0,1"),
	"R's write.table":     swap("1.5,", `"1" 1.5 `, "-2", `"2" -2`, "0.125", `"3" 0.125`, "\n7", "\n\"4\" 7", ",", " "),
	"joined files":        swap("0.125", "\ufeffsize,weight,label\n0.125"),
	"totals":              clean + "Total,2468.5,\n,,\n",
	"Markdown fence":      "```csv\n" + clean + "```\n",
	"fullwidth and NULs":  swap("30,tea", "３０\x00,ｔｅａ", "-2.25", "2.25-"),
	"gzip":                gzipped(clean),
	"JSON Lines":          strings.Replace(cleanJSON, `, "more": {"a": [1]}`, "", 1),
	"JSON arrays":         gzipped(`{"x":[1.5,1200],"label":"café"}` + "\r\n" + `{"x":[[-2.25],[30]],"label":"tea"}` + "\n" + `{"x":[0.125,4],"label":"café"}` + "\n" + `{"x":[7,1234.5],"label":"tea"}`),
}

func TestSavedFormsReadLikeTheCleanTable(t *testing.T) {
	for name, text := range savedForms {
		t.Run(name, func(t *testing.T) {
			set := mustRead(t, text, dense(graph.TargetClasses, 2, 2), target("label"))
			wantValues(t, set, "x", 1.5, 1200, -2.25, 30, 0.125, 4, 7, 1234.5)
			wantValues(t, set, data.Target, 0, 1, 0, 1)
			if labels := set.Schema().Labels; !slices.Equal(labels, []string{"café", "tea"}) {
				t.Errorf("labels = %q", labels)
			}
		})
	}
}

func TestQuotedCells(t *testing.T) {
	text := "a,label\n1,\"x, \"\"y\"\"\"\n2,\"two\nlines\"\n3,\"say \"\"z\"\"\"\n4,5\" nail\n"
	set := mustRead(t, text, dense(graph.TargetClasses, 1, 4), target("label"))
	if want := []string{`5" nail`, `say "z"`, "two\nlines", `x, "y"`}; !slices.Equal(set.Schema().Labels, want) {
		t.Errorf("labels = %q, want %q", set.Schema().Labels, want)
	}
}

func TestFaultsNameTheirPlaceAndRemedy(t *testing.T) {
	tests := map[string]struct {
		text string
		want []string
	}{
		"word":            {swap("30", "3O"), []string{"data.csv, line 3, column 2 (\"weight\")", `"3O" is not a number`}},
		"missing":         {swap("30", ""), []string{"line 3, column 2", "data.Options.Missing"}},
		"R's NA":          {swap("30", "NA"), []string{"line 3, column 2", "data.Options.Missing"}},
		"missing label":   {swap("30,tea", "30,"), []string{"line 3, column 3", "data.Options.Missing"}},
		"short row":       {swap("30,tea", "30"), []string{"line 3, column 3", "ends after 2"}},
		"long row":        {swap("-2.25", "-2,25"), []string{"line 3, column 4", "quotes"}},
		"short first row": {swap("size,weight,label\n1.5,1200,café", "1.5,1200"), []string{"line 1", "ends after 2"}},
		"short header":    {swap("size,", ""), []string{"line 2", "3 cells"}},
		"units row":       {swap("label\n", "label\ncm,g,\n"), []string{"line 2", "units"}},
		"empty column":    {"a,b,c,label\n1,2,,0\n", []string{"line 2, column 3", "data.Options.Drop"}},
		"stray quote":     {swap("30", `"30`), []string{"line 3, column 2", "quote"}},
		"infinite":        {swap("30", "inf"), []string{"line 3, column 2", "finite"}},
		"overflow":        {swap("30", "1e39"), []string{"line 3, column 2", "float32"}},
		"ambiguous":       {"a;b;label\n1,234;2;x\n5;6;y\n", []string{"line 2, column 1", "1234 or 1.234", "table.Options.Decimal"}},
		"counting row":    {"0,1,2\n5,6,1\n7,8,0\n", []string{"line 1", "table.Options.Header"}},
		"extra label":     {clean + "1,2,tae\n", []string{"3 different labels", `"tae"`, "line 6"}},
		"out of range":    {"a,b,label\n1,2,0\n1,2,1\n1,2,2\n", []string{"line 4", "out of range", "0 to 1"}},
		"no target":       {swap("label", "kind"), []string{"data.Options.Target", `"kind"`}},
		"two targets":     {swap("size", "label"), []string{"two columns"}},
		"too wide":        {"a,b,c,label\n1,2,3,0\n", []string{"3 input columns", "takes 2 values", "data.Options.Drop"}},
		"dates":           {"day,b,label\n2024-01-05,2,0\n2024-01-06,2,1\n", []string{"dates", "data.Options.Drop"}},
		"units":           {"a,b,label\n1 kg,2,0\n2 kg,2,1\n30 kg,2,1\n", []string{`unit "kg"`}},
		"unknown place":   {"0,5,1\n1,6,0\n", []string{"no header", "data.Options.Target"}},
		"header only":     {"a,b,label\n", []string{"no rows"}},
		"empty":           {"", []string{"no rows"}},
		"workbook":        {"PK\x03\x04rest", []string{"save the sheet as CSV"}},
		"cut gzip":        {gzipped(clean)[:40], []string{"cut short"}},
		"damaged JSON":    {strings.Replace(cleanJSON, `"30"}`, `"30"`, 1), []string{"line 2", "damaged"}},
		"JSON document":   {"[\n {\"a\": 1}\n]", []string{"JSON Lines"}},
		"deep JSON":       {`{"a":` + strings.Repeat("[", 100), []string{"damaged"}},
		"many columns":    {strings.Repeat("1,", 1<<19) + "1", []string{"limit of 524288 columns"}},
		"long line":       {clean + strings.Repeat("1", 16<<20+1), []string{"line 6", "16 MiB"}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			_, err := open(t, writeFile(t, "data.csv", test.text), dense(graph.TargetClasses, 2, 2), target("label"), nil)
			wantFault(t, err, test.want...)
		})
	}
}

func TestOptionsSettleWhatIsAmbiguous(t *testing.T) {
	read := func(text string, how table.Options, targets ...string) *data.Set {
		return mustLoad(t, table.File(writeFile(t, "data.csv", text), how), dense(graph.TargetClasses, 2, 2), nil, target(targets...))
	}
	wantValues(t, read("a;b;target\n1,234;2;0\n", table.Options{Decimal: ","}), "x", 1.234, 2)
	wantValues(t, read("a;b;target\n1,234;2;0\n", table.Options{Decimal: "."}), "x", 1234, 2)
	wantValues(t, read("0,1,2\n5,6,1\n", table.Options{Header: new(true)}, "last"), "x", 5, 6)
	wantValues(t, read("0,1,2\n1,6,7\n", table.Options{Header: new(false)}, "1"), "x", 1, 2, 6, 7)
	wantValues(t, read("9,9,9\n5:6:1\n", table.Options{SkipRows: 1, Separator: ":"}), "x", 5, 6)
	if got := read("a,b,target\n1,2,\x94L\n", table.Options{Encoding: "shift_jis"}).Schema().Label(0); got != "猫" {
		t.Errorf("the label is %q", got)
	}
}

// A late cell decides how the early ones are read.
func TestDecimalMarkComesFromTheWholeFile(t *testing.T) {
	set := mustRead(t, "a;target\n"+strings.Repeat("1.250;0\n", 500)+"2,5;1\n", dense(graph.TargetClasses, 1, 2), data.Options{})
	if values := drain(t, set, data.Order{BatchSize: 64}, "x"); values[0] != 1250 || values[500] != 2.5 {
		t.Errorf("read %v and %v, want 1250 and 2.5", values[0], values[500])
	}
}
