package gguf

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

func inLayer(layer int, name string) string { return "blk." + strconv.Itoa(layer) + "." + name }

// cutLayer splits "blk.3.attn_q.weight" into "3" and "attn_q.weight".
func cutLayer(name string) (layer, rest string, ok bool) {
	if rest, ok = strings.CutPrefix(name, "blk."); !ok {
		return "", name, false
	}
	return strings.Cut(rest, ".")
}

// take removes a tensor and returns it, or nil.
func (t *translation) take(name string) *weights.Tensor {
	defer delete(t.stored, name)
	return t.stored[name]
}

func (t *translation) dropLayers(from, to int) {
	maps.DeleteFunc(t.stored, func(name string, _ *weights.Tensor) bool {
		number, _, _ := cutLayer(name)
		layer, err := strconv.Atoi(number)
		return err == nil && from <= layer && layer < to
	})
}

// change replaces the tensors with these names in every layer.
func (t *translation) change(changed func(*weights.Tensor) *weights.Tensor, names ...string) {
	for name, x := range t.stored {
		if _, rest, ok := cutLayer(name); ok && slices.Contains(names, rest) {
			t.stored[name] = changed(x)
		}
	}
}

// removeNormOffset undoes the converter's adding of one to the weights of norms that multiply by 1 + weight.
func (t *translation) removeNormOffset() {
	for name, x := range t.stored {
		if hasNormOffset(name) {
			t.stored[name] = x.Mapped("minus one", func(weight float32) float32 { return weight - 1 })
		}
	}
}

func hasNormOffset(name string) bool {
	return strings.HasSuffix(name, "norm.weight") && !strings.HasSuffix(name, ".ssm_norm.weight")
}

// length is the number of a matrix's rows, or of a vector's elements.
func length(x *weights.Tensor) int {
	if len(x.Shape) == 1 {
		return x.Shape[0]
	}
	return x.Rows()
}

// regrouped reorders rows, or a vector's elements. After the first skip, each
// run of them is an [outer, inner] grid of groups of size rows, which it transposes.
func (t *translation) regrouped(x *weights.Tensor, skip, outer, inner, size int) *weights.Tensor {
	rows := length(x)
	if left := rows - skip; skip < 0 || min(left, outer, inner, size) < 1 || left%outer != 0 || left/outer%inner != 0 || left/outer/inner%size != 0 {
		t.fail("tensor %s has shape %v, which does not fit the heads that the metadata states", x.Name, x.Shape)
		return x
	}
	order := make([]int, rows)
	for row := range order {
		order[row] = row
		if row >= skip {
			group := (row - skip) / size % (outer * inner)
			order[row] += (group%outer*inner + group/outer - group) * size
		}
	}
	if len(x.Shape) == 1 {
		return x.Reshaped(rows, 1).TakeRows(order).Reshaped(rows)
	}
	return x.TakeRows(order)
}

// part is some rows of a fused tensor.
type part struct {
	name string
	rows int
}

// split replaces a fused tensor, if there is one, with its parts.
func (t *translation) split(name string, parts ...part) {
	x, from := t.take(name), 0
	if x == nil {
		return
	}
	for _, p := range parts {
		if p.rows < 0 || p.rows > length(x)-from {
			from = -1
			break
		}
		t.stored[p.name], from = x.RowRange(from, from+p.rows), from+p.rows
	}
	if from != length(x) {
		t.fail("tensor %s has shape %v, which does not fit the heads that the metadata states", name, x.Shape)
	}
}

func (t *translation) splitQKV(d dimensions) {
	for layer, kvHeads := range d.kvHeads {
		t.splitLayerQKV(layer, d.heads*d.headSize, kvHeads*d.headSize)
	}
}

func (t *translation) splitLayerQKV(layer, queryRows, keyRows int) {
	for _, kind := range []string{".weight", ".bias"} {
		name := func(module string) string { return inLayer(layer, module+kind) }
		t.split(name("attn_qkv"), part{name("attn_q"), queryRows}, part{name("attn_k"), keyRows}, part{name("attn_v"), keyRows})
	}
}

// renameTensors moves the tensors into Weights. One with an unknown name keeps it, and so is reported as unused.
func (t *translation) renameTensors(f family) {
	for name, x := range t.stored {
		t.Weights.Put(x.Renamed(f.names.translate(name)))
	}
}

func (n naming) translate(name string) string {
	if name == "output.weight" {
		return cmp.Or(n.head, "lm_head") + ".weight"
	}
	prefix, table := n.prefix, n.outer
	layer, rest, ok := cutLayer(name)
	if ok {
		prefix, table = prefix+n.layers+layer+".", n.inner
	}
	if whole, ok := table[rest]; ok {
		return prefix + whole
	}
	kind := path.Ext(rest)
	if module, ok := table[strings.TrimSuffix(rest, kind)]; ok {
		return prefix + module + kind
	}
	return name
}
