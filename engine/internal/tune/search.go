package tune

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
)

// search is a sweep while the model is held at its site.
type search struct {
	*Sweep
	held    []*webgpu.Held              // for each load
	want    []map[string]webgpu.Written // what the present constants write there
	steps   []int                       // how many make a lap there
	patient bool                        // races last long enough for a GPU to raise its clock
}

// search goes on with a sweep until it is finished, or until its turn has ended.
func (b *bench) search(ctx context.Context, sweep *Sweep, turnEnds time.Time) error {
	held, end, err := b.hold(ctx, sweep)
	defer end()
	if err != nil {
		return err
	}
	if sweep.finished = len(held) == 0; sweep.finished {
		return nil
	}
	s := &search{Sweep: sweep, held: held, patient: b.hardware}
	if err := s.begin(ctx); err != nil {
		return err
	}
	if b.searches[sweep] == nil {
		b.searches[sweep] = newSpace(s.Knobs, s.Present)
	}
	fits := func(c constants) bool {
		return !slices.ContainsFunc(held, func(h *webgpu.Held) bool { return !h.Fits(c) })
	}
	// No more than compile side by side, since compiling cannot be interrupted.
	const mostAtOnce = 12
	for count := min(max(runtime.GOMAXPROCS(0), 2), mostAtOnce); err == nil; {
		wave := b.searches[sweep].take(s.best(), count, fits)
		if s.finished = len(wave) == 0; s.finished {
			break
		}
		if err = cmp.Or(s.try(ctx, wave), ctx.Err()); time.Now().After(turnEnds) {
			break
		}
	}
	return err
}

func (s *search) best() constants {
	if s.Best == nil {
		return s.Present
	}
	return s.Best
}

// begin notes what the present constants write, and how long they take.
func (s *search) begin(ctx context.Context) error {
	const lap, mostSteps = 2 * time.Millisecond, 32
	var present laps
	for _, h := range s.held {
		want, err := h.Results(nil)
		if err != nil {
			return err
		}
		times, err := h.Race(ctx, []constants{nil}, webgpu.Course{Steps: 1, Rounds: 3})
		if err != nil {
			return err
		}
		present = append(present, times[0])
		s.want, s.steps = append(s.want, want), append(s.steps, min(int(lap/slices.Min(times[0]))+1, mostSteps))
	}
	if s.Before == 0 {
		s.Before, s.After = present.typical(), present.typical()
	}
	return nil
}

// try times some candidates, and adopts the fastest that is right and that wins a second, longer race. Without that
// one, the luckiest of many would pass for the best.
func (s *search) try(ctx context.Context, wave []constants) error {
	var runners []constants
	for i, compiled := range s.held[0].Compile(ctx, wave) {
		if !compiled {
			continue
		}
		s.Tried++
		if promising, err := s.screen(ctx, wave[i]); err != nil {
			return err
		} else if promising {
			runners = append(runners, wave[i])
		}
	}
	if runners == nil {
		return nil
	}
	times, err := s.race(ctx, append(runners, s.best()), 5, 60*time.Millisecond)
	if err != nil {
		return forgive(err)
	}
	best, order := times[len(runners)], make([]int, len(runners))
	if s.Best == nil {
		s.Before, s.After = best.typical(), best.typical()
	}
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Compare(times[a].against(best).log, times[b].against(best).log) })
	for _, i := range order {
		if !times[i].promises(best) {
			continue
		}
		if adopted, err := s.challenge(ctx, runners[i]); adopted || err != nil {
			return forgive(err)
		}
	}
	return nil
}

// screen rules out a candidate that is wrong at the smallest load, or so slow there that a large one could hold up the
// device for seconds.
func (s *search) screen(ctx context.Context, c constants) (promising bool, err error) {
	if right, err := s.right(ctx, c, 0); !right {
		return false, err
	}
	const hopeless, brief = 3, 100 * time.Microsecond
	times, err := s.held[0].Race(ctx, []constants{c, s.best()}, webgpu.Course{Steps: 1, Rounds: 3})
	if err != nil {
		return false, forgive(err)
	}
	return slices.Min(times[0]) < hopeless*slices.Min(times[1])+brief, nil
}

func (s *search) right(ctx context.Context, c constants, load int) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	got, err := s.held[load].Results(c)
	if forgive(err) != nil {
		return false, err
	}
	if err != nil || !agree(s.want[load], got) {
		s.Wrong++
		return false, nil
	}
	return true, nil
}

// forgive passes over a candidate whose loops a software driver cut short.
func forgive(err error) error {
	if errors.Is(err, webgpu.ErrLoopsCut) {
		return nil
	}
	return err
}

func (s *search) challenge(ctx context.Context, c constants) (adopted bool, err error) {
	for load := 1; load < len(s.held); load++ {
		if right, err := s.right(ctx, c, load); !right {
			return false, err
		}
	}
	field := []constants{c, s.Present}
	if s.Best != nil {
		field = append(field, s.Best)
	}
	for _, length := range []int{1, 4} {
		times, err := s.race(ctx, field, 11*length, time.Duration(length)*120*time.Millisecond)
		if err != nil {
			return false, err
		}
		own, present, best := times[0], times[1], times[len(times)-1]
		if own.beats(best) && own.beats(present) && !own.slows(present) {
			s.Best, s.Before, s.After = c, present.typical(), own.typical()
			return true, nil
		}
		// Only a race that was too noisy to tell, as on a busy machine, is worth running again.
		if !own.promises(best) || own.against(best).noise < leastNoise {
			break
		}
	}
	return false, nil
}

// race gives each candidate's laps. A GPU runs for at least so long at each load, and its first rounds do not count.
func (s *search) race(ctx context.Context, candidates []constants, rounds int, least time.Duration) ([]laps, error) {
	all := make([]laps, len(candidates))
	for load, h := range s.held {
		course := webgpu.Course{Steps: s.steps[load], Rounds: rounds}
		if s.patient {
			course.Least = least
		}
		times, err := h.Race(ctx, candidates, course)
		if err != nil {
			return nil, err
		}
		for i := range all {
			all[i] = append(all[i], times[i][len(times[i])/4:])
		}
	}
	return all, nil
}
