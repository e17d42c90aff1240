package cpu

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/vector"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// run is one batch on its way through a plan.
type run struct {
	*plan
	ctx       context.Context
	session   *session
	batch     *backend.Batch
	unit      *vector.Unit
	rotations []rotation
}

func (p *plan) Run(ctx context.Context, anySession backend.Session, batch *backend.Batch) error {
	s, ok := anySession.(*session)
	if !ok {
		return errors.New("the session belongs to another backend than cpu")
	}
	if p.matrices == nil {
		return errors.New("the plan is closed")
	}
	if err := ledger.Check(p.program, batch); err != nil {
		return err
	}
	if batch.Start == 0 {
		s.forget()
	}
	defer s.account()
	r := &run{plan: p, ctx: ctx, session: s, batch: batch, unit: p.device.unit}
	for i, n := range p.program.Nodes {
		if batch.Count(n) == 0 {
			continue
		}
		if err := r.step(i, n); err != nil {
			return err
		}
		if batch.Progress != nil {
			batch.Progress(float64(i+1) / float64(len(p.program.Nodes)))
		}
	}
	return nil
}

func (r *run) step(index int, n *graph.Node) error {
	start, out := time.Now(), r.value(n)
	if err := r.compute(n, out); err != nil {
		return err
	}
	// A cancelled op leaves its value unfinished, which nothing may see.
	if err := r.ctx.Err(); err != nil {
		return err
	}
	if r.batch.Timed != nil {
		r.batch.Timed(index, time.Since(start))
	}
	if r.batch.Observe == nil || r.program.Kept[n] == nil {
		return nil
	}
	data := slices.Clone(out.Data)
	err := r.batch.Observe(n, data)
	if r.batch.Force {
		copy(out.Data, data)
	}
	return err
}

// value returns a node's rows.
func (r *run) value(n *graph.Node) vector.Matrix {
	width := n.Width(r.batch.Keys())
	switch op := n.Op.(type) { // these can be large, so they are not copied for each batch
	case graph.Held:
		return vector.Dense(r.session.holding(op.Name, width), width)
	case graph.Hold:
		return vector.Dense(r.session.holding(op.Name, width), width)
	}
	return vector.Dense(r.session.buffer(r.buffers[n], r.batch.Count(n)*width), width)
}

// input returns the rows of a node's input, and none if it has no such input.
func (r *run) input(n *graph.Node, index int) vector.Matrix {
	if index >= len(n.Inputs) {
		return vector.Matrix{}
	}
	return r.value(n.Inputs[index])
}

// cache returns what an Append node stands for.
func (r *run) cache(n *graph.Node) *cache { return r.session.caches[n.Op.(graph.Append).Cache.Name] }

