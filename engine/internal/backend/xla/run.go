package xla

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/gomlx/gopjrt/pjrt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// The rows of the table [fields, T] that tells an executable about its batch. Padding repeats the last token, at later slots.
const (
	tokenField = iota
	positionField
	firstField = iota + 2 // after three positions
	endField
	slotField
	laneField
	earlierField // how many rows of its lane come before it in the batch
	storesField  // its lane if it is that lane's last row, and else one past the lanes
	keysField    // the same for every token
	tokensField  // likewise
	picksField   // likewise
	pickField    // a row for each pick, which may be more than there are tokens
	lastField    // a row for each sequence that ends
	fields
)

// run is one batch on its way through a plan.
type run struct {
	*plan
	session *session
	batch   *backend.Batch
	lengths lengths
	table   *pjrt.Buffer
	values  map[*graph.Node]*pjrt.Buffer
}

func (p *plan) Run(ctx context.Context, anySession backend.Session, batch *backend.Batch) (err error) {
	const fewestKeys = 256
	s, ok := anySession.(*session)
	if !ok {
		return errors.New("the session belongs to another backend than xla")
	}
	if p.weights == nil {
		return errors.New("the plan is closed")
	}
	if err := ledger.Check(p.program, batch); err != nil {
		return err
	}
	if batch.Start == 0 {
		s.forget()
	}
	if err := s.holdZeros(p.program); err != nil {
		return err
	}
	s.depth = max(s.depth, roundUp(batch.Keys(), fewestKeys))
	r := &run{plan: p, session: s, batch: batch, values: map[*graph.Node]*pjrt.Buffer{}}
	r.lengths = lengths{rows: roundRows(len(batch.Rows)), picks: roundRows(len(batch.Picks)), ends: 1, keys: s.depth}
	r.lengths.table, r.lengths.lanes = roundRows(batch.TableRows), batch.States()
	if p.program.Has(graph.Is[graph.Pool]) {
		r.lengths.ends = roundRows(len(batch.Ends))
	}
	if p.program.Rows == graph.Pixels {
		r.lengths.height, r.lengths.width = batch.Height, batch.Width
	} else {
		if r.table, err = r.describe(); err != nil {
			return err
		}
		defer destroy(r.table)
	}
	defer r.free(len(p.segments))
	for i, nodes := range p.segments {
		if err := ctx.Err(); err != nil {
			return err
		}
		if batch.Count(nodes[0]) == 0 {
			continue
		}
		if err := r.step(i, nodes[len(nodes)-1]); err != nil {
			return err
		}
		r.free(i)
		if batch.Progress != nil {
			batch.Progress(float64(i+1) / float64(len(p.segments)))
		}
	}
	return ctx.Err()
}

func (r *run) describe() (*pjrt.Buffer, error) {
	columns := max(r.lengths.rows, r.lengths.picks)
	table := make([]int32, fields*columns)
	rows, earlier := r.batch.Rows, 0
	for i := range columns {
		row, slot, stores := rows[min(i, len(rows)-1)], r.batch.Keys()+i-len(rows), r.lengths.lanes
		if i < len(rows) {
			slot = r.batch.Slot(i)
		}
		if i == len(rows)-1 || i < len(rows) && rows[i+1].Lane != row.Lane {
			stores = row.Lane
		}
		for field, value := range [pickField]int{
			row.Token, row.Position[0], row.Position[1], row.Position[2], row.First, row.End, slot,
			row.Lane, earlier, stores, r.batch.Keys(), len(rows), len(r.batch.Picks),
		} {
			table[field*columns+i] = int32(value)
		}
		if earlier++; stores == row.Lane {
			earlier = 0
		}
	}
	for field, chosen := range map[int][]int{pickField: r.batch.Picks, lastField: r.batch.Ends} {
		for i, row := range chosen {
			table[field*columns+i] = int32(row)
		}
	}
	return pjrt.ArrayToBuffer(r.device.client, table, fields, columns)
}

// free frees the values that nothing reads after a segment.
func (r *run) free(segment int) {
	for n, buffer := range r.values {
		if r.lastUse[n] <= segment {
			destroy(buffer)
			delete(r.values, n)
		}
	}
}

