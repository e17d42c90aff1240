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

// store hands a checkpoint's weights to a family, by their names within the current layer, and keeps count of them.
type store struct {
	set     *weights.Set
	preset  *preset
	replace func(Weight) *weights.Tensor

	prefix string // of the model's names in this checkpoint, such as "model."
	scope  string // such as "layers.3.", or empty outside the layers

	*usage
}

// usage is what has been taken from a checkpoint, by all the graphs of a model.
type usage struct {
	used   []Weight
	byName map[string]*weights.Tensor // of used
	known  map[string]bool            // used, or knowingly left out
}

func newStore(source Source, p *preset) *store {
	s := store{set: source.Weights, replace: source.Replace, usage: &usage{byName: map[string]*weights.Tensor{}, known: map[string]bool{}}}
	return s.namedBy(p)
}

// namedBy returns a store of the same weights, under a preset's prefixes and layers.
func (s store) namedBy(p *preset) *store {
	s.preset, s.prefix, s.scope = p, p.Prefixes[0], ""
	names := s.set.Names()
	for _, prefix := range p.Prefixes {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, prefix+p.Layers) }) {
			s.prefix = prefix
			break
		}
	}
	return &s
}

func (s *store) enter(layer int) {
	s.scope = ""
	if layer != graph.NoLayer {
		s.scope = s.preset.Layers + strconv.Itoa(layer) + "."
	}
}

func (s *store) fullName(name string) string { return s.prefix + s.scope + name }

func (s *store) has(name string) bool { return s.set.Has(s.fullName(name)) }

// skip lets the checkpoint hold tensors that the model has no use for.
func (s *store) skip(names ...string) {
	for _, name := range names {
		s.known[s.fullName(name)] = true
	}
}

// get returns a weight that must have the given shape.
func (s *store) get(name string, kind Kind, shape ...int) *weights.Tensor {
	name = s.fullName(name)
	return s.use(name, s.stored(name, shape...), kind)
}

// getTransposed returns as [out, in] a matrix that is stored as [in, out].
func (s *store) getTransposed(name string, out, in int) *weights.Tensor {
	name = s.fullName(name)
	return s.use(name, s.stored(name, in, out).Transposed(), Matrix)
}

// stored returns a tensor as the checkpoint has it. Axes of length one do not count, since formats differ in keeping them.
func (s *store) stored(fullName string, shape ...int) *weights.Tensor {
	if !s.set.Has(fullName) {
		fail("%s lacks the tensor %s, which a %s model with this config needs; check that the download is whole and that config.json belongs to it",
			s.set.Source, fullName, s.preset.Name)
	}
	t, err := s.set.Get(fullName)
	check(err)
	if !slices.Equal(squeezed(t.Shape), squeezed(shape)) {
		fail("%s: tensor %s has shape %v, but the config needs %v", s.set.Source, fullName, t.Shape, shape)
	}
	s.known[fullName] = true
	return t.Reshaped(shape...)
}

func squeezed(shape []int) []int {
	return slices.DeleteFunc(slices.Clone(shape), func(length int) bool { return length == 1 })
}

// use lets the caller of Build replace a weight, and lists it.
func (s *store) use(fullName string, t *weights.Tensor, kind Kind) *weights.Tensor {
	if earlier := s.byName[fullName]; earlier != nil {
		return earlier
	}
	w := Weight{Name: fullName, Tensor: t, Kind: kind}
	if s.replace != nil {
		w.Tensor = s.replace(w)
		if !slices.Equal(squeezed(w.Tensor.Shape), squeezed(t.Shape)) {
			fail("weight %s has shape %v, so a tensor of shape %v cannot replace it", fullName, t.Shape, w.Tensor.Shape)
		}
		w.Tensor = w.Tensor.Reshaped(t.Shape...)
	}
	s.used, s.byName[fullName] = append(s.used, w), w.Tensor
	return w.Tensor
}

func (s *store) unused() []string {
	return slices.DeleteFunc(s.set.Names(), func(name string) bool { return s.known[name] || s.preset.ignores(name) })
}

// vocabulary returns the embedding table and the output head, both [tokens, width]. Tied ones may be stored under
// either name or both. If both are stored and they differ, each is used, as transformers does.
// The head is nil if it is neither wanted nor there.
func (s *store) vocabulary(tableName string, tokens, width int, tied, wanted bool) (table, head *weights.Tensor) {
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
