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

// takeFresh has attention append its one token's key and value, and norm and rotate q and k if both are treated alike.
func (f *fuser) takeFresh(s *step, n *graph.Node) {
	q, keys, values := n.Inputs[0], n.Inputs[1], n.Inputs[2]
	appendable := func(cache *graph.Node) bool { return f.free(cache) && f.readers[cache][0] == n }
	if f.program.Phase != graph.Decode || !s.kernel.Declares("FRESH") || keys == values || !appendable(keys) || !appendable(values) {
		return
	}
	k := keys.Inputs[0]
	s.shapes["FRESH"] = true
	f.takeHeads(s, q, keys, values, rotatedAlike(q, k) && f.free(q) && f.free(k))
}

// ropeAppend is the step that does as much for any number of tokens, ahead of an attention kernel that does not.
// It needs four nodes in a row: the RoPE of q and of k, and the Append of keys and of values. Otherwise it is nil.
func (f *fuser) ropeAppend(values *graph.Node) *step {
	var before []*graph.Node
	for i := f.index[values] - 1; i >= 0 && len(before) < 3; i-- {
		if f.place(f.nodes[i]) >= 0 {
			before = append(before, f.nodes[i])
		}
	}
	if len(before) < 3 {
		return nil
	}
	keys, k, q := before[0], before[1], before[2]
	if keys.Op.Kind() != "append" || keys.Inputs[0] != k || !rotatedAlike(q, k) || !f.free(keys) || !f.free(values) ||
		q.Last() != k.Last() || !slices.Equal(keys.Shape, values.Shape) || ringSize(keys) != ringSize(values) ||
		max(f.place(k.Inputs[0]), f.place(values.Inputs[0])) >= f.place(q) {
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
