package shader

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	unsizedMatrix = regexp.MustCompile(`\bcoop_mat<`)
	roleConstant  = regexp.MustCompile(`\bconst\s+([ABC])\b`)
	roleOrName    = regexp.MustCompile(`\bcoop_mat\w*\s*<[^>]*>|\b[ABC]\b`)
)

// spellMatrices gives coop_mat the device's own size, as in coop_mat16x16. A constant named A, B or C, such as a
// convolution's channels, would hide the role of that name, so it gets another.
func spellMatrices(code string, values Values) string {
	if !strings.Contains(code, "coop_mat") {
		return code
	}
	hiding := map[string]bool{}
	for _, match := range roleConstant.FindAllStringSubmatch(code, -1) {
		hiding[match[1]] = true
	}
	if len(hiding) > 0 {
		code = roleOrName.ReplaceAllStringFunc(code, func(word string) string {
			if hiding[word] {
				return word + "_"
			}
			return word
		})
	}
	return unsizedMatrix.ReplaceAllString(code, fmt.Sprintf("coop_mat%[1]dx%[1]d<", deviceNumber(values, MatrixTile)))
}
