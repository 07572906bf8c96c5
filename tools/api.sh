#!/usr/bin/env bash
# tools/api.sh check    fails if a public package has changed in a way that could break a program
# tools/api.sh record   records today's API as the one to keep; run it at each release
set -euo pipefail
cd "$(dirname "$0")/.."
export GOFLAGS="${GOFLAGS:-} -trimpath" # a record must not hold one machine's paths
module=$(go list -m)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
GOBIN=$work go install golang.org/x/exp/cmd/apidiff@v0.0.0-20261121134650-e1094eeca1b5

public=$(go list -f '{{if and (ne .Name "main") .GoFiles}}{{.ImportPath}}{{end}}' ./... | grep -v /internal)
status=0
case ${1:-} in
record)
	for package in $public; do
		"$work/apidiff" -w "api/${package#"$module"/}.export" "$package"
	done
	;;
check)
	for package in $public; do
		if [ ! -f "api/${package#"$module"/}.export" ]; then
			echo "$package is public but not recorded"
			status=1
		fi
	done
	for record in api/*.export; do
		package=$module/$(basename "$record" .export)
		changes=$("$work/apidiff" -incompatible "$record" "$package")
		if [ -n "$changes" ]; then
			printf '%s has changed incompatibly:\n%s\n' "$package" "$changes"
			status=1
		fi
	done
	;;
*)
	echo "usage: $0 check|record" >&2
	status=2
	;;
esac
exit $status
