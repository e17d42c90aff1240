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

func (p *Pool) give(s *session) {
	p.lock.Lock()
	defer p.lock.Unlock()
	if p.sessions = append(p.sessions, s); len(p.sessions) > maxIdleSessions {
		p.sessions[0].Close()
		p.sessions = slices.Delete(p.sessions, 0, 1)
	}
}

// Begin starts an empty sequence. End it before the pool is left.
func (m *Model) Begin(warn func(string)) *Sequence {
	s := m.Pool.take(func(held memory) int { return -len(held.tokens) })
	s.memory = memory{}
	return &Sequence{model: m, session: s, warn: warn}
}

// Resume starts a sequence that already holds as much of prompt as an earlier one left behind, short of its last token.
// Where caches cannot be rewound, stable says how many tokens are likely to begin the next prompt too; those are run here, and saved.
func (m *Model) Resume(ctx context.Context, prompt []int, work Work, warn func(string), stable func() int) (s *Sequence, reused int, err error) {
	// A patch has to see every token, and may not do the same twice. Where the phases differ, a reply is not its own prefill.
	if m.edits() || m.has(func(n *graph.Node) bool { return n.Op.Kind() == graph.ByPhase{}.Kind() }) {
		return m.Begin(warn), 0, nil
	}
	owner, head := m.Group+m.changesKey()+m.Layout.key(), prompt[:len(prompt)-1]
	appends := !m.has(func(n *graph.Node) bool {
		op, ok := n.Op.(graph.Append)
		return ok && op.Cache.Window > 0 || n.State() != nil
	})
	held := m.Pool.take(func(held memory) int { return held.reusable(owner, head, appends) })
	reused = held.reusable(owner, head, appends)
	held.memory = memory{}
	s = &Sequence{model: m, session: held, warn: warn, tokens: slices.Clone(prompt[:reused]), appends: appends, marked: reused}
	if !appends {
		err = s.Rewind()
		if end := min(stable(), len(head)); err == nil && end > reused {
			if err = s.Feed(ctx, prompt[reused:end], work); err == nil {
				err = s.Mark()
			}
		}
	}
	if err != nil {
		s.End()
		return nil, 0, err
	}
	s.owner = owner
	return s, reused, nil
}

// End gives the sequence's session back.
func (s *Sequence) End() {
	if s.owner != "" {
		s.session.memory = memory{s.owner, s.tokens}
		if !s.appends {
			s.session.tokens = s.tokens[:s.marked]
		}
	}
	s.model.Pool.give(s.session)
}
