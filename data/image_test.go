package data_test

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/tensor"
)

// ramp grows brighter to the right, from the given level on.
func ramp(width, height, start int) *image.Gray {
	picture := image.NewGray(image.Rect(0, 0, width, height))
	for i := range picture.Pix {
		picture.Pix[i] = uint8(start + 10*(i%width))
	}
	return picture
}

func TestAugmentationResumesAndIsSharedByRanks(t *testing.T) {
	const rows, size = 7, 3 * 8 * 8
	pictures := map[string]image.Image{}
	for i := range rows {
		pictures[fmt.Sprintf("%d/%d.png", i%2, i)] = ramp(8, 8, 20*i)
	}
	folder, task := savePictures(t, pictures), pictureTask(tensor.Float32, 3, 8, 8)
	set := mustOpen(t, folder, task, data.Options{ImageAugment: []string{"crop", "flip", "color"}}, nil)
	order := data.Order{BatchSize: 4, Seed: 3, Augment: true}
	with := func(change func(*data.Order)) []float32 {
		changed := order
		change(&changed)
		return drain(t, set, changed, "x")
	}
	whole, plain := drain(t, set, order, "x"), drain(t, mustOpen(t, folder, task, data.Options{}, nil), order, "x")
	if !slices.Equal(with(func(o *data.Order) { o.Augment = false }), plain) {
		t.Error("a pass that does not train is augmented")
	}
	if slices.Equal(whole, plain) || slices.Equal(whole, with(func(o *data.Order) { o.Epoch++ })) || slices.Equal(whole, with(func(o *data.Order) { o.Seed++ })) {
		t.Error("the pictures do not change with the epoch and the seed")
	}
	if !slices.Equal(with(func(o *data.Order) { o.Start = 1 }), whole[4*size:]) {
		t.Error("a resumed pass differs")
	}
	first, second := with(func(o *data.Order) { o.Ranks = 2 }), with(func(o *data.Order) { o.Rank, o.Ranks = 1, 2 })
	if !slices.Equal(slices.Concat(first[:2*size], second[:2*size], first[2*size:], second[2*size:]), whole) {
		t.Error("two ranks see other pictures than one")
	}
}

func TestEachAugmentationDoesWhatItSays(t *testing.T) {
	folder, task := savePictures(t, map[string]image.Image{"0/a.png": ramp(10, 10, 50)}), pictureTask(tensor.Uint8, 1, 10, 10)
	// Each kind has bounds on the rise along a row, which is 90 as stored, and must come near both.
	for kind, bounds := range map[string][2]float32{"flip": {-90, 90}, "crop": {60, 90}, "color": {0.64 * 90, 1.44 * 90}} {
		set, rises := mustOpen(t, folder, task, data.Options{ImageAugment: []string{kind}}, nil), []float32{}
		for epoch := range 300 {
			row := drain(t, set, data.Order{Epoch: epoch, Augment: true}, "x")
			rises = append(rises, row[9]-row[0])
		}
		if low, high := slices.Min(rises), slices.Max(rises); low < bounds[0]-1 || low > bounds[0]+8 || high > bounds[1]+1 || high < bounds[1]-8 {
			t.Errorf("%s: the rise goes from %v to %v, want %v", kind, low, high, bounds)
		}
	}
	_, err := open(t, folder, task, data.Options{ImageAugment: []string{"spin"}}, nil)
	wantFault(t, err, "spin", "crop, flip and color")
	_, err = open(t, writeFile(t, "a.csv", "1,2,3,4,1\n"), pictureTask(tensor.Float32, 1, 2, 2), data.Options{ImageAugment: []string{"flip"}}, nil)
	wantFault(t, err, "changes pictures")
}

func TestAPreprocessorConfigYieldsToTheModel(t *testing.T) {
	deep := image.NewGray16(image.Rect(0, 0, 12, 4))
	paint(deep, image.Rect(4, 0, 8, 4), color.Gray16{Y: 30001})
	folder, task := savePictures(t, map[string]image.Image{"0/a.png": deep}), pictureTask(tensor.Float32, 1, 2, 2)
	config := func(text string) data.Options { return data.Options{ImageConfig: writeFile(t, "config.json", text)} }
	set := mustOpen(t, folder, task, config(`{"size": 200, "do_center_crop": true, "crop_size": 100, "image_mean": 0, "image_std": 0.5, "do_pad": true}`), nil)
	const centre = 2 * 30001.0 / math.MaxUint16
	wantValues(t, set, "x", centre, centre, centre, centre)
	wantNote(t, set, "without do_pad")
	for _, text := range []string{`{"size":`, `{"image_mean": 0, "image_std": 0}`, `{"pretrained_cfg": {}}`} {
		_, err := open(t, folder, task, config(text), nil)
		wantFault(t, err, "config.json", "mend it")
	}
}

func TestARunOfTheFirstReleaseKeepsToItsPictures(t *testing.T) {
	folder, task := savePictures(t, map[string]image.Image{"0/a.png": ramp(2, 2, 0), "0/b.png": ramp(2, 2, 9)}), pictureTask(tensor.Float32, 1, 2, 2)
	if err := os.Rename(filepath.Join(folder, "0", "b.png"), filepath.Join(folder, "0", "b.bmp")); err != nil {
		t.Fatal(err)
	}
	set := mustOpen(t, folder, task, data.Options{}, nil)
	earlier := *set.Schema()
	earlier.Version = 1
	if kept := mustOpen(t, folder, task, data.Options{}, &earlier).Len(); set.Len() != 2 || kept != 1 {
		t.Errorf("a new run has %d rows, and a stored one %d", set.Len(), kept)
	}
}