func (r *run) compute(n *graph.Node, out vector.Matrix) error {
	if n.Rows == graph.Pixels && len(n.Inputs) > 0 && r.computePicture(n) {
		return nil
	}
	x, y := r.input(n, 0), r.input(n, 1)
	switch op := n.Op.(type) {
	case graph.Input:
		copy(out.Data, r.batch.Inputs[op.Name])
	case graph.Lookup:
		r.lookup(op, out)
	case graph.Linear:
		r.linear(op, out, x)
	case graph.HeadLinear:
		r.headLinear(op, n.Shape[0], out, x)
	case graph.SumHeads:
		r.eachRow(out, func(i int, row []float32) { sumHeads(row, x.Row(i)) })
	case graph.Norm:
		r.norm(op, vector.Dense(out.Data, n.Last()), vector.Dense(x.Data, n.Last()))
	case graph.RoPE:
		r.rope(op, n.Last(), out, x)
	case graph.Append:
		return r.session.append(op.Cache, r.batch, x.Data)
	case graph.Attention:
		r.attention(op, out, x, r.cache(n.Inputs[1]), r.cache(n.Inputs[2]))
	case graph.Scores:
		r.scores(graph.Attention(op), out, x, r.cache(n.Inputs[1]))
	case graph.Softmax:
		copy(out.Data, x.Data)
		r.eachRow(vector.Dense(out.Data, n.At(r.batch.Keys()).Last()), func(_ int, row []float32) { r.softmax(row) })
	case graph.Mix:
		return r.mix(out, x, r.cache(n.Inputs[1]))
	case graph.Activate:
		r.activate(op, out, x, y)
	case graph.Add:
		r.eachRow(out, func(i int, row []float32) { add(row, x.Row(i), y.Row(i)) })
	case graph.AddVector:
		term := r.vectors[op.Vector]
		x = vector.Dense(x.Data, len(term))
		r.eachRow(vector.Dense(out.Data, len(term)), func(i int, row []float32) { add(row, x.Row(i), term) })
	case graph.Slice:
		x = vector.Dense(x.Data, n.Inputs[0].Last())
		r.eachRow(vector.Dense(out.Data, n.Last()), func(i int, row []float32) { copy(row, x.Row(i)[op.From:]) })
	case graph.Regroup:
		x = vector.Dense(x.Data, n.Last())
		heads := n.Shape[0]
		r.eachRow(vector.Dense(out.Data, n.Last()), func(i int, row []float32) {
			head := i % heads
			copy(row, x.Row(i-head+head%op.Groups*(heads/op.Groups)+head/op.Groups))
		})
	case graph.Pick:
		r.eachRow(out, func(i int, row []float32) { copy(row, x.Row(r.batch.Chosen(n.Rows)[i])) })
	case graph.Convolve:
		return r.advance(op.State, func(histories vector.Matrix) { r.convolve(op, out, x, histories) })
	case graph.DeltaRule:
		return r.advance(op.State, func(states vector.Matrix) { r.deltaRule(op, out, x, y, r.input(n, 2), states) })
	case graph.Pool:
		return r.advance(op.State, func(states vector.Matrix) { r.pool(op, out, x, y.Data, states) })
	case graph.TopK:
		r.eachRow(out, func(i int, ids []float32) { topK(ids, x.Row(i)) })
	case graph.RouteWeights:
		r.eachRow(out, func(i int, shares []float32) { r.routeWeights(op, shares, x.Row(i), y.Row(i)) })
	case graph.ExpertLinear:
		r.expertLinear(op, vector.Dense(out.Data, n.Last()), vector.Dense(x.Data, n.Inputs[0].Last()), y.Data)
	case graph.Combine:
		clear(out.Data)
		r.eachRow(out, func(i int, sum []float32) { r.unit.Weigh(sum, y.Row(i), x.Row(i)) })
	case graph.RoundHalf:
		weights.Decode(weights.F16, weights.Encode(weights.F16, x.Data), out.Data)
	case graph.RoundFactor:
		for i, value := range x.Data {
			out.Data[i] = graph.Digits(value)
		}
	case graph.Edit:
		data := slices.Clone(x.Data)
		err := r.batch.Edit(n, data)
		copy(out.Data, data)
		return err
	default:
		if !r.computePrimitive(n, out) && !r.computeAcross(n, out) {
			return fmt.Errorf("the cpu backend has no op %s, which %s needs", n.Op.Kind(), n)
		}
	}
	return nil
}

// split shares the indices below count among the threads, size at a time.
func (r *run) split(count, size int, visit func(w *worker, from, to int)) {
	r.device.team.each(r.ctx, &r.session.worker, (count+size-1)/size, func(w *worker, turn int) {
		visit(w, turn*size, min(count, (turn+1)*size))
	})
}

// eachRow shares the rows of m among the threads, if there are enough to be worth it.
func (r *run) eachRow(m vector.Matrix, visit func(i int, row []float32)) {
	const valuesInATurn = 8192
	r.split(m.Rows, 1+valuesInATurn/m.Columns, func(_ *worker, from, to int) {
		for i := from; i < to; i++ {
			visit(i, m.Row(i))
		}
	})
}
