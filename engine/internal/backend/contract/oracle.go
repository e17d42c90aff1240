package contract

import (
	"context"
	"maps"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// oracle is the device that says what is right. It trusts its caller, and holds every value as a float64.
type oracle struct{}

// rows is a tensor of the oracle.
type rows = [][]float64

func (oracle) Info() backend.Info          { return backend.Info{Backend: "oracle"} }
func (oracle) Allocated() int64            { return 0 }
func (oracle) Room() backend.Room          { return backend.Room{} }
func (oracle) NewSession() backend.Session { return &oracleSession{caches: map[string]rows{}} }

func (oracle) Compile(_ context.Context, program *graph.Program) (backend.Plan, error) {
	return oraclePlan{program}, nil
}

// oracleSession keeps every slot of every cache, rings too. A recurrent op also keeps a row for every slot, and so
// needs no lanes. Rows are never changed, so copies can share them.
type oracleSession struct {
	caches, saved map[string]rows
}

func (s *oracleSession) Fork(from backend.Lane, slots int, to []backend.Lane) error {
	for _, cache := range s.caches {
		for _, lane := range to {
			copy(cache[lane.First:], cache[from.First:][:slots])
		}
	}
	return nil
}

func (s *oracleSession) ReadCache(cache *graph.Cache, from, to int) ([]float32, error) {
	return narrow(s.caches[cache.Name][from:to]), nil
}

func (s *oracleSession) Snapshot() error {
	s.saved = maps.Clone(s.caches)
	return nil
}

func (s *oracleSession) Restore() error {
	s.caches = maps.Clone(s.saved)
	return nil
}

func (*oracleSession) Close() {}

type oraclePlan struct{ program *graph.Program }

func (oraclePlan) Limits(int) (rows, picks int)  { return math.MaxInt, math.MaxInt }
func (oraclePlan) Steps(_, _ int) []backend.Step { return nil }
func (oraclePlan) Close()                        {}

func (p oraclePlan) Run(_ context.Context, session backend.Session, batch *backend.Batch) error {
	e := &evaluation{batch: batch, caches: session.(*oracleSession).caches, values: map[*graph.Node]rows{}}
	for _, n := range p.program.Nodes {
		if batch.Count(n) == 0 {
			continue
		}
		e.values[n] = e.node(n)
		if _, edits := p.program.Edits[n]; edits {
			if err := e.show(n, batch.Edit, true); err != nil {
				return err
			}
		}
		if p.program.Kept[n] != nil {
			if err := e.show(n, batch.Observe, batch.Force); err != nil {
				return err
			}
		}
	}
	return nil
}

// evaluation is one batch in the oracle.
type evaluation struct {
	batch  *backend.Batch
	caches map[string]rows
	values map[*graph.Node]rows // an Append's is its whole cache
}

// store puts a row for each of the batch's in its slot of a cache, and returns the cache.
func (e *evaluation) store(name string, x rows) rows {
	all := slices.Concat(e.caches[name][:e.batch.Start], make(rows, e.batch.Keys()-e.batch.Start))
	for t, row := range x {
		all[e.batch.Slot(t)] = row
	}
	e.caches[name] = all
	return all
}

// show gives a node's value to the host, and may take it back.
func (e *evaluation) show(n *graph.Node, callback func(*graph.Node, []float32) error, takeBack bool) error {
	data := narrow(e.values[n])
	err := callback(n, data)
	if takeBack {
		e.values[n] = slices.Collect(slices.Chunk(widen(data), n.Width(e.batch.Keys())))
	}
	return err
}

func narrow(tensor rows) []float32 {
	var data []float32
	for _, row := range tensor {
		for _, value := range row {
			data = append(data, float32(value))
		}
	}
	return data
}

func widen(data []float32) []float64 {
	return tabulate(len(data), func(i int) float64 { return float64(data[i]) })
}

func tabulate[T any](count int, at func(i int) T) []T {
	table := make([]T, count)
	for i := range table {
		table[i] = at(i)
	}
	return table
}

func sum(count int, term func(i int) float64) (total float64) {
	for i := range count {
		total += term(i)
	}
	return total
}

func dot(x, y []float64) (total float64) {
	for i := range x {
		total += x[i] * y[i]
	}
	return total
}
