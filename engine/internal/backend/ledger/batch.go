package ledger

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// Check reports what in a batch would make a program read outside its tensors.
func Check(program *graph.Program, batch *backend.Batch) error {
	if program.Rows == graph.Pixels {
		if batch.Height < 1 || batch.Width < 1 {
			return fmt.Errorf("a picture cannot be %d high and %d wide", batch.Height, batch.Width)
		}
	} else if len(batch.Rows) == 0 || batch.Start < 0 {
		return fmt.Errorf("a batch of %d rows cannot run at slot %d", len(batch.Rows), batch.Start)
	}
	for _, pick := range slices.Concat(batch.Picks, batch.Ends) {
		if pick < 0 || pick >= len(batch.Rows) {
			return fmt.Errorf("row %d cannot be picked from a batch of %d", pick, len(batch.Rows))
		}
	}
	if len(program.Edits) > 0 && batch.Edit == nil {
		return errors.New("the program has edits, but the batch has no function to make them")
	}
	for i, row := range batch.Rows {
		if slot := batch.Slot(i); row.First < 0 || row.First > slot || row.End <= slot || row.End > batch.Keys() {
			return fmt.Errorf("the row at slot %d of %d cannot attend to slots %d to %d", slot, batch.Keys(), row.First, row.End)
		}
	}
	for _, n := range program.Nodes {
		if err := checkNode(n, batch); err != nil {
			return err
		}
	}
	return checkLanes(program, batch)
}

func checkLanes(program *graph.Program, batch *backend.Batch) error {
	if batch.Lanes > 0 && (!program.Together || batch.Start != 0 && batch.Start != batch.Slots) {
		return errors.New("a batch with lanes needs a program that runs sequences together, and a start of 0 or all slots")
	}
	if batch.Lanes > 0 && program.Has(graph.Is[graph.Pool]) {
		return errors.New("sequences that are pooled cannot be in lanes")
	}
	met := make([]bool, batch.States())
	for i, row := range batch.Rows {
		continues := i > 0 && batch.Rows[i-1].Lane == row.Lane
		if row.Lane < 0 || row.Lane >= len(met) || met[row.Lane] && !continues {
			return fmt.Errorf("row %d cannot be in lane %d of %d", i, row.Lane, batch.Lanes)
		}
		met[row.Lane] = true
	}
	return nil
}

func checkNode(n *graph.Node, batch *backend.Batch) error {
	switch op := n.Op.(type) {
	case graph.Input:
		if batch.Shelved[op.Name] != nil {
			break
		}
		if got, want := len(batch.Inputs[op.Name]), batch.Count(n)*n.Width(batch.Keys()); got != want {
			return fmt.Errorf("input %s has %d values, but %d rows of %v have %d", op.Name, got, batch.Count(n), n.Shape, want)
		}
	case graph.Spread, graph.ThroughAttention:
		if batch.Start > 0 || batch.Lanes > 0 {
			return errors.New("a derivative of attention needs each sequence whole in one batch")
		}
	case graph.Take:
		rows := float32(batch.Count(n.Inputs[0]))
		for _, index := range batch.Inputs[n.Inputs[1].Op.(graph.Input).Name] {
			if !(index >= -1 && index < rows) {
				return fmt.Errorf("%s has %v rows, and none numbered %v", n.Inputs[0], rows, index)
			}
		}
	case graph.Lookup:
		for _, row := range batch.Rows {
			if entry := Entry(op, row); entry < 0 || entry >= op.Table.Rows() {
				return fmt.Errorf("%s has %d rows, and none numbered %d", op.Table.Name, op.Table.Rows(), entry)
			}
		}
	}
	return nil
}

// Entry is the row of a table that a token looks up.
func Entry(op graph.Lookup, row backend.Row) int {
	if op.ByPosition {
		return row.Position[0]
	}
	return row.Token
}

// Limits is Plan.Limits for a backend that nothing but memory bounds: it keeps each tensor to a moderate size.
func Limits(program *graph.Program, keys int) (rows, picks int) {
	const rowValues, pickedValues = 1 << 26, 1 << 24
	row, picked := Widest(program, keys)
	return max(1, rowValues/row), max(1, pickedValues/picked)
}

// Widest is the most values in a picked row of a program's tensors, and in any other, when keys cache slots are filled.
func Widest(program *graph.Program, keys int) (row, picked int) {
	row, picked = 1, 1
	for _, n := range program.Nodes {
		switch n.Rows {
		case graph.Picked:
			picked = max(picked, n.Width(keys))
		case graph.Table, graph.Single: // a table has no more rows than what takes them
		default:
			row = max(row, n.Width(keys))
		}
	}
	return row, picked
}

// HostRoom is the Room of a device that works in the host's memory.
func HostRoom() backend.Room {
	return backend.Room{Rows: graph.MaxRows, Bytes: host.Memory() / 8, CacheBytes: math.MaxInt32}
}
