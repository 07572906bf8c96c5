#!/usr/bin/env bash
# Builds an archive that trains offline: trainer, ONNX Runtime with its licence, and the digits run.
# Usage: tools/release.sh [FOLDER]. It is for the machine that it runs on, and its path is printed.
set -euo pipefail
out=$(mkdir -p "${1:-dist}" && cd "${1:-dist}" && pwd)
cd "$(dirname "$0")/.."

version=${VERSION:-$(git describe --tags --always --dirty)}
name=onnxtrain-$version-$(go env GOOS)-$(go env GOARCH)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/$name
mkdir -p "$stage/lib" "$stage/licenses"

GOFLAGS="-trimpath $(go env GOFLAGS)" go build -ldflags "-s -w -X github.com/onnxtrain/onnxtrain/internal/version.release=$version" \
	-o "$stage/" ./cmd/trainer

# trainer looks for the library in lib/ beside itself. The folder also holds the library's licence.
library=$("$stage/trainer" runtime install | sed -n 's/^library: *//p')
cp "$(dirname "$library")"/* "$stage/lib/"
test -s "$stage/lib/LICENSE"

go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/trainer | sort -u |
	while read -r module folder; do
		find "$folder" -maxdepth 1 -type f \( -iname 'licen[cs]e*' -o -iname 'copying*' -o -iname 'notice*' \) \
			-exec cat {} + >"$stage/licenses/${module//\//_}.txt"
	done

cp -R LICENSE README.md config.yaml docs models "$stage/"
rm -rf "$stage"/models/*.go "$stage/models/runs"
tar -C "$work" -czf "$out/$name.tar.gz" "$name"
echo "$out/$name.tar.gz"
