package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path"
	"path/filepath"
)

// hubFile is a file of Xenova/all-MiniLM-L6-v2 (Apache-2.0) on the Hugging Face hub.
type hubFile struct{ name, sha256 string }

var (
	miniLM          = hubFile{"onnx/model.onnx", "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e"}
	miniLMTokenizer = hubFile{"tokenizer.json", "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0"}
)

// download returns the file's path in the user's cache folder, and fetches it the first time.
func download(ctx context.Context, file hubFile) (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	local := filepath.Join(cache, "onnxtrain-finetune", path.Base(file.name))
	if _, err := os.Stat(local); err == nil {
		return local, nil
	}
	if err := os.MkdirAll(filepath.Dir(local), 0o777); err != nil {
		return "", err
	}
	address := cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co") + "/Xenova/all-MiniLM-L6-v2/resolve/main/" + file.name
	log.Printf("Downloading %s to %s", file.name, local)
	partial := local + ".partial"
	defer os.Remove(partial)
	if err := fetch(ctx, address, partial, file.sha256); err != nil {
		return "", fmt.Errorf("downloading %s: %w", file.name, err)
	}
	return local, os.Rename(partial, local)
}

func fetch(ctx context.Context, address, path, want string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return errors.New(response.Status)
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	hash := sha256.New()
	_, err = io.Copy(io.MultiWriter(file, hash), response.Body)
	if got := fmt.Sprintf("%x", hash.Sum(nil)); err == nil && got != want {
		err = fmt.Errorf("its SHA-256 is %s, not %s", got, want)
	}
	return errors.Join(err, file.Close())
}
