package shader

import (
	"regexp"
	"strings"
)

var (
	blankLines = regexp.MustCompile(`\n{3,}`)
	// languageExtensions are the parts of standard WGSL that a browser may lack, and the signs of their use.
	languageExtensions = []struct {
		name string
		sign *regexp.Regexp
	}{
		{"subgroup_id", regexp.MustCompile(`@builtin\s*\(\s*(?:subgroup_id|num_subgroups)\b`)},
		{"linear_indexing", regexp.MustCompile(`@builtin\s*\(\s*(?:global_invocation|workgroup)_index\b`)},
	}
)

// Standard gives a module, which must not guard its loops, as WGSL that a browser takes as it is.
func (m *Module) Standard() (string, error) {
	if m.Features.Has(Matrices) {
		return "", m.Lacking(Matrices, `which standard WGSL lacks: Path("exact") has kernels that do without`)
	}
	var text strings.Builder
	if m.Features.Has(F16) {
		text.WriteString("enable f16;\n")
	}
	if m.Features.Has(Subgroups) {
		// A browser cannot prove that a branch is the same for a whole subgroup, and the runtimes do not ask.
		text.WriteString("enable subgroups;\ndiagnostic(off, subgroup_uniformity);\n")
	}
	if m.Features.Has(PackedDot) {
		text.WriteString("requires packed_4x8_integer_dot_product;\n")
	}
	for _, extension := range languageExtensions {
		if extension.sign.MatchString(m.Source) {
			text.WriteString("requires " + extension.name + ";\n")
		}
	}
	text.WriteString("\n")
	// Comments go by their lines' numbers, so the lines of a loop's later turns are broken only afterwards.
	const laterBreak = "\v"
	source, err := m.Kernel.unroll(m.rolled, laterBreak)
	if err != nil {
		return "", err
	}
	lines := strings.Split(strings.TrimPrefix(source, enabling(m.Features)), "\n")
	comments := m.Kernel.lineComments()
	for i, line := range lines {
		if comment, ok := comments[i]; ok && strings.TrimSpace(line) == "" {
			line = comment
		} else if ok {
			line = strings.TrimRight(line, " \t\r") + " " + strings.TrimSpace(comment)
		}
		for part := range strings.SplitSeq(line, laterBreak) {
			text.WriteString(strings.TrimRight(part, " \t\r") + "\n")
		}
	}
	return strings.TrimSpace(blankLines.ReplaceAllString(text.String(), "\n\n")) + "\n", nil
}

// lineComments gives what follows the code on each line, by its index, if that is a // comment and no header line.
func (k *Kernel) lineComments() map[int]string {
	comments, code := map[int]string{}, strings.Split(k.code, "\n")
	for i, line := range strings.Split(k.Source, "\n") {
		rest := line[len(strings.TrimRight(code[i], " \t\r")):]
		if text := strings.TrimSpace(rest); strings.HasPrefix(text, "//") && !strings.HasPrefix(text, "//!") {
			comments[i] = strings.TrimRight(rest, "\r")
		}
	}
	return comments
}
