package job

import (
	"cmp"
	"maps"
	"path/filepath"
	"reflect"
	"runtime"

	"github.com/onnxtrain/onnxtrain/cmd/trainer/internal/config"
	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/fit"
	"github.com/onnxtrain/onnxtrain/internal/report"
)

// writeReport returns the page's path. The model is safe by now, so a failure is only a warning,
// and gives "". The schema may be nil, and so may the status of a stream.
func (j *Job) writeReport(schema *data.Schema, confusion [][]int64, stream *fit.Status) string {
	c := j.Config
	run := report.Run{
		Title:     filepath.Base(string(cmp.Or(c.Model.Path, c.Model.Gradient))),
		Config:    withoutFolders(*c).YAML(),
		Versions:  map[string]string{"trainer": j.Version, "Go": runtime.Version(), "platform": runtime.GOOS + "/" + runtime.GOARCH},
		Confusion: confusion,
		Stream:    stream,
	}
	if opened, err := j.Runtime(); err == nil {
		run.Versions["ONNX Runtime"] = opened.Version()
	}
	for class := 0; schema != nil && class < len(confusion); class++ {
		run.Labels = append(run.Labels, schema.Label(class))
	}
	if err := report.Write(string(c.Run.Dir), run); err != nil {
		j.Console.Warnf("the report cannot be written: %v", err)
		return ""
	}
	return j.inRunDir(report.PageName)
}

// withoutFolders cuts each path that leaves the working folder down to its file's name, because
// people pass reports around, and a path tells of a machine and its users.
func withoutFolders(c config.Config) *config.Config {
	shorten := func(path string) string {
		if path == "" || filepath.IsLocal(path) {
			return path
		}
		return filepath.Base(path)
	}
	var visit func(section reflect.Value)
	visit = func(section reflect.Value) {
		for _, field := range section.Fields() {
			if field.Type() == reflect.TypeFor[config.Path]() {
				field.SetString(shorten(field.String()))
			} else if field.Kind() == reflect.Struct {
				visit(field)
			}
		}
	}
	visit(reflect.ValueOf(&c).Elem())
	c.Runtime.ProviderOptions = maps.Clone(c.Runtime.ProviderOptions)
	for key, value := range c.Runtime.ProviderOptions {
		c.Runtime.ProviderOptions[key] = shorten(value)
	}
	return &c
}
