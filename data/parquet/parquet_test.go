package parquet_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/data/files"
	"github.com/onnxtrain/onnxtrain/data/parquet"
	"github.com/onnxtrain/onnxtrain/data/table"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

// cells returns a table's header and rows.
func cells(t *testing.T, source data.Source) (rows [][]string, err error) {
	t.Helper()
	var content data.Content
	defer func() {
		for _, closer := range content.Closers {
			err = errors.Join(err, closer.Close())
		}
	}()
	if err := source.Open(t.Context(), data.Want{}, &content); err != nil {
		return nil, err
	}
	next, err := content.Table.Start()
	for rows = append(rows, content.Table.Columns); err == nil; {
		var line data.Line
		if line, err = next(); errors.Is(err, io.EOF) {
			return rows, nil
		}
		rows = append(rows, slices.Clone(line.Cells))
	}
	return nil, err
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	file, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestParquetReadsLikeItsCSV(t *testing.T) {
	want, err := cells(t, table.File("testdata/table.csv", table.Options{}))
	if err != nil || len(want) != 4 {
		t.Fatal(want, err)
	}
	for _, source := range []data.Source{
		parquet.File("testdata/snappy.parquet"),
		files.Source("testdata/zstd.parquet", table.Options{}),
		files.Pipe("a pipe", bytes.NewReader(read(t, "spark.parquet")), table.Options{}),
	} {
		if got, err := cells(t, source); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s gives (%v)\n%q, want\n%q", source.Name(), err, got, want)
		}
	}
}

func TestADamagedFileIsTheUsersFault(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, name := range []string{"snappy.parquet", "zstd.parquet"} {
		whole := read(t, name)
		for try := range 150 {
			file, cut := slices.Clone(whole), try%10 == 0
			if file[random.IntN(len(file))] ^= 1 << random.IntN(8); cut {
				file = file[:random.IntN(len(file))]
			}
			_, err := cells(t, parquet.Section(name, io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))))
			if err != nil && !usererr.Is(err) || cut && (err == nil || !strings.Contains(err.Error(), "cut short")) {
				t.Errorf("%s, try %d: %v", name, try, err)
			}
		}
	}
}

func TestWhatIsNoParquetFile(t *testing.T) {
	if rows, err := cells(t, files.Pipe("csv", strings.NewReader("PAR1,PAR2\n1,2\n"), table.Options{})); err != nil || len(rows) != 2 {
		t.Errorf("a CSV file whose first column is PAR1 gives %q, %v", rows, err)
	}
	if _, err := cells(t, table.File("testdata/zstd.parquet", table.Options{})); err == nil || !strings.Contains(err.Error(), "Parquet") {
		t.Errorf("as text, Parquet gives %v", err)
	}
	for name, start := range map[string]string{"a.xlsx": "PK\x03\x04", "a.ods": "PK\x03\x04", "a.xls": "\xd0\xcf\x11\xe0"} {
		_, err := cells(t, files.Pipe(name, strings.NewReader(start+strings.Repeat("\x00", 64)), table.Options{}))
		if err == nil || !strings.Contains(err.Error(), "as CSV") {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
