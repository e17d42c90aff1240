package stdlib

import (
	"go/token"
	"go/types"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/kernel/internal/cell/check"
)

// TestEveryNameHasCode compares the export data with the symbol tables and the generic source.
func TestEveryNameHasCode(t *testing.T) {
	importer := check.NewScope(Packages()).Importer
	var missing []string
	for _, bound := range Packages() {
		pkg, err := importer.Import(bound.Path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			object := pkg.Scope().Lookup(name)
			_, found := importer.Symbol(object)
			switch object := object.(type) {
			case *types.Const:
				found = true
			case *types.Func:
				found = found || importer.Bodies[object].Syntax != nil
			case *types.TypeName:
				named, isNamed := object.Type().(*types.Named)
				found = found || !isNamed || named.NumMethods() == 0 || !importer.IsCompiled(object)
			}
			if !found && token.IsExported(name) {
				missing = append(missing, bound.Path+"."+name)
			}
		}
	}
	// docs/go-differences.md has the same list.
	assert.Equal(t, []string{
		"crypto/hkdf.Expand", "crypto/hkdf.Extract", "crypto/hkdf.Key", "crypto/pbkdf2.Key", "database/sql.Null",
		"hash/maphash.Comparable", "hash/maphash.WriteComparable", "runtime.AddCleanup", "weak.Make", "weak.Pointer",
	}, missing)
}
