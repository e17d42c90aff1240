package cpu

import (
	"context"
	"runtime"
	"sync/atomic"
	"time"
)

// team shares loops among threads. A token is hundreds of loops of a few microseconds, less than it takes
// to wake a thread, so a helper keeps looking for work for a while before it sleeps.
type team struct {
	size    int
	current atomic.Pointer[job] // the newest; an older one is finished by the goroutine that posted it
	wake    chan struct{}
}

// job is a loop whose turns go to whoever asks first, so a thread that is kept waiting holds up little.
type job struct {
	ctx        context.Context
	turns      int64
	turn       func(w *worker, index int)
	next, done atomic.Int64
}

// worker is a thread's own memory.
type worker struct {
	operands, results scratch
	rows              []scored
}

type scratch []float32

// floats returns count values of any content, good until the next call.
func (s *scratch) floats(count int) []float32 {
	const unit = 1024 // Go allocates multiples of this at the start of a cache line
	if len(*s) < count {
		*s = make(scratch, (max(count, len(*s)+len(*s)/4)+unit-1)/unit*unit)
	}
	return (*s)[:count]
}

func newTeam(size int) *team {
	t := &team{size: size, wake: make(chan struct{})}
	for range size - 1 {
		go t.help()
	}
	return t
}

func (t *team) help() {
	const patience = 300 * time.Microsecond
	var w worker
	for range t.wake {
		for idle := time.Now(); time.Since(idle) < patience; {
			if j := t.current.Load(); j != nil && j.work(&w) {
				idle = time.Now()
			}
		}
	}
}

// each calls turn for every index below turns, and returns when all have ended. It skips those left once ctx is done.
func (t *team) each(ctx context.Context, w *worker, turns int, turn func(w *worker, index int)) {
	if turns == 1 {
		turn(w, 0)
		return
	}
	j := &job{ctx: ctx, turns: int64(turns), turn: turn}
	t.current.Store(j)
	defer t.current.CompareAndSwap(j, nil)
	for range min(t.size, turns) - 1 {
		select {
		case t.wake <- struct{}{}:
		default:
		}
	}
	j.work(w)
	for spins := 1; j.done.Load() < j.turns; spins++ {
		if spins%(1<<16) == 0 {
			runtime.Gosched()
		}
	}
}

// work takes turns until none is left, and reports whether it got any.
func (j *job) work(w *worker) (worked bool) {
	for j.next.Load() < j.turns {
		index := j.next.Add(1) - 1
		if index >= j.turns {
			break
		}
		if j.ctx.Err() == nil {
			j.turn(w, int(index))
		}
		j.done.Add(1)
		worked = true
	}
	return worked
}
