package arch

import (
	"bytes"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"weak"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// scope is a store as a transformer sees it: by names within the checkpoint's prefix and the current layer.
type scope struct {
	*Store
	preset *preset
	prefix string // of the model's names in this checkpoint, such as "model."
	layer  string // such as "layers.3.", or empty outside the layers
}

func newScope(store *Store, p *preset) *scope {
	names := store.set.Names()
	for _, prefix := range p.Prefixes {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix+p.Layers) }) {
			return &scope{Store: store, preset: p, prefix: prefix}
		}
	}
	return &scope{Store: store, preset: p, prefix: p.Prefixes[0]}
}

func (s *scope) enter(layer int) {
	s.layer = ""
	if layer != graph.NoLayer {
		s.layer = s.preset.Layers + strconv.Itoa(layer) + "."
	}
}

func (s *scope) fullName(name string) string { return s.prefix + s.layer + name }

func (s *scope) has(name string) bool { return s.set.Has(s.fullName(name)) }

// skip lets the checkpoint hold tensors that the model has no use for.
func (s *scope) skip(names ...string) {
	for _, name := range names {
		s.known[s.fullName(name)] = true
	}
}

func (s *scope) get(name string, kind Kind, shape ...int) *weights.Tensor {
	return s.Get(s.fullName(name), kind, shape...)
}

// getTransposed returns as [out, in] a matrix that is stored as [in, out].
func (s *scope) getTransposed(name string, out, in int) *weights.Tensor {
	name = s.fullName(name)
	return s.use(name, s.stored(name, in, out).Transposed(), Matrix)
}

// vocabulary returns the embedding table and the output head, both [tokens, width]. Tied ones may be stored under
// either name or both. If both are stored and they differ, each is used, as transformers does.
// The head is nil if it is neither wanted nor there.
func (s *scope) vocabulary(tableName string, tokens, width int, tied, wanted bool) (table, head *weights.Tensor) {
	tableName, headName := s.fullName(tableName), "lm_head.weight"
	if nested := strings.TrimSuffix(s.prefix, "model.") + headName; s.set.Has(nested) {
		headName = nested
	}
	if s.set.Has(headName) || wanted && !tied {
		head = s.stored(headName, tokens, width)
	}
	if table = head; !tied || head == nil || s.set.Has(tableName) {
		table = s.stored(tableName, tokens, width)
	}
	shared := tied && (head == nil || sameData(table, head))
	table = s.use(tableName, table, Table)
	if shared {
		head = table
	}
	if head != nil {
		head = s.use(headName, head, Table)
	}
	return table, head
}

// compared remembers sameData's answers for as long as the tensors live, so that only the first Build reads them.
var compared sync.Map

func sameData(a, b *weights.Tensor) bool {
	if a == b || a.Type != b.Type {
		return a == b
	}
	key := [2]weak.Pointer[weights.Tensor]{weak.Make(a), weak.Make(b)}
	if answer, ok := compared.Load(key); ok {
		return answer == true
	}
	const step = 4096
	same := true
	for from := 0; same && from < a.Rows(); from += step {
		to := min(from+step, a.Rows())
		same = bytes.Equal(a.ReadRows(from, to), b.ReadRows(from, to))
		b.RowRange(from, to).Evict()
	}
	compared.Store(key, same)
	runtime.AddCleanup(b, compared.Delete, any(key))
	return same
}
