package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/spf13/viper"
	"go.yaml.in/yaml/v3"

	"github.com/onnxtrain/onnxtrain/data"
	"github.com/onnxtrain/onnxtrain/internal/usererr"
)

const (
	envPrefix   = "TRAINER_"
	maxFileSize = 4 << 20
)

// Load reads a config file. TRAINER_* variables override the file, and the "key=value" pairs of
// overrides override both. Every error is the user's to fix.
func Load(file string, overrides []string) (*Config, error) {
	text, err := readSmallFile(file)
	if err != nil {
		return nil, usererr.Mark(err)
	}
	return parse(Default(), file, text, overrides)
}

// Parse is Load for the text that a file is about to hold.
func Parse(file string, text []byte) (*Config, error) { return parse(Default(), file, text, nil) }

// ForModel is Load for a model that is used as it is, with no config file and no run.
func ForModel(model string, overrides []string) (*Config, error) {
	c := Default()
	c.Model.Path, c.ModelOnly = Path(model), true
	return parse(c, model, nil, overrides)
}

func parse(c *Config, file string, text []byte, overrides []string) (*Config, error) {
	c.File, c.given, c.overridden = file, map[string]bool{}, map[string]bool{}
	l := loader{config: c, schema: c.schema(), layers: viper.New(), entries: map[string][]func() error{}}
	if err := l.load(text, overrides); err != nil {
		return nil, usererr.Mark(err)
	}
	if err := c.complete(); err != nil {
		return nil, usererr.Errorf("%s: %w", file, err)
	}
	return c, nil
}

// complete fills the defaults that depend on other settings, and checks the settings together.
func (c *Config) complete() error {
	if c.Run.Dir == "" {
		name := strings.TrimSuffix(filepath.Base(c.File), filepath.Ext(c.File))
		c.Run.Dir = Path(filepath.Join(filepath.Dir(c.File), "runs", name))
	}
	if c.Given("data.batch_size") && !c.Given("stream.batch_size") {
		c.Stream.BatchSize = c.Data.BatchSize
	}
	return errors.Join(c.Model.validate(), c.Data.validate(), c.Stream.validate(), c.Optimizer.validate(), c.Serve.validate())
}

// loader stacks the three sources in viper, and decodes whichever is on top for each key.
type loader struct {
	config *Config
	schema schema
	layers *viper.Viper
	// entries are the flags that set one entry of a map.
	entries map[string][]func() error
}

func (l *loader) load(text []byte, overrides []string) error {
	if err := l.addFile(text); err != nil {
		return err
	}
	if err := l.addEnvironment(); err != nil {
		return err
	}
	for _, override := range overrides {
		if err := l.addOverride(override); err != nil {
			return err
		}
	}
	var problems []error
	for _, f := range l.schema {
		problems = append(problems, l.decode(f))
		for _, decodeEntry := range l.entries[f.key] {
			problems = append(problems, decodeEntry())
		}
	}
	return errors.Join(problems...)
}

func (l *loader) addFile(text []byte) error {
	file := l.config.File
	root, err := parseYAML(text)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	if root == nil {
		return nil
	}
	if err := checkVersion(root); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	found := map[string]setting{}
	if err := l.schema.collect(found, "", root, source{name: file, file: true}); err != nil {
		return err
	}
	for key, given := range found {
		l.layers.SetDefault(key, given)
	}
	return nil
}

// checkVersion comes first, because a later version's keys would only be called unknown.
func checkVersion(root *yaml.Node) error {
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		version, err := strconv.Atoi(root.Content[i+1].Value)
		if canonical(root.Content[i].Value) == "version" && err == nil && version > Version {
			return fmt.Errorf("the config has version %d, and this trainer reads version %d: upgrade trainer", version, Version)
		}
	}
	return nil
}

func readSmallFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if len(text) > maxFileSize {
		return nil, fmt.Errorf("%s is over %d MiB, so it is not a config", path, maxFileSize>>20)
	}
	return text, err
}

