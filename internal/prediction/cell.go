package prediction

import (
	"strconv"
	"strings"
)

// SafeCell returns text in a form that a spreadsheet shows and does not run as a formula.
func SafeCell(text string) string {
	start := strings.TrimLeft(text, " \t\r\n")
	if start == "" || !strings.ContainsRune("=+-@", rune(start[0])) {
		return text
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		return text
	}
	return "'" + text
}