// step runs a segment. Only its last node can be kept, or come from the host.
func (r *run) step(segment int, last *graph.Node) error {
	start := time.Now()
	if err := r.compute(segment, last); err != nil {
		return err
	}
	if r.batch.Timed != nil {
		r.batch.Timed(segment, time.Since(start))
	}
	if r.batch.Observe == nil || r.program.Kept[last] == nil {
		return nil
	}
	return r.show(last, last, r.batch.Observe, r.batch.Force)
}

func (r *run) compute(segment int, last *graph.Node) error {
	switch op := last.Op.(type) {
	case graph.Input:
		return r.upload(last, r.batch.Inputs[op.Name])
	case graph.Edit:
		return r.show(last, last.Inputs[0], r.batch.Edit, true)
	}
	e, err := r.executable(variant{segment, r.lengths})
	if err != nil {
		return err
	}
	if err := r.advance(r.segments[segment]); err != nil {
		return err
	}
	arguments, donated := make([]*pjrt.Buffer, len(e.parameters)), make([]bool, len(e.parameters))
	for i, parameter := range e.parameters {
		switch parameter := parameter.(type) {
		case batchTable:
			arguments[i] = r.table
		case *weights.Tensor:
			arguments[i] = r.weights[parameter]
		case *graph.Node:
			arguments[i] = r.values[parameter]
		case heldName:
			arguments[i] = r.session.held[string(parameter)]
		case storeName:
			arguments[i], donated[i] = r.session.stores[string(parameter)].buffer, slices.Contains(e.results, any(parameter))
		}
	}
	results, err := e.Execute(arguments...).SetDonate(donated).Done()
	if err != nil {
		r.session.forget() // what was donated may be gone
		return fmt.Errorf("running %s: %w", last, err)
	}
	for i, result := range e.results {
		switch result := result.(type) {
		case *graph.Node:
			r.values[result] = results[i]
		case heldName:
			r.session.hold(string(result), results[i])
		case storeName:
			r.session.stores[string(result)].buffer = results[i]
		}
	}
	return nil
}

// advance readies the caches and states that these nodes write.
func (r *run) advance(nodes []*graph.Node) error {
	for _, n := range nodes {
		var held *store
		var err error
		if op, appends := n.Op.(graph.Append); appends {
			if held, err = r.session.fit(op.Cache.Name, cacheShape(op.Cache, r.lengths.keys), op.Cache.Window == 0); err == nil {
				err = held.Append(op.Cache, r.batch)
			}
		} else if state := n.State(); state != nil {
			if held, err = r.session.fit(state.Name, stateShape(state, r.lengths.lanes), false); err == nil {
				err = held.Continue(state, r.batch)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// show hands the value of source to a callback as that of n, and may take it back as the value of n.
func (r *run) show(n, source *graph.Node, callback func(*graph.Node, []float32) error, takeBack bool) error {
	shape := r.lengths.shape(source)
	padded, err := download(r.values[source], size(shape))
	if err != nil {
		return err
	}
	data := make([]float32, r.batch.Count(n)*n.Width(r.batch.Keys()))
	r.eachRun(n, data, padded, func(plain, padded []float32) { copy(plain, padded) })
	if err := callback(n, data); err != nil || !takeBack {
		return err
	}
	return r.upload(n, data)
}

func (r *run) upload(n *graph.Node, data []float32) error {
	shape := r.lengths.shape(n)
	padded := make([]float32, size(shape))
	r.eachRun(n, data, padded, func(plain, padded []float32) { copy(padded, plain) })
	buffer, err := pjrt.ArrayToBuffer(r.device.client, padded, shape...)
	if err != nil {
		return err
	}
	if old := r.values[n]; old != nil {
		destroy(old)
	}
	r.values[n] = buffer
	return nil
}

// eachRun pairs each run along a node's last axis on the host with its place in the device's padded tensor.
func (r *run) eachRun(n *graph.Node, plain, padded []float32, visit func(plain, padded []float32)) {
	length, stride := n.At(r.batch.Keys()).Last(), n.At(r.lengths.keys).Last()
	for i := range len(plain) / length {
		visit(plain[i*length:][:length], padded[i*stride:])
	}
}
