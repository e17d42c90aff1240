package ledger

import (
	"errors"
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Check reports what in a batch would make a program read outside its tensors.
func Check(program *graph.Program, batch *backend.Batch) error {
	if program.Pictorial() {
		if batch.Height < 1 || batch.Width < 1 {
			return fmt.Errorf("a picture cannot be %d high and %d wide", batch.Height, batch.Width)
		}
	} else if len(batch.Rows) == 0 || batch.Start < 0 {
		return fmt.Errorf("a batch of %d rows cannot run at slot %d", len(batch.Rows), batch.Start)
	}
	for _, pick := range batch.Picks {
		if pick < 0 || pick >= len(batch.Rows) {
			return fmt.Errorf("row %d cannot be picked from a batch of %d", pick, len(batch.Rows))
		}
	}
	if len(program.Edits) > 0 && batch.Edit == nil {
		return errors.New("the program has edits, but the batch has no function to make them")
	}
	for i, row := range batch.Rows {
		if slot := batch.Start + i; row.First < 0 || row.First > slot || row.End <= slot || row.End > batch.Keys() {
			return fmt.Errorf("the row at slot %d of %d cannot attend to slots %d to %d", slot, batch.Keys(), row.First, row.End)
		}
	}
	for _, n := range program.Nodes {
		if err := checkNode(n, batch); err != nil {
			return err
		}
	}
	return nil
}

func checkNode(n *graph.Node, batch *backend.Batch) error {
	switch op := n.Op.(type) {
	case graph.Input:
		if got, want := len(batch.Inputs[n.Name]), batch.Count(n)*n.Width(0); got != want {
			return fmt.Errorf("input %s has %d values, but %d rows of %v have %d", n, got, batch.Count(n), n.Shape, want)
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

// Count is the number of rows that a node of a program has in a batch. The Decode phase always picks its row.
func Count(program *graph.Program, batch *backend.Batch, n *graph.Node) int {
	if program.Phase == graph.Decode {
		return len(batch.Rows)
	}
	return batch.Count(n)
}

// Limits is Plan.Limits for a backend that nothing but memory bounds: it keeps each tensor to a moderate size.
func Limits(program *graph.Program, keys int) (rows, picks int) {
	const tokenValues, pickedValues = 1 << 26, 1 << 24
	widest := map[graph.Axis]int{graph.Tokens: 1, graph.Picked: 1}
	for _, n := range program.Nodes {
		widest[n.Rows] = max(widest[n.Rows], n.Width(keys))
	}
	return max(1, tokenValues/widest[graph.Tokens]), max(1, pickedValues/widest[graph.Picked])
}

// Last is the size of a node's last axis when keys cache slots are filled.
func Last(n *graph.Node, keys int) int {
	if n.Last() == graph.Keys {
		return keys
	}
	return n.Last()
}
