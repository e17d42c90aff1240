package shader

import (
	"regexp"
	"slices"
	"strings"
)

var (
	wgslDirective  = regexp.MustCompile(`\b(enable|requires)\s+([\w\s,]*);`)
	diagnosticRule = regexp.MustCompile(`@\s*diagnostic\s*\([\w\s,.]*\)|(?m:^|;)[ \t]*diagnostic\s*\([\w\s,.]*\)\s*;`)

	// extensions lists what each directive may name: all that bears on a compute kernel.
	extensions = map[string][]string{
		"enable": {"f16", "subgroups", "wgpu_cooperative_matrix"},
		"requires": {
			"linear_indexing", "packed_4x8_integer_dot_product", "pointer_composite_access",
			"readonly_and_readwrite_storage_textures", "subgroup_id", "subgroup_uniformity",
			"uniform_buffer_standard_layout", "unrestricted_pointer_parameters",
		},
	}
)

// dropDirectives blanks the kernel's directives, since no runtime takes them all as a browser does. A module gets
// those that its final source needs. Diagnostic rules only quiet a browser's checks, which the runtimes do not make.
func (k *Kernel) dropDirectives() error {
	mentioned := func(word string) bool { return strings.Contains(k.code, word) }
	if !slices.ContainsFunc([]string{"enable", "requires", "diagnostic"}, mentioned) {
		return nil // as for most kernels, and far sooner than by the patterns
	}
	for _, at := range wgslDirective.FindAllStringSubmatchIndex(k.code, -1) {
		verb := k.code[at[2]:at[3]]
		for _, name := range identifier.FindAllString(k.code[at[4]:at[5]], -1) {
			if known := extensions[verb]; !slices.Contains(known, name) {
				return k.fault(k.line(at[0]), "%s takes %s, not %s", verb, strings.Join(known, ", "), name)
			}
		}
	}
	k.code = diagnosticRule.ReplaceAllStringFunc(k.code, func(rule string) string {
		if strings.HasPrefix(rule, ";") {
			return ";" + spaces(rule[1:])
		}
		return spaces(rule)
	})
	k.code = wgslDirective.ReplaceAllStringFunc(k.code, spaces)
	return nil
}

// spaces is as long as text, and has its lines.
func spaces(text string) string {
	blanked := []byte(text)
	for i, c := range blanked {
		if c != '\n' {
			blanked[i] = ' '
		}
	}
	return string(blanked)
}

// signs are the types, literals, functions and built-in values that show a feature's use. The group is their name.
// Each has clues, of which a source must hold one, since that is far quicker to rule out.
var signs = []struct {
	feature Features
	clues   []string
	pattern *regexp.Regexp
}{
	{F16, []string{"f16", "0h", "1h", "2h", "3h", "4h", "5h", "6h", "7h", "8h", "9h", ".h"}, regexp.MustCompile(
		`\b(f16|vec[234]h|mat[234]x[234]h|\d[\d.]*(?:[eE][-+]?\d+)?h)\b`)},
	{Subgroups, []string{"subgroup", "quad"}, regexp.MustCompile(
		`\b(subgroup(?:Add|All|And|Any|Ballot|Barrier|Broadcast|Elect|Exclusive|Inclusive|Max|Min|Mul|Or|Shuffle|Xor)\w*|` +
			`quad(?:Broadcast|Swap(?:X|Y|Diagonal)))\s*\(|(@builtin\s*\(\s*(?:subgroup_\w+|num_subgroups))`)},
	{PackedDot, []string{"8Packed", "pack4x"}, regexp.MustCompile(
		`\b(dot4[IU]8Packed|(?:un)?pack4x[IU]8(?:Clamp)?)\s*\(`)},
	{Matrices, []string{"coop"}, regexp.MustCompile(
		`\b(coop_mat\d+x\d+|coop(?:LoadT?|StoreT?|MultiplyAdd))\s*[<(]`)},
}

// use is the first sign of a feature in some code.
type use struct {
	name   string
	offset int
}

// uses finds the features that code uses. A name that it declares itself, such as a stand-in for dot4I8Packed, is none.
func uses(code string) map[Features]use {
	found := map[Features]use{}
	for _, sign := range signs {
		if !slices.ContainsFunc(sign.clues, func(clue string) bool { return strings.Contains(code, clue) }) {
			continue
		}
		own := map[string]bool{}
		for _, at := range sign.pattern.FindAllStringIndex(code, -1) {
			name := strings.TrimRight(code[at[0]:at[1]], "(< \t\r\n")
			if _, seen := own[name]; !seen {
				own[name] = declares(code, name)
			}
			if !own[name] {
				found[sign.feature] = use{name: name[strings.LastIndexAny(name, "( ")+1:], offset: at[0]}
				break
			}
		}
	}
	return found
}

func declares(code, name string) bool {
	quoted := regexp.QuoteMeta(name)
	declaration := regexp.MustCompile(`\b(?:fn|struct|alias|const|override|let|var)\s+` + quoted + `\b|\b` + quoted + `\s*:`)
	return declaration.MatchString(code)
}

func featuresOf(code string) Features {
	var all Features
	for feature := range uses(code) {
		all |= feature
	}
	return all
}

// enabling gives the directives that the current runtime wants for some features. It knows no line for subgroups.
// They share the source's first line, so that no line's number changes.
func enabling(features Features) string {
	var directives string
	if features&F16 != 0 {
		directives += "enable f16; "
	}
	if features&Matrices != 0 {
		directives += "enable wgpu_cooperative_matrix; "
	}
	return directives
}

// Lacking is the error for a module that needs a feature which a device does not have, at the line that first uses it.
// remedy says why it is missing, and what to do.
func (m *Module) Lacking(feature Features, remedy string) error {
	code := strings.TrimPrefix(m.Source, enabling(m.Features))
	first := uses(code)[feature]
	line := 1 + strings.Count(code[:first.offset], "\n")
	if line > m.Kernel.lastLine() {
		line = 0
	}
	if first.name == feature.String() {
		return m.Kernel.fault(line, "it uses %s, %s", feature, remedy)
	}
	return m.Kernel.fault(line, "it uses %s (%s), %s", feature, first.name, remedy)
}
