package webgpu

import (
	"context"
	"fmt"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// painting is a pictorial schedule made ready for one base grid in one session. Another picture of that size only replays it.
type painting struct {
	*layout
	pieces [][]*piece // by step
	groups map[*piece]*gpu.Group
	work   float64
}

// paint readies a session for a picture.
func (s *session) paint(sched *schedule, height, width int) (*painting, error) {
	b := s.binding(sched)
	if p := b.painting; p != nil && p.height == height && p.width == width && b.generation == s.generation {
		return p, s.clearStatus()
	}
	p, err := newPainting(sched, height, width)
	if err != nil {
		return nil, err
	}
	s.unbind(sched)
	b = s.binding(sched)
	if err = s.reservePainting(p); err == nil {
		err = s.bindPainting(p, b)
	}
	if err != nil {
		s.Close() // what was allocated for too large a picture must not stand in the way of a smaller one
		return nil, err
	}
	s.generation++ // other paintings have lost their uniforms
	b.painting, b.generation = p, s.generation
	return p, s.clearStatus()
}

func newPainting(sched *schedule, height, width int) (*painting, error) {
	l, err := newLayout(sched, height, width)
	if err != nil {
		return nil, err
	}
	p := &painting{layout: l, pieces: make([][]*piece, len(sched.steps)), groups: map[*piece]*gpu.Group{}}
	for i, step := range sched.steps {
		if p.pieces[i], err = l.pieces(step); err != nil {
			return nil, fmt.Errorf("at %s: %w", step.results[0], err)
		}
		for _, piece := range p.pieces[i] {
			p.work += piece.work
		}
	}
	return p, nil
}

// reservePainting sizes the buffers, and writes each piece's batch and canvas.
func (s *session) reservePainting(p *painting) error {
	const stride = gpu.Alignment / 4
	sizes := map[slot]int{{kernel: "rows"}: 4 * rowWords}
	for n := range p.schedule.slots {
		for _, band := range p.bands(n) {
			sizes[p.slot(band)] = max(sizes[p.slot(band)], p.bytes(band))
		}
	}
	uniforms := make([]uint32, 0, stride)
	for _, pieces := range p.pieces {
		for _, piece := range pieces {
			for key, bytes := range piece.scratch {
				sizes[key] = max(sizes[key], bytes)
			}
			for _, words := range [][]int{{piece.count, piece.keys, 2}, piece.words()} {
				uniforms = append(uniforms, make([]uint32, stride)...)
				for i, word := range words {
					uniforms[len(uniforms)-stride+i] = uint32(word)
				}
			}
		}
	}
	for key, bytes := range sizes {
		if _, err := s.reserve(key, bytes); err != nil {
			return fmt.Errorf("%w; the option Tiles needs less", err)
		}
	}
	if err := s.reserveMarks(p.schedule); err != nil {
		return err
	}
	if err := s.clearStatus(); err != nil {
		return err
	}
	return s.write("canvas", append(uniforms, 0))
}

func (s *session) bindPainting(p *painting, b *binding) error {
	for _, pieces := range p.pieces {
		for _, piece := range pieces {
			uniforms := gpu.Range{Buffer: s.control("canvas"), Offset: 2 * len(b.groups) * gpu.Alignment, Size: gpu.Alignment}
			group, err := s.bindLaunch(piece.launch, nil, func(name string) gpu.Range {
				switch at, ok := piece.spans[name]; {
				case ok:
					return p.place(s, at, 16)
				case name == "x" && piece.gather != nil:
					return s.scratch[gathered].Whole()
				case name == "batch":
					return uniforms
				case name == "canvas":
					return gpu.Range{Buffer: uniforms.Buffer, Offset: uniforms.Offset + gpu.Alignment, Size: gpu.Alignment}
				}
				return s.resolve(p.schedule, piece.launch, name)
			})
			if err != nil {
				return err
			}
			p.groups[piece], b.groups = group, append(b.groups, group)
		}
	}
	return nil
}

// pictureStep launches a step's pieces. Their time is reported as one.
func (r *run) pictureStep(ctx context.Context, index int) error {
	p, elapsed := r.painting, time.Duration(0)
	for i, piece := range p.pieces[index] {
		r.timed(func() {
			offset := 0
			for _, lines := range piece.gather {
				r.commands.Copy(p.place(r.session, lines, 4), r.session.scratch[gathered], offset)
				offset += p.bytes(lines)
			}
			r.commands.Launch(p.groups[piece], piece.grids)
		}, func(more time.Duration) {
			if elapsed += more; i == len(p.pieces[index])-1 {
				r.batch.Timed(index, elapsed)
			}
		})
		r.count(piece.work)
		r.painted += piece.work
		if done := r.painted / p.work; r.batch.Progress != nil && r.due() {
			r.arrivals = append(r.arrivals, func([]byte) error {
				r.batch.Progress(min(done, 1))
				return nil
			})
		}
		if err := r.pace(ctx); err != nil {
			return err
		}
	}
	return nil
}

// readPicture is read for a picture. Each band but the last is fetched at once, since a submission reads only so much.
func (r *run) readPicture(n *graph.Node, use func([]float32) error) error {
	values := make([]float32, r.batch.Count(n)*n.Width(0))
	bands, rest := r.painting.bands(n), values
	for i, band := range bands {
		offset, part := r.commands.Read(r.painting.place(r.session, band, 1)), rest[:band.to*n.Width(0)]
		r.arrivals = append(r.arrivals, func(data []byte) error {
			decode(r.schedule.types[n], data[offset:], part)
			return nil
		})
		if rest = rest[len(part):]; i < len(bands)-1 {
			if err := r.flush(0); err != nil {
				return err
			}
		}
	}
	r.arrivals = append(r.arrivals, func([]byte) error { return use(values) })
	return nil
}

func (r *run) writePicture(n *graph.Node, values []float32) error {
	for _, band := range r.painting.bands(n) {
		count := band.to * n.Width(0)
		if err := r.session.scratch[r.painting.slot(band)].Write(0, encode(r.schedule.types[n], values[:count])); err != nil {
			return err
		}
		values = values[count:]
	}
	return nil
}
