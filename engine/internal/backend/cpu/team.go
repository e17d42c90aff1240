package cpu

import (
	"context"

	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu/threads"
)

// team is threads that each have memory of their own.
type team struct {
	threads *threads.Team
	size    int
	helpers []worker // by thread; a caller brings its own, since there may be several at once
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

func newTeam(t *threads.Team) *team {
	return &team{threads: t, size: t.Size(), helpers: make([]worker, t.Size())}
}

// each calls turn for every index below turns, and returns when all have ended. It skips those left once ctx is done.
func (t *team) each(ctx context.Context, caller *worker, turns int, turn func(w *worker, index int)) {
	t.threads.Each(ctx, turns, func(thread, index int) {
		if thread == threads.Caller {
			turn(caller, index)
		} else {
			turn(&t.helpers[thread], index)
		}
	})
}
