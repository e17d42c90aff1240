package webgpu

import (
	"reflect"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

func rotatedAlike(q, k *graph.Node) bool {
	_, rotated := q.Op.(graph.RoPE)
	return rotated && q != k && reflect.DeepEqual(q.Op, k.Op)
}

func cachedAlike(values, keys *graph.Node) bool {
	return graph.Is[graph.Append](values) && slices.Equal(values.Shape, keys.Shape) && ringSize(values) == ringSize(keys)
}

// takeFresh has attention append its one token's key and value, and norm and rotate q and k if both are treated alike.
func (f *fuser) takeFresh(s *step, n *graph.Node) {
	q, keys, values := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	appendable := func(cache *graph.Node) bool { return f.free(cache) && f.readers[cache][0] == n }
	if f.mostRows() > 1 || !s.kernel.Declares("FRESH") || keys == values || !appendable(keys) || !appendable(values) {
		return
	}
	if !f.device.platform.has(kernelpath.RoPEAppend) {
		return // attention would bind all that it does, and more
	}
	k := keys.Inputs[0]
	s.shapes["FRESH"] = true
	f.takeHeads(s, q, keys, values, rotatedAlike(q, k) && f.free(q) && f.free(k))
}

// rotation is what one kernel can do ahead of an attention: rotate q and k, and append k and v to their caches.
type rotation struct{ q, k, keys, values *graph.Node }

// findRotations gives each node of a rotation that rotation. A cache of rotated keys is matched with the first
// rotation like theirs, and the first cache of its shape, in its layer.
func (f *fuser) findRotations() map[*graph.Node]*rotation {
	layers := map[int]graph.Nodes{}
	for _, n := range f.nodes {
		layers[n.Layer] = append(layers[n.Layer], n)
	}
	rotations := map[*graph.Node]*rotation{}
	for _, keys := range f.nodes {
		if !graph.Is[graph.Append](keys) || rotations[keys] != nil {
			continue
		}
		r := &rotation{k: keys.Inputs[0], keys: keys}
		for _, n := range layers[keys.Layer] {
			switch {
			case rotations[n] != nil || n == keys:
			case r.q == nil && rotatedAlike(n, r.k) && n.Last() == r.k.Last():
				r.q = n
			case r.values == nil && cachedAlike(n, keys):
				r.values = n
			}
		}
		if r.q != nil && r.values != nil && len(f.readers[r.k]) == 1 && f.readyTogether(r) {
			for _, member := range []*graph.Node{r.q, r.k, r.keys, r.values} {
				rotations[member] = r
			}
		}
	}
	return rotations
}

// readyTogether reports whether all of a rotation's inputs are there before anything reads one of its results.
func (f *fuser) readyTogether(r *rotation) bool {
	ready := max(f.index[r.q.Inputs[0]], f.index[r.k.Inputs[0]], f.index[r.values.Inputs[0]])
	readers := slices.Concat(f.readers[r.q], f.readers[r.keys], f.readers[r.values])
	return !readers.Has(func(reader *graph.Node) bool { return f.index[reader] <= ready || reader == r.values })
}

// ropeAppend is the step for the rotation that n belongs to, ahead of an attention kernel that does not take it in.
// It is nil if there is no such step.
func (f *fuser) ropeAppend(n *graph.Node) *step {
	r := f.rotations[n]
	if r == nil || !f.free(r.keys) || !f.free(r.values) {
		return nil
	}
	q, k, keys, values := r.q, r.k, r.keys, r.values
	if f.covered[q] || f.covered[k] || f.covered[keys] || f.covered[values] {
		return nil
	}
	kernel, rule := f.choose(kernelpath.RoPEAppend, q, k)
	if kernel == nil {
		return nil
	}
	s := &step{kernel: kernel, rule: rule, results: []*graph.Node{q}, call: &call{
		op: kernelpath.RoPEAppend, operands: operands{"y": written(byHead(q)), "q_norm": {}, "k_norm": {}},
		shapes: shapes{"H": q.Width(0) / q.Last(), "KV_HEADS": k.Width(0) / k.Last(), "D": q.Last(), "NORM": false, "NORM_OFFSET": float32(0), "EPSILON": float32(0)},
	}}
	s.need("RING", ringSize(keys), 0)
	f.takeHeads(s, q, keys, values, true)
	return s
}

// takeHeads gives a step the appends before an attention, the RoPE before those if rotate, and the norms before that.
func (f *fuser) takeHeads(s *step, q, keys, values *graph.Node, rotate bool) {
	k := keys.Inputs[0]
	s.nodes, s.results = append(s.nodes, keys, values), append(s.results, keys, values)
	if rotate {
		s.rotate(q.Op.(graph.RoPE))
		s.nodes, q, k = append(s.nodes, q, k), q.Inputs[0], k.Inputs[0]
	}
	if q != k && f.plainNorm(q) && f.plainNorm(k) {
		if a, b := q.Op.(graph.Norm), k.Op.(graph.Norm); a.Epsilon == b.Epsilon && normOffset(a) == normOffset(b) {
			s.set(shapes{"NORM": true, "EPSILON": a.Epsilon}, operands{"q_norm": vector(a.Weight), "k_norm": vector(b.Weight)})
			s.need("NORM_OFFSET", normOffset(a), float32(0))
			s.nodes, q, k = append(s.nodes, q, k), q.Inputs[0], k.Inputs[0]
		}
	}
	s.set(nil, operands{
		"q": byHead(q), "k": byHead(k), "v": byHead(values.Inputs[0]), "k_cache": written(byHead(keys)), "v_cache": written(byHead(values)),
	})
}
