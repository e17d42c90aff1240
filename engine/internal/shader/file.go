package shader

import (
	"fmt"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// mostFileBytes is some twenty times the largest kernel that we know of.
const mostFileBytes = 1 << 20

// ReadFile returns the text of a WGSL file, without a byte-order mark.
func ReadFile(file string) (string, error) {
	if info, err := os.Stat(file); err == nil && info.Mode().IsRegular() && info.Size() > mostFileBytes {
		return "", fmt.Errorf("%s has %d bytes, and a kernel may have %d", file, info.Size(), mostFileBytes)
	}
	data, err := jsonfile.Bytes(file)
	if err != nil {
		return "", err
	}
	text := string(data)
	switch code := strings.TrimSpace(blank(text)); {
	case !utf8.ValidString(code) || strings.ContainsRune(code, 0):
		return "", fmt.Errorf("%s is not text in UTF-8, as WGSL is", file)
	case strings.HasPrefix(code, "<"):
		return "", fmt.Errorf("%s is a web page, not WGSL: download the raw file", file)
	}
	// A saved path must hold the same text, and JSON has only UTF-8. What this changes is in comments.
	return strings.ToValidUTF8(text, "?"), nil
}
