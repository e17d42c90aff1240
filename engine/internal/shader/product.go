package shader

import (
	"regexp"
	"slices"
	"strings"
)

var (
	productFields = regexp.MustCompile(
		`^\{\s*M\s*:\s*u32\s*,\s*N\s*:\s*u32\s*,\s*K\s*:\s*u32\s*,\s*alpha\s*:\s*f32\s*,\s*transpose_b\s*:\s*u32\b`)
	workgroupSize = regexp.MustCompile(`@\s*workgroup_size\s*\(([^)]*)\)`)
	rowsAlongY    = regexp.MustCompile(`\brow\s*=\s*\w+\.y\s*;|\.y\s*\*\s*TILE_M\b`)
	rowsAlongX    = regexp.MustCompile(`\brow\s*=\s*\w+\.x\s*;|\.x\s*\*\s*TILE_M\b`)
)

// Recognise describes a Draft as far as its interface tells. That of Doppler's products tells all: a uniform with M, N,
// K, alpha and transpose_b, and floats in A, B and C, for C = alpha A Bᵀ. Their tiling constants give the grid, and
// one with other constants is left without.
func (k *Kernel) Recognise() Description {
	d := Description{Signed: true}
	uniform := k.productUniform()
	if uniform == "" {
		return d
	}
	d.Op = "linear"
	d.Lines = []string{"bind A x", "bind B w", "bind C y"}
	for _, field := range []string{"M = T", "N = N", "K = K", "alpha = 1", "transpose_b = 1"} {
		d = d.With("uniform %s.%s", uniform, field)
	}
	if len(k.entries) != 1 {
		return d
	}
	has := func(name string) bool {
		return slices.ContainsFunc(k.constants, func(c declared) bool { return c.name == name })
	}
	switch {
	case has("TILE_M") && has("TILE_N"):
		d.Grid = []string{"groups(T, TILE_M)", "groups(N, TILE_N)"}
	case has("TILE_SIZE") && k.sizedBy("TILE_SIZE,TILE_SIZE"):
		d.Grid = []string{"groups(T, TILE_SIZE)", "groups(N, TILE_SIZE)"}
	case k.sizedBy("WORKGROUP_SIZE") && !k.reads(uniform, "M") && !slices.ContainsFunc(k.constants, sharesColumns):
		d.Grid = []string{"N"}
		d = d.With("require %s", oneRow).With("require WORKGROUP_SIZE == pow2(WORKGROUP_SIZE)")
	}
	if len(d.Grid) == 2 && rowsAlongY.MatchString(k.code) && !rowsAlongX.MatchString(k.code) {
		slices.Reverse(d.Grid)
	}
	// Past its bound, such a kernel writes nothing, or overruns its workgroup memory.
	for _, name := range k.Overrides() {
		if has("MAX_" + name) {
			d = d.With("require %s <= MAX_%[1]s", name)
		}
	}
	return d
}

// productUniform is the name of the uniform, if the kernel has the interface of Doppler's products.
func (k *Kernel) productUniform() string {
	if len(k.bindings) != 4 {
		return ""
	}
	for name, access := range map[string]Access{"A": Read, "B": Read, "C": Write} {
		b := k.binding(name)
		if b == nil || b.Access != access || !slices.Contains([]string{"f32", "f16"}, k.scalarOf(b.Type)) {
			return ""
		}
	}
	for _, b := range k.bindings {
		if b.Access == Uniform && productFields.MatchString(k.types[b.Type]) {
			return b.Variable
		}
	}
	return ""
}

// sizedBy reports whether a workgroup's size is written so, but for spaces and trailing ones.
func (k *Kernel) sizedBy(sizes string) bool {
	match := workgroupSize.FindStringSubmatch(k.code)
	if match == nil {
		return false
	}
	rest, ok := strings.CutPrefix(strings.Join(strings.Fields(match[1]), ""), sizes)
	return ok && strings.Trim(rest, ",1u") == ""
}

func (k *Kernel) reads(variable, field string) bool {
	return regexp.MustCompile(`\b` + variable + `\s*\.\s*` + field + `\b`).MatchString(k.code)
}

func sharesColumns(c declared) bool { return strings.Contains(c.name, "COL") }
