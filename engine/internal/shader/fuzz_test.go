package shader

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// Whatever a file holds, reading it ends in a kernel or an error, and a module keeps the kernel's lines.
func FuzzParse(f *testing.F) {
	files, err := filepath.Glob("../../testdata/kernels/*.wgsl")
	require.NoError(f, err)
	require.NotEmpty(f, files)
	for _, file := range files {
		source, err := ReadFile(file)
		require.NoError(f, err)
		f.Add(source)
		f.Add(source + "\n//! grid main: T\n//! uniform shape.sizes = T, 1, 2\n//! holds filters u8\n//! bind A x")
	}
	f.Add(Builtin("norm").Source)
	f.Fuzz(func(t *testing.T, source string) {
		if draft, err := Draft("k", source); err == nil && !HasHeader(source) {
			source += draft.Recognise().String()
		}
		k, err := Parse("k", source)
		if err != nil || k.CheckHeader([]string{"linear", "norm"}) != nil {
			return
		}
		module, err := k.Specialise(Values{"N": Of(8), "K": Of(8)}, nil, false)
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, strings.Count(module.Source, "\n"), strings.Count(source, "\n"))
		batch := Values{"T": Of(1), "KEYS": Of(1), "SPAN": Of(1)}
		_, _ = module.Grids(batch)
		_, _ = module.Uniforms(batch)
		for _, b := range module.Bindings[:len(k.bindings)] {
			if data, err := b.Encode([]float32{1, 2, 3, 4}); err == nil {
				values, err := b.Decode(data, 4)
				require.NoError(t, err)
				require.Equal(t, []float32{1, 2, 3, 4}, values)
			}
		}
	})
}
