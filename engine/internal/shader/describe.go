package shader

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Description is a header that stands apart from a kernel's source, which can so stay as its author wrote it.
// As text it goes after the source, so that no line's number changes, and a saved path needs no other keys for it.
type Description struct {
	File  string // where the source came from, if from a file
	Op    string
	Entry string
	Grid  []string // replaces the source's own
	Lines []string // any others, without their "//! "
	// Signed makes an override such as "override N = 64" an i32, as WGSL does, and not a u32, as kernels here expect.
	Signed bool
}

// With returns the description with one more line.
func (d Description) With(format string, args ...any) Description {
	d.Lines = append(slices.Clone(d.Lines), fmt.Sprintf(format, args...))
	return d
}

// String is the text that follows the source. It is empty if there is nothing to say.
func (d Description) String() string {
	var lines []string
	if d.Signed {
		lines = append(lines, "integers i32")
	}
	if d.Op != "" {
		lines = append(lines, "op "+d.Op)
	}
	if grid := strings.Join(d.Grid, ", "); d.Grid != nil && d.Entry != "" {
		lines = append(lines, "grid "+d.Entry+": "+grid)
	} else if d.Grid != nil {
		lines = append(lines, "grid "+grid)
	}
	if lines = append(lines, d.Lines...); lines == nil && d.File == "" {
		return ""
	}
	text := "\n"
	for _, line := range slices.Concat([]string{"described " + d.File}, lines) {
		text += "//! " + strings.TrimSpace(lineBreaks.Replace(line)) + "\n"
	}
	return text
}

var (
	lineBreaks    = strings.NewReplacer("\n", " ", "\r", " ")
	describedLine = regexp.MustCompile(`(?m)^//! described\b`)
	ownHeader     = regexp.MustCompile(`(?m)^[ \t]*//![ \t]*(?:op[ \t]+\w+[ \t\r]*$|grid\b)`)
	// headerNotProse finds the lines that a user may add to a foreign file without giving it a whole header.
	headerNotProse = regexp.MustCompile(`^(?:tune [A-Z_]+\w* +\d|arithmetic f\d+\s*$|require [A-Z_].*[=<>])`)
	calledName     = regexp.MustCompile(`([A-Za-z_]\w*)\s*\(`)
)

// HasHeader reports whether a source was written for this engine. Others use "//!" for plain comments.
func HasHeader(source string) bool {
	return ownHeader.MatchString(strings.TrimPrefix(source, byteOrderMark))
}

// Draft parses a source that has no header, with a pass for each entry point, for a compiler to find its faults.
func Draft(name, source string) (*Kernel, error) {
	d := Description{Signed: true}
	for _, entry := range entries(blank(source)) {
		d = d.With("grid %s: 1", entry)
	}
	if d.Lines == nil {
		d.Grid = []string{"1"} // for Parse to say what is wrong
	}
	return Parse(name, source+d.String())
}

func entries(code string) []string {
	var names []string
	for _, match := range entryPoint.FindAllStringSubmatch(code, -1) {
		if strings.Contains(match[1], "@compute") {
			names = append(names, match[2])
		}
	}
	return names
}

// headerStart finds any description, and returns the offset from which "//!" starts a header line.
func (k *Kernel) headerStart(source string) int {
	at := describedLine.FindStringIndex(source)
	if at == nil {
		return 0
	}
	k.ownLines = max(1, k.line(at[0])-1)
	if k.Foreign = !HasHeader(source[:at[0]]); k.Foreign {
		return at[0]
	}
	return 0
}

// findWords notes the names that may have to be linked in. A foreign kernel's variables are all its own, and any
// kernel's may be named like a function of the library's.
func (k *Kernel) findWords() {
	if !k.Foreign {
		for _, word := range identifier.FindAllString(k.code, -1) {
			if !strings.HasPrefix(shared()[word].text, "fn ") {
				k.words[word] = true
			}
		}
	}
	for _, match := range calledName.FindAllStringSubmatch(k.code, -1) {
		k.words[match[1]] = true
	}
}

// describe reads the two lines that only a Description has.
func (k *Kernel) describe(verb, rest string) error {
	switch {
	case verb == "described":
		k.File, k.regrid = cmp.Or(rest, k.File), true
	case rest == "i32":
		k.signedOverrides = true
	default:
		return fmt.Errorf("an integers line says i32, not %q", rest)
	}
	return nil
}

// Untyped reports whether an override's type hangs on Description.Signed.
func (k *Kernel) Untyped() bool {
	return slices.ContainsFunc(k.constants, func(c declared) bool { return c.override && c.kind == "" && c.hasDefault })
}
