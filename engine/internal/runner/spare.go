package runner

import (
	"sync"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
)

// A study's batches are large, and so is the memory of their session. That takes a GPU longer to allocate than some
// studies take to run, so a pool keeps one such session, but only for as long as another call is likely to follow.

// spareTime is how long that is.
const spareTime = 30 * time.Second

// spare is such a session while it is idle.
type spare struct {
	*session
	timer *time.Timer
}

var spares sync.Map // *Pool → *spare

func init() { backend.Reclaim = closeSpares }

// takeSpare lends a session for a study. Give it back with giveSpare.
func (m *Model) takeSpare() *session {
	if m.own != nil {
		return m.own
	}
	if idle, ok := spares.LoadAndDelete(m.Pool); ok {
		idle.(*spare).timer.Stop()
		return idle.(*spare).session
	}
	return &session{Session: m.Pool.device.NewSession()}
}

// giveSpare closes a session whose work has failed, since that may have been for want of memory.
func (m *Model) giveSpare(s *session, failed bool) {
	switch {
	case s == m.own:
	case failed:
		s.Close()
	default:
		pool, idle := m.Pool, &spare{session: s}
		idle.timer = time.AfterFunc(spareTime, func() {
			if spares.CompareAndDelete(pool, idle) {
				s.Close()
			}
		})
		if older, ok := spares.Swap(pool, idle); ok {
			older.(*spare).close()
		}
	}
}

func (s *spare) close() {
	s.timer.Stop()
	s.Close()
}

func closeSpares() {
	for pool := range spares.Range {
		pool.(*Pool).closeSpare()
	}
}

func (p *Pool) closeSpare() {
	if idle, ok := spares.LoadAndDelete(p); ok {
		idle.(*spare).close()
	}
}
