package fit_test

import (
	"os"
	"strings"
	"testing"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/orttest"
)

func TestCheckFindsWhatWouldStopARunAndWritesNothing(t *testing.T) {
	t.Parallel()
	config, fruits := fruitConfig(t.TempDir()), data.Records(harvest(50, 1))
	check(t, fit.Check(t.Context(), orttest.Runtime(t), fruitModel(t), fruits, config))
	config.Freeze = []string{"*"}
	if err := fit.Check(t.Context(), orttest.Runtime(t), fruitModel(t), fruits, config); err == nil || !strings.Contains(err.Error(), "train") {
		t.Errorf("with every weight frozen: %v", err)
	}
	if files := must(os.ReadDir(config.Dir))(t); len(files) > 0 {
		t.Errorf("the folder holds %v", files)
	}
}
