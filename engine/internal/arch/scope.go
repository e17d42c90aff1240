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
	preset   *preset
	adapters *attached
	prefix   string // of the model's names in this checkpoint, such as "model."
	layer    string // such as "layers.3.", or empty outside the layers
}

func newScope(store *Store, p *preset, adapters *attached) *scope {
	s, names := &scope{Store: store, preset: p, adapters: adapters, prefix: p.Prefixes[0]}, store.set.Names()
	for _, prefix := range p.Prefixes {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix+p.Layers) }) {
			s.prefix = prefix
			break
		}
	}
	return s
}

func (s *scope) enter(layer int) {
	s.layer = ""
	if layer != graph.NoLayer {
		s.layer = s.preset.Layers + strconv.Itoa(layer) + "."
	}
}

func (s *scope) fullName(name string) string { return s.prefix + s.layer + name }

// aliases lists what other checkpoints of the family, and adapters, may call something in the current layer.
func (s *scope) aliases(name string) []string {
	names := []string{s.layer + name}
	for _, prefix := range s.preset.Prefixes {
		if prefix != "" {
			names = append(names, prefix+s.layer+name)
		}
	}
	return names
}

func (s *scope) has(name string) bool { return s.set.Has(s.fullName(name)) }

// skip lets the checkpoint hold tensors that the model has no use for.
func (s *scope) skip(names ...string) {
	for _, name := range names {
		s.known[s.fullName(name)] = true
		s.adapters.skip(s.aliases(name))
	}
}

func (s *scope) get(name string, kind Kind, shape ...int) *weights.Tensor {
	return s.adapted(name, s.stored(s.fullName(name), shape...), kind)
}

// getTransposed returns as [out, in] a matrix that is stored as [in, out].
func (s *scope) getTransposed(name string, out, in int) *weights.Tensor {
	return s.adapted(name, s.stored(s.fullName(name), in, out).Transposed(), Matrix)
}

// adapted uses a stored weight, or the one that an adapter holds in its place.
func (s *scope) adapted(name string, t *weights.Tensor, kind Kind) *weights.Tensor {
	w := Weight{Name: s.fullName(name), Aliases: s.aliases(name), Tensor: t, Kind: kind}
	return s.use(w, s.adapters.fitted(s.adapters.whole(w.Aliases, nil), w)).Tensor
}

// vocabulary returns the embedding table and the output head, both [tokens, width]. Tied ones may be stored under
// either name or both. If both are stored and they differ, each is used, as transformers does.
// The head is nil if it is neither wanted nor there.
func (s *scope) vocabulary(tableName string, tokens, width int, tied, wanted bool) (table, head *weights.Tensor) {
	t := Weight{Name: s.fullName(tableName), Aliases: s.aliases(tableName), Kind: Table}
	h := Weight{Name: "lm_head.weight", Aliases: s.aliases("lm_head.weight"), Kind: Table}
	if nested := strings.TrimSuffix(s.prefix, "model.") + h.Name; s.set.Has(nested) {
		h.Name = nested
	}
	if s.set.Has(h.Name) || wanted && !tied {
		h.Tensor = s.stored(h.Name, tokens, width)
	}
	if t.Tensor = h.Tensor; !tied || h.Tensor == nil || s.set.Has(t.Name) {
		t.Tensor = s.stored(t.Name, tokens, width)
	}
	a := s.adapters
	if tied && (h.Tensor == nil || sameData(t.Tensor, h.Tensor)) {
		table, head = s.useTied(t, h)
	} else {
		table = s.use(t, a.fitted(a.whole(t.Aliases, nil), t)).Tensor
		if h.Tensor != nil {
			head = s.use(h, a.fitted(a.whole(h.Aliases, nil), h)).Tensor
		}
	}
	if head != nil && head.Rows() != table.Rows() {
		fail("with its adapters the model has embeddings for %d tokens, but an output head for %d; "+
			"an adapter that adds tokens must hold both", table.Rows(), head.Rows())
	}
	return table, head
}

// useTied uses a table and a head that share their data. The head follows the table unless an adapter parts them.
func (s *scope) useTied(t, h Weight) (table, head *weights.Tensor) {
	a := s.adapters
	wholeTable := a.fitted(a.whole(t.Aliases, h.Aliases), t)
	wholeHead := a.fitted(a.whole(h.Aliases, t.Aliases), t)
	t = s.use(t, wholeTable)
	if wholeTable != nil && wholeHead != nil && wholeTable.Rows() == wholeHead.Rows() && sameData(wholeTable, wholeHead) {
		wholeHead = t.Tensor
	}
	h.Tensor = t.Base()
	return t.Tensor, s.use(h, wholeHead).Tensor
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
