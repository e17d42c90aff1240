// Package threads shares loops among the processor's cores, for the cpu backend and for package tensor.
package threads

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Team shares loops among threads. A token is hundreds of loops of a few microseconds, less than it takes
// to wake a thread, so a helper keeps looking for work for a while before it sleeps.
type Team struct {
	size    int
	current atomic.Pointer[job] // the newest; an older one is finished by the goroutine that posted it
	wake    chan struct{}
}

// Caller is the number of the thread that posts a loop. The helpers follow it.
const Caller = 0

// job is a loop whose turns go to whoever asks first, so a thread that is kept waiting holds up little.
type job struct {
	ctx        context.Context
	turns      int64
	turn       func(thread, index int)
	next, done atomic.Int64
}

var shared = sync.OnceValue(func() *Team { return New(runtime.GOMAXPROCS(0)) })

// Shared returns the process's one team. The helpers of a second would spin on the cores that the first needs.
func Shared() *Team { return shared() }

// New returns a team of the caller and size-1 helpers, which last as long as the process.
func New(size int) *Team {
	t := &Team{size: size, wake: make(chan struct{})}
	for thread := Caller + 1; thread < size; thread++ {
		go t.help(thread)
	}
	return t
}

// Size returns the number of threads, with the caller's.
func (t *Team) Size() int { return t.size }

func (t *Team) help(thread int) {
	const patience = 300 * time.Microsecond
	for range t.wake {
		for idle := time.Now(); time.Since(idle) < patience; {
			if j := t.current.Load(); j != nil && j.work(thread) {
				idle = time.Now()
			}
		}
	}
}

// Each calls turn for every index below turns, and returns when all have ended. It skips those left once ctx is done.
// A turn must not panic, since nothing can recover on a helper.
func (t *Team) Each(ctx context.Context, turns int, turn func(thread, index int)) {
	if turns == 1 {
		turn(Caller, 0)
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
	j.work(Caller)
	for spins := 1; j.done.Load() < j.turns; spins++ {
		if spins%(1<<16) == 0 {
			runtime.Gosched()
		}
	}
}

// work takes turns until none is left, and reports whether it got any.
func (j *job) work(thread int) (worked bool) {
	for j.next.Load() < j.turns {
		index := j.next.Add(1) - 1
		if index >= j.turns {
			break
		}
		if j.ctx.Err() == nil {
			j.turn(thread, int(index))
		}
		j.done.Add(1)
		worked = true
	}
	return worked
}
