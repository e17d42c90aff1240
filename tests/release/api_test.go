package release

import (
	"fmt"
	"go/types"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/tests/release/internal/surface"
)

func TestTheAPIIsCompatible(t *testing.T) {
	require.NoError(t, watchSources())
	current, err := surface.API(root)
	require.NoError(t, err)
	broken, err := surface.Incompatible(read(t, "api.txt"), current)
	require.NoError(t, err)
	for _, message := range broken {
		t.Error(message)
	}
}

// The signatures are checked on the Go package. This shows that its names also reach cells, with no import.
func TestCellsSeeAllOfDoppler(t *testing.T) {
	released, err := surface.Parse(read(t, "api.txt"))
	require.NoError(t, err)
	var uses []string
	for _, flat := range released.Scope().Names() {
		name, inDoppler := strings.CutPrefix(flat, surface.FlatName("doppler", ""))
		if _, isType := released.Scope().Lookup(flat).(*types.TypeName); inDoppler && isType {
			uses = append(uses, "new(doppler."+name+")")
		} else if inDoppler {
			uses = append(uses, "doppler."+name)
		}
	}
	printed, err := surface.RunCell(binary(t), "fmt.Println(len([]any{"+strings.Join(uses, ",\n")+"}))")
	require.NoError(t, err)
	assert.Equal(t, "107\n", printed)
}

func TestCellsImportWhatTheyCould(t *testing.T) {
	var cell strings.Builder
	for _, path := range readLines(t, "imports.txt") {
		fmt.Fprintf(&cell, "import _ %q\n", path)
	}
	// Under its released path, doppler must be the package that needs no import, and not a twin of it.
	cell.WriteString(`import released "github.com/dopplernb/dopplernb/internal/bindings/doppler"
		var m *released.Model = new(doppler.Model)
		fmt.Printf("%T %v", m, released.Range(3).Floats())`)
	printed, err := surface.RunCell(binary(t), cell.String())
	require.NoError(t, err)
	assert.Equal(t, "*doppler.Model [0 1 2]", printed)
}

// These are aliases, so what %T prints depends on the name of the package behind each.
func TestDisplaysAndDataKeepTheirPrintedTypes(t *testing.T) {
	printed, err := surface.RunCell(binary(t), `fmt.Printf("%T %T %T %T %T",
		doppler.Markup{}, doppler.Figure{}, doppler.Labels{}, doppler.Tensor{}, doppler.Picture{})`)
	require.NoError(t, err)
	assert.Equal(t, "display.Bundle figure.Figure view.Labels tensor.Tensor picture.Picture", printed)
}

func TestTheMagicsRemain(t *testing.T) {
	current, err := surface.Magics(binary(t))
	require.NoError(t, err)
	requireKept(t, readLines(t, "magics.txt"), current)
}
