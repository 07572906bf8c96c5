package continual

import (
	"compress/gzip"
	"encoding/csv"
	"fmt"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/onnxtrain/onnxtrain/experiments/internal/lab"
	"github.com/onnxtrain/onnxtrain/models"
)

const classes = 10

type example struct {
	x     []float32
	label int
}

// find looks for a file anywhere under the folders that --data lists.
func find(env *lab.Env, name string) (found string, err error) {
	for _, root := range filepath.SplitList(env.Data) {
		err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == name {
				found = path
				return fs.SkipAll
			}
			return err
		})
		if err != nil {
			return "", fmt.Errorf("%w: --data: %w", lab.ErrBadInput, err)
		}
		if found != "" {
			return found, nil
		}
	}
	return "", fmt.Errorf("%w: --data: there is no %s under %s", lab.ErrBadInput, name, env.Data)
}

// layout describes a table of numbers whose last column is a class.
type layout struct{ inputs, classes, leastRows int }

func (l layout) load(env *lab.Env, name string) ([]example, error) {
	path, err := find(env, name)
	if err != nil {
		return nil, err
	}
	return l.open(os.DirFS(filepath.Dir(path)), name)
}

func (l layout) open(files fs.FS, name string) (examples []example, err error) {
	file, err := files.Open(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", lab.ErrBadInput, err)
	}
	defer file.Close()
	var text io.Reader = file
	if strings.HasSuffix(name, ".gz") {
		text, err = gzip.NewReader(file)
	}
	if err == nil {
		examples, err = l.read(text)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s: %w", lab.ErrBadInput, name, err)
	}
	return examples, nil
}

// read skips a first line that is not numbers.
func (l layout) read(text io.Reader) (examples []example, err error) {
	reader := csv.NewReader(text)
	reader.FieldsPerRecord = l.inputs + 1
	records, err := reader.ReadAll()
	if err != nil {
		return nil, err
	}
	for i, record := range records {
		e, err := l.parse(record)
		if err == nil {
			examples = append(examples, e)
		} else if i > 0 {
			return nil, fmt.Errorf("row %d: %w", i+1, err)
		}
	}
	if len(examples) < l.leastRows {
		return nil, fmt.Errorf("it has %d rows, want at least %d", len(examples), l.leastRows)
	}
	return examples, nil
}

func (l layout) parse(record []string) (e example, err error) {
	for _, field := range record[:l.inputs] {
		value, err := strconv.ParseFloat(field, 32)
		if err != nil {
			return e, err
		}
		e.x = append(e.x, float32(value))
	}
	if e.label, err = strconv.Atoi(record[l.inputs]); err != nil || e.label < 0 || e.label >= l.classes {
		return e, fmt.Errorf("the class is %q, want 0 to %d", record[l.inputs], l.classes-1)
	}
	return e, nil
}

// loadDigits returns MNIST, or in a quick run the bundled 8x8 digits, with pixels from 0 to 1.
func loadDigits(env *lab.Env) (digits []example, err error) {
	if env.Quick {
		digits, err = layout{64, classes, 1000}.open(models.Files, "digits.csv")
	} else {
		digits, err = layout{784, classes, 1000}.load(env, "mnist_5k.csv.gz")
	}
	for _, digit := range digits {
		for i := range digit.x {
			digit.x[i] /= lab.Pick[float32](env, 16, 255)
		}
	}
	return digits, err
}

// split keeps a fifth of each class for testing, and shuffles the rest. MNIST's classes then fill
// whole batches: a last batch of one or two would throw SGD off just before it is tested.
func split(digits []example, random *rand.Rand) (stream, test []example) {
	var seen [classes]int
	for _, i := range random.Perm(len(digits)) {
		if seen[digits[i].label]++; seen[digits[i].label]%5 == 0 {
			test = append(test, digits[i])
		} else {
			stream = append(stream, digits[i])
		}
	}
	return stream, test
}

// rotated turns a square image about its centre, with bilinear interpolation.
func rotated(image []float32, radians float64) []float32 {
	side := int(math.Sqrt(float64(len(image))))
	pixel := func(row, column int) float64 {
		if min(row, column) < 0 || max(row, column) >= side {
			return 0
		}
		return float64(image[row*side+column])
	}
	sin, cos := math.Sincos(radians)
	centre, turned := float64(side-1)/2, make([]float32, len(image))
	for i := range turned {
		y, x := float64(i/side)-centre, float64(i%side)-centre
		y, x = centre+sin*x+cos*y, centre+cos*x-sin*y
		row, column := int(math.Floor(y)), int(math.Floor(x))
		down, right := y-float64(row), x-float64(column)
		turned[i] = float32((1-down)*((1-right)*pixel(row, column)+right*pixel(row, column+1)) +
			down*((1-right)*pixel(row+1, column)+right*pixel(row+1, column+1)))
	}
	return turned
}
