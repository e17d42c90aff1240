package webgpu

import (
	"reflect"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// appendable reports whether another kernel may fill the caches of an attention, which is their first reader.
func (f *fuser) appendable(attention *graph.Node) bool {
	keys, values := attention.Inputs[1], attention.Inputs[2]
	return keys != values && f.free(keys) && f.free(values) && f.readers[keys][0] == attention && f.readers[values][0] == attention
}

func rotatedAlike(q, k *graph.Node) bool {
	_, rotated := q.Op.(graph.RoPE)
	return rotated && q != k && reflect.DeepEqual(q.Op, k.Op)
}

// takeFresh has attention append its one token's key and value, and norm and rotate q and k if both are treated alike.
func (f *fuser) takeFresh(s *step, n *graph.Node) {
	if f.program.Phase != graph.Decode || !s.kernel.Declares("FRESH") || !f.appendable(n) {
		return
	}
	q, k := n.Inputs[0], n.Inputs[1].Inputs[0]
	s.shapes["FRESH"] = true
	f.takeHeads(s, n, rotatedAlike(q, k) && f.free(q) && f.free(k))
}

// ropeAppend is the step that does as much for any number of tokens, ahead of an attention kernel that does not.
// It is made at the values' Append, the last of its nodes, or else is nil.
func (f *fuser) ropeAppend(values *graph.Node) *step {
	readers := f.readers[values]
	if len(readers) == 0 || readers[0].Op.Kind() != "attention" || !f.appendable(readers[0]) {
		return nil
	}
	n := readers[0]
	q, keys := n.Inputs[0], n.Inputs[1]
	if !rotatedAlike(q, keys.Inputs[0]) || max(f.index[q], f.index[keys]) >= f.index[values] {
		return nil
	}
	kernel, rule := f.choose(kernelpath.RoPEAppend, q, keys.Inputs[0])
	if kernel == nil {
		return nil
	}
	s := &step{kernel: kernel, rule: rule, results: []*graph.Node{q}, call: &call{
		op: kernelpath.RoPEAppend, operands: operands{"y": written(byHead(q)), "q_norm": {}, "k_norm": {}},
		shapes: shapes{"H": q.Shape[0], "KV_HEADS": keys.Shape[0], "D": q.Last(), "NORM": false, "NORM_OFFSET": float32(0), "EPSILON": float32(0)},
	}}
	s.need("RING", ringSize(keys), 0)
	f.takeHeads(s, n, true)
	if max(f.index[s.operands["k"].node], f.index[s.operands["v"].node]) > f.index[q] {
		return nil // it would run in q's place, before its other inputs
	}
	return s
}

// takeHeads gives a step the appends before an attention, the RoPE before those if rotate, and the norms before that.
func (f *fuser) takeHeads(s *step, attention *graph.Node, rotate bool) {
	q, keys, values := attention.Inputs[0], attention.Inputs[1], attention.Inputs[2]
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
