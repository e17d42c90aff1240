package arch_test

// The tests of package arch build the built-in families, which they cannot import, since those import it.
import _ "github.com/dopplernb/dopplernb/engine/internal/arch/families"
