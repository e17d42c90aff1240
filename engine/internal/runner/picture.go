package runner

import (
	"context"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// Picture is the values of a node whose rows are pixels: [Height, Width, Channels].
type Picture struct {
	Height, Width, Channels int
	Data                    []float32
}

// FromPlanes makes a picture of values [channels, height, width].
func FromPlanes(planes []float32, channels, height, width int) Picture {
	return Picture{Height: height, Width: width, Channels: channels, Data: transposed(planes, channels, height*width)}
}

// Planes returns the values as [Channels, Height, Width].
func (p Picture) Planes() []float32 { return transposed(p.Data, p.Height*p.Width, p.Channels) }

// transposed works in strips, so that both sides stay in the processor's cache.
func transposed(matrix []float32, rows, columns int) []float32 {
	const strip = 64
	result := make([]float32, len(matrix))
	for top := 0; top < rows; top += strip {
		for left := 0; left < columns; left += strip {
			for column := left; column < min(left+strip, columns); column++ {
				for row := top; row < min(top+strip, rows); row++ {
					result[column*rows+row] = matrix[row*columns+column]
				}
			}
		}
	}
	return result
}

// Record returns the picture as a tensor [Channels, Height, Width], whose rows are its channels.
func (p Picture) Record(name string) *Record {
	record := &Record{Name: name, Shape: []int{p.Height, p.Width}, Positions: make([]int, p.Channels), Data: p.Planes()}
	for c := range record.Positions {
		record.Positions[c] = c
	}
	return record
}

// Line returns the pixels of a line from one column on.
func (p Picture) Line(line, column int) []float32 {
	return p.Data[(line*p.Width+column)*p.Channels : (line+1)*p.Width*p.Channels]
}

// Part returns a copy of a rectangle. Where that reaches past the right or the bottom, the last pixel repeats.
func (p Picture) Part(top, left, height, width int) Picture {
	part := Picture{Height: height, Width: width, Channels: p.Channels, Data: make([]float32, height*width*p.Channels)}
	for i := range height {
		to, line := part.Line(i, 0), min(top+i, p.Height-1)
		for to = to[copy(to, p.Line(line, left)):]; len(to) > 0; {
			to = to[copy(to, p.Line(line, p.Width-1)):]
		}
	}
	return part
}

// PictureWork is one run of a pictorial graph. All its functions but Observe may be nil.
type PictureWork struct {
	Input   string
	Picture Picture
	Keep    []string
	// Observe may keep the picture. With Force, what it leaves there is the tensor's value for the steps that follow.
	Observe func(name string, p Picture) error
	Force   bool

	Planned  func(program *graph.Program, steps []backend.Step)
	Timed    func(step backend.Step, batch *backend.Batch, elapsed time.Duration)
	Progress func(done float64)
	Warn     func(message string)
}

// Paint runs a picture through the part of the graph that the kept tensors need.
func (m *Model) Paint(ctx context.Context, work PictureWork) error {
	plan, err := m.Plan(ctx, graph.Prefill, work.Keep, false)
	if err != nil {
		return err
	}
	defer m.Pool.Return(plan)
	session := m.Pool.take(func(memory) int { return 0 })
	defer m.Pool.give(session)

	zoom := m.Graph.Node(work.Input).Zoom
	batch := &backend.Batch{
		Height: work.Picture.Height / zoom, Width: work.Picture.Width / zoom, Inputs: map[string][]float32{work.Input: work.Picture.Data},
		Force: work.Force, Progress: work.Progress, Warn: work.Warn,
	}
	pictureOf := func(n *graph.Node, data []float32) Picture {
		return Picture{Height: batch.Height * n.Zoom, Width: batch.Width * n.Zoom, Channels: n.Width(0), Data: data}
	}
	batch.Observe = func(n *graph.Node, data []float32) error {
		for _, name := range plan.Program.Kept[n] {
			if err := work.Observe(name, pictureOf(n, data)); err != nil {
				return err
			}
		}
		return nil
	}
	batch.Edit = func(n *graph.Node, data []float32) error {
		change, p := m.Changes[plan.Program.Edits[n]], pictureOf(n, data)
		planes := p.Record(change.Name)
		like := &graph.Node{Rows: graph.Pixels, Shape: planes.Shape, Layer: n.Layer}
		err := change.Edit(graph.Prefill, Rows{Name: change.Name, Node: like, Slots: planes.Positions, Data: planes.Data})
		copy(data, FromPlanes(planes.Data, p.Channels, p.Height, p.Width).Data)
		return err
	}
	if work.Planned != nil {
		work.Planned(plan.Program, plan.Steps(1))
	}
	if work.Timed != nil {
		steps := plan.Steps(1)
		batch.Timed = func(step int, elapsed time.Duration) { work.Timed(steps[step], batch, elapsed) }
	}
	return plan.Run(ctx, session.Session, batch)
}
