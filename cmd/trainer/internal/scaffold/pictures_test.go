package scaffold

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/png"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestInitSetsUpAFineTuneOnPictures(t *testing.T) {
	t.Parallel()
	folder := t.TempDir()
	write := func(name string, content []byte, err error) {
		path := filepath.Join(folder, name)
		if err := errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, content, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	for i := range 4 {
		var file bytes.Buffer
		err := png.Encode(&file, &image.Gray{Pix: []byte{byte(i), 200}, Stride: 2, Rect: image.Rect(0, 0, 2, 1)})
		write(fmt.Sprintf("photos/%c/%d.png", 'a'+i%2, i), file.Bytes(), err)
	}
	stored, err := os.ReadFile(model("resnet_unfolded"))
	write("model.onnx", stored, err)
	write("config.json", []byte(`{"pretrained_cfg": {"input_size": [3, 32, 32], "mean": [0.1, 0.2, 0.3], "std": [0.5, 0.5, 0.5]}}`), nil)

	const large = "model.head.outputs=130000"
	for _, c := range []struct {
		settings []string
		want     string
	}{
		{nil, "as_exported 0"},
		{[]string{large}, "training 3"},
		{[]string{large, "model.train=head.*"}, "frozen 3"},
		{[]string{large, "data.batch_size=4"}, "frozen 3"},
	} {
		cfg, _ := initAndLoad(t, Request{
			Model: filepath.Join(folder, "model.onnx"), Data: filepath.Join(folder, "photos"), Overrides: append(c.settings, "data.validation_split=0.5"),
		})
		if got := fmt.Sprint(cfg.Model.BatchNorm, " ", cfg.Run.EarlyStopping.Patience); got != c.want || !slices.Equal(cfg.Data.Image.Mean, []float64{0.1, 0.2, 0.3}) {
			t.Errorf("%v: got %s and the mean %v, want %s and the config's", c.settings, got, cfg.Data.Image.Mean, c.want)
		}
	}
}
