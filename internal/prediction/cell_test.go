package prediction

import "testing"

func TestSafeCell(t *testing.T) {
	for text, want := range map[string]string{"=1+1": "'=1+1", " @x": "' @x", "-1": "-1", "-1+2": "'-1+2", "<=50K": "<=50K", "": ""} {
		if got := SafeCell(text); got != want {
			t.Errorf("SafeCell(%q) = %q, want %q", text, got, want)
		}
	}
}
