package data

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/onnxtrain/onnxtrain/data/internal/pixels"
	"github.com/onnxtrain/onnxtrain/internal/fault"
)

// preprocessor is Hugging Face's preprocessor_config.json, or timm's config.json.
type preprocessor struct {
	Timm *timmConfig `json:"pretrained_cfg"`

	Type          string    `json:"image_processor_type"`
	EarlierType   string    `json:"feature_extractor_type"`
	DoResize      bool      `json:"do_resize"`
	Size          sides     `json:"size"`
	Resample      int       `json:"resample"`
	DoCenterCrop  bool      `json:"do_center_crop"`
	CropSize      sides     `json:"crop_size"`
	CropPct       float64   `json:"crop_pct"`
	DoRescale     bool      `json:"do_rescale"`
	RescaleFactor float64   `json:"rescale_factor"`
	DoNormalize   bool      `json:"do_normalize"`
	Mean          perColour `json:"image_mean"`
	Std           perColour `json:"image_std"`

	// Steps that are not implemented, which a note names.
	DoPad      bool `json:"do_pad"`
	DoFlip     bool `json:"do_flip_channel_order"`
	Offset     bool `json:"rescale_offset"`
	IncludeTop bool `json:"include_top"`
}

type timmConfig struct {
	InputSize     [3]int  `json:"input_size"`
	CropPct       float64 `json:"crop_pct"`
	CropMode      string  `json:"crop_mode"`
	Interpolation string
	Mean, Std     []float64
}

// sides is a size in any of Hugging Face's forms. What a bare number means depends on the processor.
type sides struct {
	Height, Width int
	Shortest      int `json:"shortest_edge"`
	bare          int
}

func (s *sides) UnmarshalJSON(text []byte) error {
	type object sides
	switch text[0] {
	case '{':
		return json.Unmarshal(text, (*object)(s))
	case '[':
		return json.Unmarshal(text, &[]*int{&s.Height, &s.Width})
	}
	return json.Unmarshal(text, &s.bare)
}

// perColour is one number or a list.
type perColour []float64

func (p *perColour) UnmarshalJSON(text []byte) error {
	if !bytes.HasPrefix(text, []byte("[")) && string(text) != "null" {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]float64)(p))
}

// readPreprocessor returns nil if the file says nothing of pictures. Unfollowed lists the steps that the result lacks.
func readPreprocessor(path string) (m *Image, unfollowed []string, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, nil, fault.Path(path, err)
	}
	const bilinear = 2
	p := preprocessor{DoResize: true, Resample: bilinear, DoRescale: true, RescaleFactor: 1.0 / math.MaxUint8, DoNormalize: true}
	switch err = json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &p); {
	case err != nil:
	case p.Timm != nil:
		m, unfollowed = p.Timm.image()
	case p.Mean != nil || p.Type+p.EarlierType != "":
		m, unfollowed = p.image()
	default:
		return nil, nil, nil
	}
	if err == nil && (min(m.Height, m.Width) < 0 || max(m.Height, m.Width) > maxGivenSide || m.Crop != nil && min(m.Height, m.Width) == 0 ||
		slices.ContainsFunc(m.Std, func(x float64) bool { return !(x > 0) || math.IsInf(x, 0) })) {
		err = errors.New("its size or its deviations are out of range")
	}
	if err != nil {
		return nil, nil, fault.File(path, "this cannot be read as a description of the model's pictures; mend it or move it away: %w", err)
	}
	if pixels.Filters[m.Filter] == nil {
		m.Filter, unfollowed = "", append(unfollowed, "its filter")
	}
	if c := m.Crop; c != nil && (c.Height < m.Height || c.Width < m.Width) {
		m.Crop, unfollowed = nil, append(unfollowed, "padding")
	}
	return m, unfollowed, nil
}

func (t *timmConfig) image() (m *Image, unfollowed []string) {
	share := cmp.Or(t.CropPct, 0.875)
	m = &Image{Height: t.InputSize[1], Width: t.InputSize[2], Mean: t.Mean, Std: t.Std, Filter: t.Interpolation}
	m.Crop = &Crop{Height: int(float64(m.Height) / share), Width: int(float64(m.Width) / share), Stretch: t.CropMode == "squash", RoundEven: true}
	if t.CropMode == "border" {
		unfollowed = append(unfollowed, "padding")
	}
	return m, unfollowed
}

func (p *preprocessor) image() (m *Image, unfollowed []string) {
	m = &Image{Filter: cmp.Or(map[int]string{1: "lanczos", 2: "bilinear", 3: "bicubic"}[p.Resample], "another")}
	if !p.setSize(m) {
		unfollowed = append(unfollowed, "a size that varies with the picture")
	}
	if !p.DoNormalize {
		p.Mean, p.Std = perColour{0}, perColour{1}
	}
	// The file's values are on the scale that rescaling leaves.
	top := float64(math.MaxUint8)
	if p.DoRescale {
		top = float64(float32(top * p.RescaleFactor))
	}
	for _, mean := range p.Mean {
		m.Mean = append(m.Mean, mean/top)
	}
	for _, std := range p.Std {
		m.Std = append(m.Std, std/top)
	}
	for step, wanted := range map[string]bool{"do_pad": p.DoPad, "do_flip_channel_order": p.DoFlip, "rescale_offset": p.Offset, "include_top": p.IncludeTop} {
		if wanted {
			unfollowed = append(unfollowed, step)
		}
	}
	slices.Sort(unfollowed)
	return m, unfollowed
}

// setSize reports whether all pictures come out at one size.
func (p *preprocessor) setSize(m *Image) bool {
	const convNextUncropped = 384
	kind, size := strings.ToLower(p.Type+p.EarlierType), p.Size
	side := cmp.Or(size.Shortest, size.bare)
	switch {
	case !p.DoResize:
		return !p.DoCenterCrop
	case strings.Contains(kind, "convnext"):
		if m.Height, m.Width = side, side; side < convNextUncropped {
			side = int(float64(side) / cmp.Or(p.CropPct, 0.875))
			m.Crop = &Crop{Height: side, Width: side}
		}
	case p.DoCenterCrop:
		m.Height, m.Width = cmp.Or(p.CropSize.Height, p.CropSize.bare), cmp.Or(p.CropSize.Width, p.CropSize.bare)
		square := size.bare > 0 && (strings.Contains(kind, "deit") || strings.Contains(kind, "beit"))
		share := cmp.Or(p.CropPct, 1)
		if strings.Contains(kind, "levit") {
			share = 0.875
		}
		m.Crop = &Crop{
			Height: int(float64(cmp.Or(size.Height, side)) / share), Width: int(float64(cmp.Or(size.Width, side)) / share), Stretch: size.Height > 0 || square,
		}
	default:
		m.Height, m.Width = cmp.Or(size.Height, side), cmp.Or(size.Width, side)
		return size.Shortest == 0
	}
	return true
}
