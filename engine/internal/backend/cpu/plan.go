package cpu

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type plan struct {
	device   *device
	program  *graph.Program
	buffers  map[*graph.Node]int // which of a session's buffers holds each node
	matrices map[*weights.Tensor][]byte
	vectors  map[*weights.Tensor][]float32
	experts  map[*weights.Tensor][]*weights.Tensor // the matrices of a stack
}

func (d *device) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	p := &plan{
		device: d, program: program, buffers: assignBuffers(program.Nodes),
		matrices: map[*weights.Tensor][]byte{}, vectors: map[*weights.Tensor][]float32{},
		experts: map[*weights.Tensor][]*weights.Tensor{},
	}
	for _, n := range program.Nodes {
		if err := ctx.Err(); err != nil {
			p.Close()
			return nil, err
		}
		matrices, vectors := n.Op.Weights()
		if graph.Is[graph.ExpertLinear](n) || graph.Is[graph.Through](n) && len(n.Inputs) > 1 {
			matrices = p.splitExperts(matrices[0])
		}
		for _, w := range matrices {
			hold(d, &d.matrices, p.matrices, w, w.Bytes, 1)
		}
		for _, w := range vectors {
			hold(d, &d.vectors, p.vectors, w, w.Floats, 4)
		}
	}
	return p, nil
}

// splitExperts gives the matrices of a stack [E, out, in]. Each is held apart, since most files store them apart,
// and the stack as a whole would be a copy.
func (p *plan) splitExperts(stack *weights.Tensor) []*weights.Tensor {
	experts, rows := make([]*weights.Tensor, stack.Shape[0]), stack.Shape[1]
	for e := range experts {
		experts[e] = stack.RowRange(e*rows, (e+1)*rows)
	}
	p.experts[stack] = experts
	return experts
}

// hold adds a weight, whose elements have that size, to those that a plan holds.
func hold[E any](d *device, shared *ledger.Shared[*weights.Tensor, []E], held map[*weights.Tensor][]E, w *weights.Tensor, read func() []E, size int) {
	if _, ok := held[w]; !ok {
		held[w], _ = shared.Acquire(w, func() ([]E, error) {
			data := read()
			d.allocated.Add(int64(size * len(data)))
			return data, nil
		})
	}
}

// assignBuffers gives a node the buffer of one that nothing reads any more, if one of the same size is free.
func assignBuffers(nodes []*graph.Node) map[*graph.Node]int {
	type size struct {
		rows  graph.Axis
		width int
	}
	// Pictures are large and of many sizes, so they share a few buffers, which grow.
	sizeOf := func(n *graph.Node) size {
		if n.Rows == graph.Pixels {
			return size{rows: n.Rows}
		}
		return size{n.Rows, n.Width(-1)}
	}
	lastReader := map[*graph.Node]*graph.Node{}
	for _, n := range nodes {
		lastReader[n] = n
		for _, input := range n.Inputs {
			lastReader[input] = n
		}
	}
	buffers, free, count := map[*graph.Node]int{}, map[size][]int{}, 0
	for _, n := range nodes {
		key := sizeOf(n)
		if last := len(free[key]) - 1; last >= 0 {
			buffers[n], free[key] = free[key][last], free[key][:last]
		} else {
			buffers[n] = count
			count++
		}
		for _, used := range append(slices.Clone(n.Inputs), n) {
			if key := sizeOf(used); lastReader[used] == n {
				free[key] = append(free[key], buffers[used])
				delete(lastReader, used)
			}
		}
	}
	return buffers
}

func (p *plan) Limits(keys int) (rows, picks int) { return ledger.Limits(p.program, keys) }

func (p *plan) Steps(_, _ int) []backend.Step {
	steps := make([]backend.Step, len(p.program.Nodes))
	for i, n := range p.program.Nodes {
		steps[i] = backend.Step{Nodes: []*graph.Node{n}, Kernel: n.Op.Kind()}
	}
	return steps
}

func (p *plan) Close() {
	d := p.device
	for w := range p.matrices {
		d.matrices.Release(w, func(data []byte) { d.allocated.Add(-int64(len(data))) })
	}
	for w := range p.vectors {
		d.vectors.Release(w, func(data []float32) { d.allocated.Add(-4 * int64(len(data))) })
	}
	p.matrices, p.vectors = nil, nil
}
