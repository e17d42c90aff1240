package gpu

import (
	"debug/elf"
	"io"
	"os"
	"slices"
)

// isCutShort reports whether a file is the start of a longer library, as after a copy that was interrupted.
// Linux's loader maps the missing part all the same, and the process dies when that is touched.
// Any other fault is left for the loader to name.
func isCutShort(file string, size int64) bool {
	f, err := os.Open(file)
	if err != nil {
		return false
	}
	defer f.Close()
	magic := make([]byte, len(elf.ELFMAG))
	if _, err := io.ReadFull(f, magic); err != nil || string(magic) != elf.ELFMAG {
		return false
	}
	parsed, err := elf.NewFile(f)
	if err != nil {
		return true // the table of sections comes last
	}
	return slices.ContainsFunc(parsed.Progs, func(p *elf.Prog) bool { return p.Off+p.Filesz > uint64(size) })
}
