package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/profile"
	"github.com/dopplernb/dopplernb/engine/internal/tune"
)

// Tuning is the result of Model.Tune. Path() is the tuned path, Kernels says what was tried at each kernel, and Speeds
// what the whole model gained.
type Tuning struct {
	Device   Device
	Kernels  []TunedKernel
	Speeds   []TunedSpeed // for each kind of batch in which a kernel got faster
	Complete bool         // every sweep ended within the Budget

	path *KernelPath
}

// TunedKernel is the sweep of one kernel, at one shape, for one kind of batch.
type TunedKernel struct {
	Kernel string
	Op     string // its roles in a kernel path, joined by +
	Batch  string // such as "decode", or "prefill of 11-320 rows"

	From, To      map[string]float64 // the constants that were swept; To is nil if nothing beat From
	Before, After time.Duration      // of one step; zero if its turn never came
	Tried, Wrong  int                // the candidates that ran, and those of them whose results were wrong
}

// TunedSpeed is a whole model's speed before and after tuning, in tokens a second.
type TunedSpeed struct {
	Phase         Phase
	Tokens        int
	Before, After float64
	Dropped       bool // the model was slower, so the path has none of that kind of batch's tunings
}

// Tune finds the constants with which the model's kernels are fastest on this GPU, at its own shapes, for decode and for
// each size of prefill. A kernel's header says what to try, as in "//! tune LANES 16 32 64". A candidate is kept if
// it writes what the kernel does now, and is faster by more than the noise. The tuned model is then compared with this
// one, and both are timed. The model itself does not change: give the result's Path() to With, or Save it.
//
// Budget bounds the sweep. In a program, a context that ends gives its error and also the result so far, which has not
// been compared as a whole.
func (m *Model) Tune(ctx context.Context, options ...Option) (*Tuning, error) {
	return within(m, "Tune", options, func(s *call.Settings) (*Tuning, error) {
		r, stopped := tune.Run(ctx, m.model, s)
		if r == nil {
			return nil, stopped
		}
		t := &Tuning{Device: m.Device(), Complete: r.Complete}
		t.Speeds = convert(r.Speeds, func(speed tune.Speed) TunedSpeed { return TunedSpeed(speed) })
		t.Kernels = convert(r.Sweeps, func(s *tune.Sweep) TunedKernel {
			return TunedKernel{
				Kernel: s.Kernel, Op: profile.Label(PrefillPhase, backend.Step{Nodes: s.Nodes}).Op, Batch: s.Batch(),
				From: s.Present, To: maps.Clone(s.Best), Before: s.Before, After: s.After, Tried: s.Tried, Wrong: s.Wrong,
			}
		})
		var err error
		if t.path, err = describePath(r.Path, nil); err != nil {
			return nil, err
		}
		return t, stopped
	})
}

// Path is the model's path with the constants that were kept. If none was, it is the model's path as it is.
func (t *Tuning) Path() *KernelPath { return t.path }

// Change writes the constants that tuning changed, as in "LANES 32→64", or else why there are none.
func (k TunedKernel) Change() string {
	var changes []string
	for _, name := range slices.Sorted(maps.Keys(k.To)) {
		if k.To[name] != k.From[name] {
			changes = append(changes, fmt.Sprintf("%s %v→%v", name, k.From[name], k.To[name]))
		}
	}
	switch {
	case changes != nil:
		return strings.Join(changes, ", ")
	case k.Before == 0:
		return "not reached"
	}
	return "as it was"
}

// String gives a verdict in its first line, and then the tables of speeds and of kernels.
func (t *Tuning) String() string {
	kept, kernels := 0, []string{"batch\tkernel\top\tµs before\tafter\ttried\twrong\tconstants"}
	for _, k := range t.Kernels {
		if k.To != nil {
			kept++
		}
		kernels = append(kernels, fmt.Sprintf("%s\t%s\t%s\t%.1f\t%.1f\t%d\t%d\t%s",
			k.Batch, k.Kernel, k.Op, k.Before.Seconds()*1e6, k.After.Seconds()*1e6, k.Tried, k.Wrong, k.Change()))
	}
	text := fmt.Sprintf("%d of %s got faster on %v", kept, counted(len(t.Kernels), "kernel"), t.Device)
	if !t.Complete {
		text += "\nthe sweep was cut short: a longer one may find more"
	}
	speeds := []string{"whole model\ttokens\ttokens/s before\tafter\tchange"}
	for _, s := range t.Speeds {
		row := fmt.Sprintf("%v\t%d\t%.1f\t%.1f\t%+.1f%%", s.Phase, s.Tokens, s.Before, s.After, 100*(s.After/s.Before-1))
		if s.Dropped {
			row += ", so left as it was"
		}
		speeds = append(speeds, row)
	}
	if len(t.Speeds) > 0 {
		text += "\n" + table(speeds) + "\n"
	}
	return text + "\n" + table(kernels)
}
