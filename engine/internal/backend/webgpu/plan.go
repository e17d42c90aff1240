package webgpu

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/ledger"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type plan struct {
	device  *Device
	program *graph.Program
	path    *kernelpath.Path
	// bandBytes is the most of a picture that one buffer holds: half a binding, so that a submission can read it and more.
	bandBytes int
	emulates  bool // see EmulateVariable
	picks     bool // some node has picked rows

	mu        sync.Mutex
	schedules map[size]*schedule // nil once closed
	weights   map[weightPart]gpu.Range
	fitHalves map[*weights.Tensor]bool // those that checkHalves has passed
	// keepsFloat says, of the nodes whose products cannot take f16 factors, why not.
	keepsFloat map[*graph.Node]string
}

var errClosed = errors.New("the plan is closed")

// On returns the device as it is on a kernel path; nil is the platform's default. Sessions serve every path.
func (d *Device) On(path *kernelpath.Path) backend.Device { return onPath{d, path} }

type onPath struct {
	*Device
	path *kernelpath.Path
}

// Compile readies a program on the platform's default path.
func (d *Device) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	return d.On(nil).Compile(ctx, program)
}

// Compile readies a program for batches of every size, so that a new length compiles nothing. Cooperative matrices have
// more sizes, and kernels that are slow to compile, so those wait until a batch needs them. So do the smaller sizes of
// a program that runs sequences together.
func (on onPath) Compile(ctx context.Context, program *graph.Program) (backend.Plan, error) {
	d, path := on.Device, on.path
	if path == nil {
		var err error
		if path, err = d.DefaultPath(); err != nil {
			return nil, err
		}
	}
	p := &plan{device: d, program: program, path: path, schedules: map[size]*schedule{}, weights: map[weightPart]gpu.Range{}}
	p.bandBytes = roundUp(d.gpu.BindingLimit/2, gpu.Alignment)
	p.emulates = os.Getenv(EmulateVariable) == "1"
	p.picks = program.Has(func(n *graph.Node) bool { return n.Rows == graph.Picked })
	sizes := []size{{}}
	switch {
	case program.Together:
		sizes = []size{p.sizeOf(graph.MaxRows, graph.MaxRows)}
	case program.Phase == graph.Prefill && program.Rows != graph.Pixels && !p.onMatrices():
		for _, rows := range append(p.rowBounds(), graph.MaxRows) {
			sizes = append(sizes, p.sizeOf(rows, 1), p.sizeOf(rows, rows))
		}
	}
	if err := p.build(ctx, sizes...); err != nil {
		return nil, err
	}
	return p, nil
}

// build adds schedules, or on failure changes nothing.
func (p *plan) build(ctx context.Context, sizes ...size) error {
	for {
		if err := p.tryBuild(ctx, sizes); !errors.Is(err, errKeepsFloat) {
			return err
		}
	}
}

func (p *plan) tryBuild(ctx context.Context, sizes []size) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	built := map[size]*schedule{}
	var pipelines []*pipeline
	var parts []weightPart
	listed := map[weightPart]bool{}
	for _, size := range sizes {
		if built[size] != nil {
			continue
		}
		s, err := p.newSchedule(size)
		if err != nil {
			return err
		}
		built[size], pipelines = s, append(pipelines, s.pipelines...)
		for _, part := range s.weights {
			if _, held := p.weights[part]; !held && !listed[part] {
				parts, listed[part] = append(parts, part), true
			}
		}
	}
	if err := p.device.compile(pipelines); err != nil {
		return err
	}
	ranges, err := p.device.acquire(ctx, parts)
	if err != nil {
		p.device.release(pipelines)
		return err
	}
	maps.Copy(ranges, p.weights)
	if err := p.vetWeights(ctx, built, ranges); err != nil {
		p.device.release(pipelines)
		p.device.weights.release(parts)
		return err
	}
	p.weights = ranges
	for size, s := range built {
		s.ranges, p.schedules[size] = maps.Clone(p.weights), s
	}
	return nil
}

func (p *plan) schedule(ctx context.Context, s size) (*schedule, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.schedules == nil {
		return nil, errClosed
	}
	if p.schedules[s] == nil {
		if err := p.build(ctx, s); err != nil {
			return nil, err
		}
	}
	return p.schedules[s], nil
}

// stored is a weight in the form that the path asks for, or that a kernel which binds it itself declares.
func (p *plan) stored(w *weights.Tensor, f form) *weights.Tensor {
	switch {
	case f.plain:
		return w.As(f.format())
	case p.path.Weights == "f32":
		return w.As(weights.F32)
	case p.path.Weights == "f16" && w.Type.BlockValues() > 1:
		return w.As(weights.F16)
	}
	return w
}

// parts cuts a weight into as few runs of rows as the binding limit allows.
func (p *plan) parts(w *weights.Tensor, f form) []weightPart {
	w = p.stored(w, f)
	most := max(8, (p.device.gpu.BindingLimit-gpu.Alignment)/shader.RowBytes(w.Type, w.Columns())/8*8)
	most = min(most, f.mostRows())
	count := (w.Rows() + most - 1) / most
	var parts []weightPart
	for from, rows := 0, roundUp((w.Rows()+count-1)/count, 8); from < w.Rows(); from += rows {
		parts = append(parts, weightPart{tensor: w, from: from, to: min(from+rows, w.Rows())})
	}
	return parts
}

// Limits keeps each tensor within a binding, and logits, which are far wider than the rest, small beside the weights.
func (p *plan) Limits(keys int) (rows, picks int) {
	const mostRows, mostBytes, logitBytes = 1 << 15, 128 << 20, 16 << 20
	row, picked := ledger.Widest(p.program, max(keys, 1))
	p.mu.Lock()
	defer p.mu.Unlock()
	held := 0
	for _, r := range p.weights {
		held += r.Size
	}
	limit := min(mostBytes, p.device.gpu.BindingLimit)
	pickBytes := min(limit, max(logitBytes, capacityFor(held/32)/2))
	isStudy := p.program.Together || p.program.Rows == graph.Examples
	if isStudy && !p.path.HasCustom() { // Check tries a user's kernel at no more than the usual sizes
		limit = min(max(limit, int(p.device.Room().Bytes/16)), p.device.gpu.BindingLimit)
		pickBytes = limit
	}
	return max(1, min(mostRows, limit/(4*row))), max(1, min(mostRows, pickBytes/(4*picked)))
}

// Room has the platform's figures, since WebGPU does not tell how much memory a device has.
func (d *Device) Room() backend.Room {
	room := backend.Room{Rows: d.platform.BatchRows, Bytes: d.platform.BatchBytes, CacheBytes: d.gpu.BindingLimit, Shelves: true}
	if d.gpu.Type != "discrete-gpu" { // it shares the host's
		room.Bytes = min(room.Bytes, ledger.HostRoom().Bytes)
	}
	return room
}

// mostRows is the number past which all batches have one tuning of a path's.
func (p *plan) mostRows() int {
	if p.program.Phase == graph.Decode && !p.program.Together {
		return 1
	}
	return graph.MaxRows
}

// Close releases the plan's weights and pipelines.
func (p *plan) Close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.device.weights.release(slices.Collect(maps.Keys(p.weights)))
	for _, s := range p.schedules {
		p.device.release(s.pipelines)
	}
	p.schedules, p.weights = nil, nil
}

func (p *plan) closed() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.schedules == nil
}
