package shader

import (
	"errors"
	"strings"
)

var workgroupLine = withNames(`var\s*<\s*workgroup\s*>\s*(\w+)\s*:\s*([^;]*);`)

// workgroupBytes adds up the workgroup variables of a finished module, the library's too.
// The WebGPU library does not check them, and a launch that has too many loses the device.
func (k *Kernel) workgroupBytes(source string) (int, error) {
	variables := workgroupLine.FindAllStringSubmatchIndex(source, -1)
	if variables == nil {
		return 0, nil
	}
	types, total := newLayouts(source), 0
	for _, at := range variables {
		layout, err := types.of(source[at[4]:at[5]], 0)
		if err == nil && layout.open() != nil {
			err = errors.New("an array there needs a length")
		}
		if err != nil {
			line := 1 + strings.Count(source[:at[0]], "\n")
			if line > k.lastLine() {
				line = 0
			}
			const format = "the size of %s must be known, to see whether it fits in workgroup memory: %v"
			return 0, k.fault(line, format, source[at[2]:at[3]], err)
		}
		total += layout.Size
	}
	return total, nil
}
