// Package runner runs a prompt through any graph on a device. It keeps a model's plans and sessions,
// cuts long prompts into batches that the device can take, and collects the tensors that come back.
package runner

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// ErrClosed is returned for any use of a closed model.
var ErrClosed = errors.New("the model is closed: load it again")

const (
	// maxIdlePlans lets a sweep over every layer of a small model go round without compiling again.
	maxIdlePlans = 64
	// maxIdleSessions covers a run and one more that a patch starts inside it.
	maxIdleSessions = 2
	// heavyBytes is the growth in device memory above which a plan is taken to have weights of its own.
	heavyBytes = 16 << 20
)

// Pool holds all that one loaded model and its variants have on a device.
type Pool struct {
	device  backend.Device
	release func()

	lock     sync.Mutex
	running  int
	closed   bool
	plans    []*Plan // the most recently used is last
	sessions []*session
	groups   map[string]*group
}

// group is the variants that have the same weights and kernel path.
type group struct {
	claims   int
	compiled bool
	pinned   bool
	heavy    bool // its plans may be all that holds some weights on the device
}

// Plan is a compiled program, on loan from a pool.
type Plan struct {
	backend.Plan
	Program *graph.Program

	group, request string
	picks          bool                   // some node has picked rows
	inputs         map[string]*graph.Node // by their names
	loans          int
}

// NewPool returns an empty pool, which calls release once it has been closed and emptied.
func NewPool(device backend.Device, release func()) *Pool {
	return &Pool{device: device, release: release, groups: map[string]*group{}}
}

// Enter keeps the pool, and the model's files, usable until Leave.
func (p *Pool) Enter() error {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.closed {
		return ErrClosed
	}
	p.running++
	return nil
}

// Leave ends what Enter began.
func (p *Pool) Leave() {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.running--
	p.emptyIfDone()
}

// Close frees everything: at once, or when the last call that is running ends.
func (p *Pool) Close() {
	p.lock.Lock()
	defer p.lock.Unlock()
	if !p.closed {
		p.closed = true
		p.emptyIfDone()
	}
}

func (p *Pool) emptyIfDone() {
	if !p.closed || p.running > 0 {
		return
	}
	p.closeSpare()
	for _, s := range p.sessions {
		s.Close()
	}
	for _, plan := range p.plans {
		plan.Close()
	}
	p.sessions, p.plans = nil, nil
	p.release()
}

// Claim says that a variant needs a group's plans. With the last claim they go: at once if that is asked for or if they
// hold weights, and otherwise as they fall out of use, since the next variant may well be the same one again.
func (p *Pool) Claim(name string) (release func(atOnce bool)) {
	p.lock.Lock()
	defer p.lock.Unlock()
	g := p.group(name)
	g.claims++
	released := false
	return func(atOnce bool) {
		p.lock.Lock()
		defer p.lock.Unlock()
		if !released {
			released = true
			g.claims--
		}
		if g.claims == 0 && (atOnce || g.heavy) {
			p.evict(func(plan *Plan) bool { return plan.group == name })
		}
		p.forgetGroups()
	}
}

func (p *Pool) group(name string) *group {
	if p.groups[name] == nil {
		p.groups[name] = &group{}
	}
	return p.groups[name]
}

func (p *Pool) forgetGroups() {
	for name, g := range p.groups {
		if g.claims == 0 && !slices.ContainsFunc(p.plans, func(plan *Plan) bool { return plan.group == name }) {
			delete(p.groups, name)
		}
	}
}

// evict closes the plans that are not on loan and that drop chooses, which it is shown oldest first.
func (p *Pool) evict(drop func(*Plan) bool) {
	var kept []*Plan
	for _, plan := range p.plans {
		if plan.loans == 0 && drop(plan) {
			plan.Close()
		} else {
			kept = append(kept, plan)
		}
	}
	p.plans = kept
}

// borrow returns a cached plan, or nil, and whether its group has compiled anything.
func (p *Pool) borrow(group, request string) (plan *Plan, compiled bool) {
	p.lock.Lock()
	defer p.lock.Unlock()
	i := slices.IndexFunc(p.plans, func(plan *Plan) bool { return plan.request == request && plan.group == group })
	if i < 0 {
		return nil, p.group(group).compiled
	}
	plan = p.plans[i]
	plan.loans++
	p.plans = append(slices.Delete(p.plans, i, i+1), plan)
	return plan, true
}

// compile adds a plan to the cache, on loan. The lock is not held meanwhile, so that other plans can run.
func (p *Pool) compile(ctx context.Context, group, request string, program *graph.Program, on backend.Device) (*Plan, error) {
	before := p.device.Allocated()
	compiled, err := on.Compile(ctx, program)
	if err != nil {
		return nil, err
	}
	heavy := p.device.Allocated()-before > heavyBytes
	plan := &Plan{Plan: compiled, Program: program, group: group, request: request, loans: 1}
	plan.picks = slices.ContainsFunc(program.Nodes, func(n *graph.Node) bool { return n.Rows == graph.Picked })
	plan.inputs = map[string]*graph.Node{}
	for _, n := range program.Nodes {
		if op, ok := n.Op.(graph.Input); ok {
			plan.inputs[op.Name] = n
		}
	}

	p.lock.Lock()
	defer p.lock.Unlock()
	for _, other := range p.groups {
		heavy = heavy || other.heavy && !other.pinned // the plan may share that group's weights
	}
	g := p.group(group)
	g.compiled, g.heavy = true, g.heavy || heavy
	p.plans = append(p.plans, plan)
	return plan, nil
}

// Return ends the loan of a plan.
func (p *Pool) Return(plan *Plan) {
	p.lock.Lock()
	defer p.lock.Unlock()
	plan.loans--
	if excess := len(p.plans) - maxIdlePlans; excess > 0 {
		p.evict(func(*Plan) bool { excess--; return excess >= 0 })
		p.forgetGroups()
	}
}

// Pin turns the loan of a plan into one that lasts until the pool is closed.
func (p *Pool) Pin(plan *Plan) {
	p.lock.Lock()
	defer p.lock.Unlock()
	p.group(plan.group).pinned = true
}
