package webgpu

import (
	"maps"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

const (
	// pixelStep pixels of any width and type fill a whole number of gpu.Alignment.
	pixelStep = gpu.Alignment / 2
	// keyBlock is the most keys that attention scores at once.
	keyBlock = 2048
	// pieceScratchBytes bounds each scratch buffer of a piece. More would fill a large GPU no better.
	pieceScratchBytes = 160 << 20
)

// gathered holds the lines of x that a piece reads, if they lie in several bands.
var gathered = slot{kernel: "gathered lines"}

// piece is one launch of a step on a part of a picture: no more than lies in one band, fits the kernel's grid and scratch
// memory, and is done soon enough for Stop.
type piece struct {
	*launch
	canvas
	count, keys int
	work        float64

	spans   map[string]span // by operand
	gather  []span          // if x is bound as gathered
	grids   [][3]uint32
	scratch map[slot]int // in bytes
}

// canvas is the struct of that name in library/picture.wgsl.
type canvas struct {
	columns, height, xColumns, xHeight int
	top, lines, yTop, xTop             int
	before, closing                    int
}

func (c canvas) words() []int {
	return []int{c.columns, c.height, c.xColumns, c.xHeight, c.top, c.lines, c.yTop, c.xTop, c.before, c.closing}
}

// pieces cuts up a step's launches.
func (l *layout) pieces(s *step) ([]*piece, error) {
	var all []*piece
	for _, launch := range s.launches {
		c := cutter{layout: l, step: s, launch: launch}
		cut, over := c.cutPixels, s.results[0]
		switch {
		case s.window != nil:
			cut = c.cutLines
		case s.op == graph.PictureAttention{}.Kind():
			cut = c.cutQueries
		case over.Rows != graph.Pixels:
			over = over.Inputs[0]
		}
		for _, band := range l.bands(over) {
			pieces, err := cut(band)
			if err != nil {
				return nil, err
			}
			all = append(all, pieces...)
		}
	}
	return all, nil
}

type cutter struct {
	*layout
	step   *step
	launch *launch
}

// part is a piece for some pixels, which all its pictures have at the same place.
func (c cutter) part(at span) *piece {
	p := &piece{launch: c.launch, count: at.to - at.from, spans: map[string]span{}}
	p.columns, p.height = c.size(at.node)
	p.before = c.top(at)*p.columns + at.from
	p.work = float64(p.count) * float64(max(c.step.work(extent{}), 16*at.node.Width(0))) / float64(len(c.step.launches))
	for name, o := range c.launch.operands {
		if o.node != nil && o.node.Rows == graph.Pixels {
			p.spans[name] = span{node: o.node, band: at.band, from: at.from, to: at.to}
		} else if o.node != nil {
			p.spans[name] = span{node: o.node, to: 1}
		}
	}
	return p
}

// cut covers a band with the pieces that build makes, halving each until it fits or has only unit pixels.
func (c cutter) cut(band span, unit int, build func(at span) *piece) ([]*piece, error) {
	var pieces []*piece
	device := c.schedule.plan.device
	smallest := build(span{node: band.node, band: band.band, to: min(unit, band.to)})
	if err := c.measure(smallest); err != nil {
		return nil, err
	}
	for at, length := band, band.to; at.from < band.to; {
		at.to = min(at.from+length, band.to)
		p := build(at)
		err := c.measure(p)
		fits := err == nil && p.work <= device.platform.WorkPerSubmit
		for key, bytes := range p.scratch {
			fits = fits && bytes <= max(min(pieceScratchBytes, device.gpu.BindingLimit), smallest.scratch[key])
		}
		if !fits && length > unit {
			length = roundUp((length+1)/2, unit)
			continue
		}
		if err != nil {
			return nil, err
		}
		pieces, at.from = append(pieces, p), at.to
	}
	return pieces, nil
}

func (c cutter) cutPixels(band span) ([]*piece, error) { return c.cut(band, pixelStep, c.part) }

// cutLines is for a step with a window. Its operands are bound from the top of their bands, which needs no alignment.
func (c cutter) cutLines(band span) ([]*piece, error) {
	x := c.launch.operands["x"].node
	columns, _ := c.size(band.node)
	return c.cut(band, lineStep*columns, func(at span) *piece {
		p := c.part(at)
		p.yTop, p.top, p.lines = c.top(at), c.top(at)+at.from/columns, p.count/columns
		p.xColumns, p.xHeight = c.size(x)
		from, to := c.step.window.reach(p.top, p.top+p.lines, p.xHeight)
		from -= from % 2 // so that a copy starts at a whole word
		if read := c.spans(x, from, to); len(read) == 1 {
			p.spans["x"], p.xTop = read[0], c.top(read[0])
		} else {
			p.gather, p.xTop = read, from
			delete(p.spans, "x")
		}
		for name, s := range p.spans {
			s.from = 0
			p.spans[name] = s
		}
		return p
	})
}

// cutQueries is for attention: each run of queries meets each block of keys in turn.
func (c cutter) cutQueries(band span) ([]*piece, error) {
	runs, err := c.cut(band, pixelStep, func(at span) *piece {
		p := c.part(at)
		p.keys = min(keyBlock, p.columns*p.height)
		p.work = 4 * float64(p.count*p.keys*at.node.Width(0))
		return p
	})
	if err != nil {
		return nil, err
	}
	var pieces []*piece
	for _, run := range runs {
		before := 0
		for _, keys := range c.bands(band.node) {
			for from := 0; from < keys.to; from += keyBlock {
				p := *run
				p.before, p.keys, p.spans = before, min(keyBlock, keys.to-from), maps.Clone(run.spans)
				for _, name := range []string{"k", "v"} {
					p.spans[name] = span{node: p.spans[name].node, band: keys.band, from: from, to: from + p.keys}
				}
				if err := c.measure(&p); err != nil {
					return nil, err
				}
				pieces, before = append(pieces, &p), before+p.keys
			}
		}
		pieces[len(pieces)-1].closing = 1
	}
	return pieces, nil
}

// measure works out a piece's grids and scratch memory.
func (c cutter) measure(p *piece) (err error) {
	values := shader.Values{
		"T": shader.Of(p.count), "KEYS": shader.Of(p.keys), "COLUMNS": shader.Of(p.columns), "LINES": shader.Of(p.lines), "BEFORE": shader.Of(p.before),
	}
	if p.scratch, err = p.pipeline.scratchBytes(values); err != nil {
		return err
	}
	for _, s := range p.gather {
		p.scratch[gathered] += c.bytes(s)
	}
	p.grids, err = p.pipeline.Grids(values)
	return err
}
