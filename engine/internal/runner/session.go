package runner

import (
	"context"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
)

// session is a device's session, and what its caches are known to hold while it is idle.
type session struct {
	backend.Session
	memory
}

type memory struct {
	owner  string // the variant that filled the caches
	tokens []int  // those that a later run can start after
}

// reusable is how many of tokens the session can skip. A snapshot is all or nothing.
func (m memory) reusable(owner string, tokens []int, appends bool) int {
	shared := SharedPrefix(m.tokens, tokens)
	if m.owner != owner || !appends && shared < len(m.tokens) {
		return 0
	}
	return shared
}

// SharedPrefix is the number of tokens with which both a and b begin.
func SharedPrefix(a, b []int) int {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return n
}

// take lends the idle session with the highest score, or a new one.
func (p *Pool) take(score func(memory) int) *session {
	p.lock.Lock()
	defer p.lock.Unlock()
	if len(p.sessions) == 0 {
		return &session{Session: p.device.NewSession()}
	}
	best := slices.MaxFunc(p.sessions, func(a, b *session) int { return score(a.memory) - score(b.memory) })
	p.sessions = slices.DeleteFunc(p.sessions, func(s *session) bool { return s == best })
	return best
}

// Holding returns the model with a session of its own, for the values that its graphs hold from run to run.
// Runs then take turns. release frees the session.
func (m *Model) Holding() (holding *Model, release func()) {
	holding = new(*m)
	holding.own = &session{Session: m.Pool.device.NewSession()}
	return holding, holding.own.Close
}

// takeEmpty lends the session that holds the least, and has it forget that.
func (m *Model) takeEmpty() *session {
	if m.own != nil {
		return m.own
	}
	s := m.Pool.take(func(held memory) int { return -len(held.tokens) })
	s.memory = memory{}
	return s
}

func (m *Model) give(s *session) {
	if s != m.own {
		m.Pool.give(s)
	}
}

func (p *Pool) give(s *session) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.sessions = append(p.sessions, s); len(p.sessions) > maxIdleSessions {
		p.sessions[0].Close()
		p.sessions = slices.Delete(p.sessions, 0, 1)
	}
}

// Begin starts a run of a prompt. End it before the pool is left.
func (m *Model) Begin(prompt Prompt, listener Listener) *Run {
	return m.begin(m.takeEmpty(), prompt, listener)
}

func (m *Model) begin(s *session, prompt Prompt, listener Listener) *Run {
	s.memory = memory{}
	prompt.Tokens = slices.Clone(prompt.Tokens)
	return &Run{model: m, session: s, listener: listener, prompt: prompt}
}

// Resume starts a run that already holds as much of a text as an earlier one left behind, short of its last token.
// Where caches cannot be rewound, stable says how many tokens are likely to begin the next text too; those are run
// here, and saved.
func (m *Model) Resume(
	ctx context.Context, prompt Prompt, listener Listener, stable func() int,
) (r *Run, reused int, err error) {
	// Where the phases differ, a reply is not its own prefill.
	// A stretched prompt's keys depend on its length.
	if m.phasesDiffer() || m.Graph.Stretches(prompt.Length) {
		return m.Begin(prompt, listener), 0, nil
	}
	owner, head := m.Group+m.changesKey()+prompt.Key, prompt.Tokens[:prompt.Length-1]
	appends := !m.Graph.Has(func(n *graph.Node) bool {
		op, ok := n.Op.(graph.Append)
		return n.Remembers() && (!ok || op.Cache.Window > 0)
	})
	held := m.Pool.take(func(held memory) int { return held.reusable(owner, head, appends) })
	reused = held.reusable(owner, head, appends)
	r = m.begin(held, prompt, listener)
	r.appends, r.done, r.marked = appends, reused, reused
	if !appends {
		if err := r.advanceMark(ctx, min(stable(), len(head))); err != nil {
			r.End()
			return nil, 0, err
		}
	}
	r.owner = owner
	return r, reused, nil
}

// phasesDiffer reports whether a token may run otherwise in decode than in a prompt.
func (m *Model) phasesDiffer() bool { return m.Varies() || m.Graph.Has(graph.Is[graph.ByPhase]) }

// advanceMark goes back to the mark, and moves it on to the slot end if that is later.
func (r *Run) advanceMark(ctx context.Context, end int) error {
	if err := r.Rewind(); err != nil || end <= r.done {
		return err
	}
	// With the output kept, the plan that the model has anyway does the work.
	if err := r.Feed(ctx, end, Work{Keep: r.model.Graph.Outputs[:1], Wants: None}); err != nil {
		return err
	}
	return r.Mark()
}

// None is the Wants of work that picks no rows.
func None(int) bool { return false }

// End gives the run's session back.
func (r *Run) End() {
	if r.owner != "" {
		r.session.memory = memory{r.owner, r.Tokens()}
		if !r.appends {
			r.session.tokens = r.prompt.Tokens[:r.marked]
		}
	}
	r.model.give(r.session)
}