func envName(key string) string {
	return envPrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_"))
}

// addEnvironment refuses a misspelt variable only if it starts with one of our sections, because
// others use the prefix too: Kubernetes sets TRAINER_PORT for a service called trainer.
func (l *loader) addEnvironment() error {
	known := map[string]bool{}
	for _, f := range l.schema {
		if f.key != "version" { // TRAINER_VERSION usually says which release to install, as in a Dockerfile.
			known[envName(f.key)] = true
			l.layers.MustBindEnv(f.key, envName(f.key))
		}
	}
	for _, variable := range os.Environ() {
		name, _, _ := strings.Cut(variable, "=")
		rest, ours := strings.CutPrefix(name, envPrefix)
		section, key, hasKey := strings.Cut(strings.ToLower(rest), "_")
		_, isService := os.LookupEnv(envName(join(section, "service_host"))) // such as one called trainer-serve
		if ours && hasKey && !known[name] && !isService && len(l.schema.section(section)) > 0 {
			return fmt.Errorf("unknown variable %s: the nearest is %s", name, envName(l.schema.nearest(join(section, key))))
		}
	}
	return nil
}

func (l *loader) addOverride(override string) error {
	from := source{name: "--set " + override}
	typedKey, text, ok := strings.Cut(override, "=")
	if !ok {
		return fmt.Errorf("%s: expected key=value, such as run.epochs=5", from.name)
	}
	key := canonical(typedKey)
	for _, f := range l.schema {
		if f.value.Kind() == reflect.Map && strings.HasPrefix(key, f.key+".") {
			parts := strings.SplitN(strings.TrimSpace(typedKey), ".", strings.Count(f.key, ".")+2)
			return l.addEntry(f, parts[len(parts)-1], text, from)
		}
	}
	if !l.schema.has(key) {
		return fmt.Errorf("%s: %w", from.name, l.schema.unknown(key))
	}
	node, err := parseValue(text, l.schema.kind(key))
	if err != nil {
		return fmt.Errorf("%s: %w", from.name, err)
	}
	found := map[string]setting{}
	if err := l.schema.collect(found, key, node, from); err != nil {
		return err
	}
	for key, given := range found {
		l.layers.Set(key, given)
		l.config.overridden[key] = true
		delete(l.entries, key)
	}
	return nil
}

// addEntry sets one pair of a map, under its name as it was typed, and keeps the other pairs.
func (l *loader) addEntry(f field, name, text string, from source) error {
	node, err := parseValue(text, f.value.Type().Elem().Kind())
	if err != nil {
		return fmt.Errorf("%s: %w", from.name, err)
	}
	l.config.overridden[f.key] = true
	l.entries[f.key] = append(l.entries[f.key], func() error { return f.decodeEntry(name, node, from) })
	return nil
}

func (l *loader) decode(f field) error {
	var given setting
	switch value := l.layers.Get(f.key).(type) {
	case setting:
		given = value
	case string:
		node, err := parseValue(value, l.schema.kind(f.key))
		if err != nil {
			return fmt.Errorf("%s: %w", envName(f.key), err)
		}
		given = setting{node, source{name: envName(f.key)}}
	default:
		return nil
	}
	l.config.given[f.key] = !isNull(given.node)
	if err := f.decode(given.node, given.source); err != nil {
		return err
	}
	if f.value.Type() == pathType && (f.key != "model.tokenizer" || f.value.String() != data.Hashing) {
		if strings.ContainsFunc(f.value.String(), unicode.IsControl) {
			return fmt.Errorf("%s: %s is %q, since a backslash within double quotes starts an escape; use single quotes or none",
				given.source.at(given.node), f.key, f.value.String())
		}
		f.value.SetString(resolvePath(f.value.String(), filepath.Dir(l.config.File), given.source.file))
	}
	return nil
}
