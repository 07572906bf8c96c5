//go:build cgo

package native

import (
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A signature lists a function's result and parameters, as the C files here would spell their types.
type signature []string

func (s signature) matches(header signature) bool {
	return slices.EqualFunc(s, header, func(ours, theirs string) bool {
		untyped := func(a, b string) bool { // void stands for anything at its depth of pointers
			stars, isVoid := strings.CutPrefix(a, "void")
			return isVoid && stars != "" && strings.HasSuffix(strings.Replace(b, "ref", "ref*", 1), stars)
		}
		return ours == theirs || untyped(ours, theirs) || untyped(theirs, ours)
	})
}

var (
	callback    = regexp.MustCompile(`void ?\(\*\w*\)\([^)]*\)`)
	qualifier   = regexp.MustCompile(`\b(const|struct|enum)\b|__attribute__\(\(\w+\)\)`)
	enumeration = regexp.MustCompile(`^(Ort(ErrorCode|MemType|CustomOpInputOutputCharacteristic)|ONNXTensorElementDataType)\b`)
	handleType  = regexp.MustCompile(`^(OrtStatusPtr|Ort\w+\*)`)
	member      = regexp.MustCompile(`([\w *]+?)\( ?\* ?(\w+)\)\s*\(([^;]*?)\)\s*(?:__attribute__\(\(\w+\)\)\s*)?;`)
)

func parseSignature(result, parameters string) signature {
	s := signature(strings.Split(result+","+callback.ReplaceAllString(parameters, "callback"), ","))
	for i, declaration := range s {
		words := strings.Fields(strings.ReplaceAll(qualifier.ReplaceAllString(declaration, ""), "*", " "))
		if len(words) == 0 {
			continue // no parameters
		}
		bare := strings.Replace(words[0], "_Bool", "bool", 1) + strings.Repeat("*", strings.Count(declaration, "*")+strings.Count(declaration, "[]"))
		s[i] = handleType.ReplaceAllString(enumeration.ReplaceAllString(bare, "int"), "ref")
	}
	return s
}

// functionsIn returns the signatures of the function pointers among a struct's members.
func functionsIn(members string) map[string]signature {
	functions := map[string]signature{}
	for _, m := range member.FindAllStringSubmatch(members, -1) {
		functions[m[2]] = parseSignature(m[1], m[3])
	}
	return functions
}

func functionsOfHeader(t *testing.T, structure string) map[string]signature {
	_, members, _ := strings.Cut(compile(t, "-E -P", ""), "struct "+structure+" {")
	members, _, _ = strings.Cut(members, "};")
	return functionsIn(members)
}

func TestSignaturesMatchTheHeader(t *testing.T) {
	header := functionsOfHeader(t, "OrtApi")
	call := regexp.MustCompile(`FUNCTION\(([^,]+), ([^,]+), ((?:[^()]|\([^()]*\))*)\)\(`)
	for positions, file := range map[string]string{"calls.c": "calls.c", "../customops/ort.h": "../customops/host.c"} {
		source := read(t, file)
		for _, entry := range find(t, positions, positionPattern) {
			// A call may name the entry through a variable, or through the parameter of a macro.
			aliases := []string{entry[1]}
			if variable := regexp.MustCompile(`int (\w+) = .*\b` + entry[1] + `\b`).FindStringSubmatch(source); variable != nil {
				aliases = append(aliases, variable[1])
			} else if strings.Contains(source, "SCALAR("+entry[1]+",") {
				aliases = append(aliases, "getter")
			}
			checked := false
			for _, use := range call.FindAllStringSubmatch(source, -1) {
				if !slices.ContainsFunc(strings.Fields(use[1]), func(word string) bool { return slices.Contains(aliases, word) }) {
					continue
				}
				checked = true
				if ours := parseSignature(use[2], use[3]); !ours.matches(header[entry[1]]) {
					t.Errorf("%s calls %s as %v, and the header has %v", file, entry[1], ours, header[entry[1]])
				}
			}
			if !checked {
				t.Errorf("found no call of %s in %s", entry[1], file)
			}
		}
	}
}

func TestCustomOpSignaturesMatchTheHeader(t *testing.T) {
	header, ours := functionsOfHeader(t, "OrtCustomOp"), functionsIn(read(t, "../customops/ort.h"))
	if len(ours) < 10 {
		t.Fatalf("found only %v", ours)
	}
	for name, s := range ours {
		if !s.matches(header[name]) {
			t.Errorf("%s is %v, and the header has %v", name, s, header[name])
		}
	}
}
