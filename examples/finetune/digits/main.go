// Command digits writes the UCI optical digits of models/ as PNG files, in a folder for each class.
// It gives the image example something to learn that needs no download: digits FOLDER.
package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"image"
	"image/png"
	"log"
	"os"
	"path/filepath"
	"strconv"

	"github.com/onnxtrain/onnxtrain/models"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: digits FOLDER")
	}
	if err := writeDigits(os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func writeDigits(folder string) error {
	table, err := models.Files.ReadFile("digits.csv")
	if err != nil {
		return err
	}
	rows, err := csv.NewReader(bytes.NewReader(table)).ReadAll()
	if err != nil {
		return err
	}
	for i, row := range rows[1:] {
		pixels, label := row[:64], row[64]
		if err := writeImage(filepath.Join(folder, label, fmt.Sprintf("%04d.png", i)), pixels); err != nil {
			return err
		}
	}
	return nil
}

func writeImage(path string, pixels []string) error {
	const brightest = 16
	digit := image.NewGray(image.Rect(0, 0, 8, 8))
	for i, text := range pixels {
		level, err := strconv.Atoi(text)
		if err != nil {
			return err
		}
		digit.Pix[i] = uint8(level * 255 / brightest)
	}
	var encoded bytes.Buffer
	if err := png.Encode(&encoded, digit); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	return os.WriteFile(path, encoded.Bytes(), 0o666)
}
