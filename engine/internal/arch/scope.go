package arch

import (
	"bytes"
	"cmp"
	"regexp"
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
	layers   string // before a layer's number, such as "layers."
	layer    string // such as "layers.3.", or empty outside the layers

	prefixes []string // that other checkpoints of the family, and adapters, may have
	ignored  []string // patterns of what the family is meant to leave unused
}

// wholeMark begins a name that has neither the checkpoint's prefix nor the layer's put before it.
const wholeMark = "/"

func newScope(store *Store, p *preset, adapters *attached) *scope {
	s := &scope{Store: store, preset: p, adapters: adapters, prefixes: p.Prefixes, layers: p.Layers}
	names := store.set.Names()
	prefix, layers := commonestLayers(names)
	if len(s.prefixes) == 0 {
		s.prefixes = []string{prefix}
	}
	s.prefix, s.layers, s.ignored = s.prefixes[0], cmp.Or(s.layers, layers), slices.Clone(p.Ignored)
	for _, prefix := range s.prefixes {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix+s.layers) }) {
			s.prefix = prefix
			break
		}
	}
	return s
}

var layerName = regexp.MustCompile(`^((?:[^.]+\.)*?)([^.]+\.)\d+\.`)

// commonestLayers finds what stands before the layers' numbers in most names, as "gpt_neox." and "layers." do.
func commonestLayers(names []string) (prefix, layers string) {
	counts, most := map[string]int{}, 0
	for _, name := range names {
		if parts := layerName.FindStringSubmatch(name); parts != nil {
			key := parts[1] + parts[2]
			counts[key]++
			if counts[key] > most {
				prefix, layers, most = parts[1], parts[2], counts[key]
			}
		}
	}
	return prefix, layers
}

func (s *scope) ignores(name string) bool {
	return slices.ContainsFunc(s.ignored, func(pattern string) bool { return graph.Matches(pattern, name) })
}

func (s *scope) enter(layer int) {
	s.layer = ""
	if layer != graph.NoLayer {
		s.layer = s.layers + strconv.Itoa(layer) + "."
	}
}

func (s *scope) fullName(name string) string {
	if whole, ok := strings.CutPrefix(name, wholeMark); ok {
		return whole
	}
	return s.prefix + s.layer + name
}

// aliases lists what other checkpoints of the family, and adapters, may call something in the current layer.
func (s *scope) aliases(name string) []string {
	if strings.HasPrefix(name, wholeMark) {
		return []string{s.fullName(name)}
	}
	names := []string{s.layer + name}
	for _, prefix := range s.prefixes {
		if prefix != "" {
			names = append(names, prefix+s.layer+name)
		}
	}
	return names
}

func (s *scope) has(name string) bool { return s.set.Has(s.fullName(name)) }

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
func (s *scope) vocabulary(
	tableName, headName string, tokens, width int, tied, wanted bool,
) (table, head *weights.Tensor) {
	t := Weight{Name: s.fullName(tableName), Aliases: s.aliases(tableName), Kind: Table}
	h := Weight{Name: strings.TrimPrefix(headName, wholeMark), Aliases: s.aliases(headName), Kind: Table}
	if nested := strings.TrimSuffix(s.prefix, "model.") + h.Name; s.set.Has(nested) {
		h.Name = nested
	}
	if s.set.Has(h.Name) || wanted && !tied {
		h.Tensor = s.stored(h.Name, tokens, width)
	}
	t.Tensor = h.Tensor
	if !tied || h.Tensor == nil || s.set.Has(t.Name) {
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
		Fail("with its adapters the model has embeddings for %d tokens, but an output head for %d; "+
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
	bothHeld := wholeTable != nil && wholeHead != nil
	if bothHeld && wholeTable.Rows() == wholeHead.Rows() && sameData(wholeTable, wholeHead) {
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
