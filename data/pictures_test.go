package data_test

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/graph"
	"github.com/onnxtrain/onnxtrain/tensor"
)

var red, blue = color.NRGBA{255, 0, 0, 255}, color.NRGBA{0, 0, 255, 255}

func filled(width, height int, c color.Color) draw.Image {
	size := image.Rect(0, 0, width, height)
	return paint(image.NewNRGBA(size), size, c)
}

func paint(picture draw.Image, part image.Rectangle, c color.Color) draw.Image {
	draw.Draw(picture, part, image.NewUniform(c), image.Point{}, draw.Src)
	return picture
}

// savePictures writes PNG files, whatever their names.
func savePictures(t *testing.T, pictures map[string]image.Image) string {
	t.Helper()
	folder := t.TempDir()
	for name, picture := range pictures {
		path := filepath.Join(folder, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		var file bytes.Buffer
		if err := errors.Join(png.Encode(&file, picture), os.WriteFile(path, file.Bytes(), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return folder
}

func pictureTask(dtype tensor.DType, row ...int) data.Task {
	return data.Task{Kind: graph.TargetClasses, Inputs: []tensor.Spec{spec("x", dtype, row...)}, Output: spec("out", tensor.Float32, 2)}
}

func TestPicturesTakeTheModelsLayout(t *testing.T) {
	halves := filled(2, 1, red)
	halves.Set(1, 0, blue)
	folder := savePictures(t, map[string]image.Image{
		"dog/a.png": halves, "cat/deep/b.PNG": filled(9, 5, color.Transparent), "cat/._b.png": halves, "cat/c.gif": halves,
	})
	first := mustOpen(t, folder, pictureTask(tensor.Float32, 3, 1, 2), data.Options{}, nil)
	wantValues(t, first, "x", 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1)
	wantValues(t, first, data.Target, 0, 1)
	wantNote(t, first, "BMP or TIFF: 1")
	if !slices.Equal(first.Files(), []string{"cat/deep/b.PNG", "dog/a.png"}) || first.Schema().Label(1) != "dog" || !first.SortedByLabel() {
		t.Errorf("files %q, labels %q", first.Files(), first.Schema().Labels)
	}

	one := func(task data.Task, o data.Options) *data.Set {
		o.Unlabelled = true
		return mustOpen(t, filepath.Join(folder, "dog", "a.png"), task, o, nil)
	}
	wantValues(t, one(pictureTask(tensor.Uint8, tensor.Dynamic, tensor.Dynamic, 3), data.Options{}), "x", 255, 0, 0, 0, 0, 255)
	wantValues(t, one(pictureTask(tensor.Uint8, 1, 1, 2), data.Options{}), "x", 76, 29) // as Pillow's convert("L")
	o := data.Options{ImageMean: []float64{0.5, 0, 1}, ImageStd: []float64{0.5}}
	wantValues(t, one(pictureTask(tensor.Float32, 3, 1, 2), o), "x", 1, -1, 0, 0, -2, 0)
	wantShape(t, one(pictureTask(tensor.Float32, 3, tensor.Dynamic, tensor.Dynamic), data.Options{ImageSize: []int{6, 7}}), "x", "float32[1 3 6 7]")
}

func TestPhotographsGetImageNetsStatistics(t *testing.T) {
	folder := savePictures(t, map[string]image.Image{"1/a.png": filled(300, 200, red)})
	set := mustOpen(t, folder, pictureTask(tensor.Float32, 3, 224, 224), data.Options{}, nil)
	wantValues(t, set, data.Target, 1)
	if got := drain(t, set, data.Order{BatchSize: 1}, "x")[0]; math.Abs(float64(got)-(1-0.485)/0.229) > 1e-6 {
		t.Errorf("red became %v", got)
	}
}

func TestPictureFaults(t *testing.T) {
	dot, task := filled(1, 1, red), pictureTask(tensor.Float32, 3, 2, 2)
	open := func(folder string) error {
		_, err := open(t, folder, task, data.Options{}, nil)
		return err
	}
	wantFault(t, open(savePictures(t, map[string]image.Image{"a.png": dot})), "one folder for each class")
	wantFault(t, open(savePictures(t, map[string]image.Image{"train/cat/a.png": dot, "val/cat/a.png": dot})), "not classes")
	wantFault(t, open(t.TempDir()), "no pictures")
	folder := savePictures(t, map[string]image.Image{"cat/a.png": dot, "cat/b.png": dot})
	if err := os.Truncate(filepath.Join(folder, "cat", "b.png"), 45); err != nil {
		t.Fatal(err)
	}
	wantFault(t, open(folder), "b.png", "damaged")
}

func TestAPhotographIsTurnedAsItsCameraSays(t *testing.T) {
	// An Exif segment with one tag: orientation 6, which asks for a quarter turn clockwise.
	const exif = "\xff\xe1\x00\x22Exif\x00\x00MM\x00\x2a\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	whiteOnTheLeft := paint(filled(32, 32, color.Black), image.Rect(0, 0, 16, 32), color.White)
	var stored bytes.Buffer
	if err := jpeg.Encode(&stored, whiteOnTheLeft, nil); err != nil {
		t.Fatal(err)
	}
	path := writeFile(t, "photo.jpg", stored.String()[:2]+exif+stored.String()[2:])
	pixels := drain(t, mustOpen(t, path, pictureTask(tensor.Float32, 1, 2, 2), data.Options{Unlabelled: true}, nil), data.Order{BatchSize: 1}, "x")
	if min(pixels[0], pixels[1]) < 0.8 || max(pixels[2], pixels[3]) > 0.2 {
		t.Errorf("got %v, want white on top", pixels)
	}
}

func TestPicturesForAModelThatLearnedFromATable(t *testing.T) {
	task := pictureTask(tensor.Float32, 1, 2, 2)
	schema := mustRead(t, "0,16,16,0,1\n", task, data.Options{}).Schema()
	folder := savePictures(t, map[string]image.Image{"a.png": filled(2, 2, red)})
	wantNote(t, mustOpen(t, folder, task, data.Options{Unlabelled: true}, schema), "not trained on picture files")
}

func TestSixteenBitsAreKept(t *testing.T) {
	deep := image.NewGray16(image.Rect(0, 0, 4, 2))
	for i := range 8 {
		deep.SetGray16(i%4, i/4, color.Gray16{Y: uint16(8000 + i/4*100)})
	}
	folder := savePictures(t, map[string]image.Image{"0/a.png": filled(1, 1, color.Gray{Y: 51}), "1/b.png": deep})
	wantValues(t, mustOpen(t, folder, pictureTask(tensor.Float32, 1, 2, 2), data.Options{}, nil), "x",
		0.2, 0.2, 0.2, 0.2, 8000.0/65535, 8000.0/65535, 8100.0/65535, 8100.0/65535)
	wantValues(t, mustOpen(t, folder, pictureTask(tensor.Uint16, 1, 2, 1), data.Options{}, nil), "x", 13107, 13107, 8000, 8100)
}

func TestAModelThatScalesPicturesGetsTheirBytes(t *testing.T) {
	task := taskOf(classifier(spec("x", tensor.Float32, 3, 96, 96), node("Div", "", "h", []string{"x", "level"}), 3*96*96, 2))
	set := mustOpen(t, savePictures(t, map[string]image.Image{"1/a.png": filled(2, 2, red)}), task, data.Options{}, nil)
	if values := drain(t, set, data.Order{}, "x"); values[0] != 255 || values[len(values)-1] != 0 {
		t.Errorf("red became %v, and no blue %v", values[0], values[len(values)-1])
	}
	_, err := open(t, savePictures(t, map[string]image.Image{"1/a.png": filled(2, 2, red)}), task, data.Options{ImageStd: []float64{1}}, set.Schema())
	wantFault(t, err, "data.Options.ImageStd")
}

func TestNumberedFoldersAreInTorchvisionsOrder(t *testing.T) {
	pictures, task := map[string]image.Image{}, pictureTask(tensor.Float32, 1, 1, 1)
	for class := range 11 {
		pictures[strconv.Itoa(class)+"/a.png"] = filled(1, 1, red)
	}
	task.Output = spec("out", tensor.Float32, 11)
	if labels := mustOpen(t, savePictures(t, pictures), task, data.Options{}, nil).Schema().Labels; !slices.Equal(labels[:4], []string{"0", "1", "10", "2"}) {
		t.Errorf("the labels are %q", labels)
	}
}

func TestAPicturesSizeIsCheckedBeforeAllocating(t *testing.T) {
	folder, task := savePictures(t, map[string]image.Image{"1/a.png": filled(2, 2, red)}), pictureTask(tensor.Float32, 3, -1, -1)
	for _, side := range []int{8000, 1 << 14, 1 << 30} {
		_, err := open(t, folder, task, data.Options{ImageSize: []int{side}}, nil)
		wantFault(t, err, "limit")
	}
}
