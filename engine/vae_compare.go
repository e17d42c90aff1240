package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

func (v *VAE) rowShape(name string) []int { return v.model.rowShape(name) }

func isVAE(subject Subject) bool {
	_, ok := subject.(*VAE)
	return ok
}

// vaePairing is a comparison of VAEs under way. As in a pairing, one side is given, and the other is tested against it.
type vaePairing struct {
	given    Subject
	tested   *VAE
	swapped  bool // the given side is the candidate
	settings *settings

	half  half
	input runner.Picture
	names []string
	ran   ranRules
}

// compareVAEs is Compare for two VAEs, or for a VAE and a trace of one. An error is relative to the tensor's largest value.
func compareVAEs(ctx context.Context, reference, candidate Subject, input any, options []Option) (*Comparison, error) {
	p, tolerance := &vaePairing{ran: ranRules{}}, floatTolerance
	var models []*Model
	for _, subject := range []Subject{reference, candidate} {
		v, ok := subject.(*VAE)
		if t, _ := subject.(*Trace); t != nil && len(t.Tokens) == 0 {
			continue
		} else if !ok {
			return nil, errors.New("a VAE can be compared only with another, or with a trace of one")
		}
		s, err := v.begin(inCompare, options)
		if err != nil {
			return nil, err
		}
		defer v.model.leave()
		if activations, _ := v.model.halves(); activations {
			tolerance = halfTolerance
		}
		p.tested, p.settings, models = v, s, append(models, v.model)
	}
	if p.given, p.swapped = reference, !isVAE(candidate); p.swapped {
		p.given = candidate
	}
	if err := p.settle(input); err != nil {
		return nil, err
	}
	c := &Comparison{OK: true, Tolerance: first(tolerance, p.settings.tolerance), KL: math.NaN(), Top1: math.NaN()}
	for _, name := range p.names {
		c.Tensors = append(c.Tensors, Difference{Name: name, Layer: graph.NoLayer, Tolerance: c.Tolerance})
	}
	if err := p.run(ctx, c.Tensors); err != nil {
		return nil, err
	}
	if err := p.ran.require(models, "latents go through the decoder only, so give a picture"); err != nil {
		return nil, err
	}
	for i := range c.Tensors {
		d := &c.Tensors[i]
		d.OK = d.Alone <= d.Tolerance && !math.IsNaN(d.Accumulated) && (i < len(c.Tensors)-1 || d.Accumulated <= d.Tolerance)
	}
	c.blame()
	return c, nil
}

// settle finds the input, which a trace may hold itself, and the tensors to compare.
func (p *vaePairing) settle(input any) (err error) {
	if t, ok := p.given.(*Trace); ok && input == nil {
		if input, err = t.Get(decoder.input); err != nil {
			return fmt.Errorf("give Compare the picture or the latents, since %w", err)
		}
	}
	if p.half, p.input, err = p.tested.accept(input); err != nil {
		return err
	}
	if v, ok := p.given.(*VAE); ok {
		if v.model.vae.Scale != p.tested.model.vae.Scale || v.model.vae.Channels != p.tested.model.vae.Channels {
			return fmt.Errorf("%s and %s have latents of different shapes", v.Config.Source, p.tested.Config.Source)
		}
		if _, _, err := v.accept(input); err != nil {
			return err
		}
	}
	theirs := p.given.Names()
	common := slices.DeleteFunc(p.tested.Names(), func(name string) bool { return !slices.Contains(theirs, name) })
	if len(common) == 0 {
		return errors.New("the two sides have no tensor names in common")
	}
	if p.names, err = p.tested.choose(cmp.Or(p.settings.keep, "*"), p.half, common); err == nil &&
		slices.Contains(common, decoder.output) && !slices.Contains(p.names, decoder.output) {
		p.names = append(p.names, decoder.output)
	}
	return err
}

// run keeps its three runs in step, since a decoder's tensors may well be more than the host can hold at once.
func (p *vaePairing) run(ctx context.Context, differences []Difference) error {
	given, stopGiven := p.stream(ctx, p.given)
	defer stopGiven()
	free, stopFree := p.stream(ctx, p.tested)
	defer stopFree()
	return p.tested.walk(ctx, p.half, p.settings, runner.PictureWork{
		Picture: p.input, Keep: p.names, Force: true,
		Planned: func(program *graph.Program, steps []backend.Step) {
			for name, kernel := range keptKernels(program, steps) {
				if i := slices.Index(p.names, name); i >= 0 {
					differences[i].Kernel = kernel
				}
			}
		},
		Observe: func(name string, forced runner.Picture) error {
			want, err := given(name)
			if err != nil {
				return err
			}
			got, err := free(name)
			if err != nil {
				return err
			}
			if a, b := [...]int{want.Channels, want.Height, want.Width}, [...]int{got.Channels, got.Height, got.Width}; a != b {
				return fmt.Errorf("%s has shape %v on one side, but %v on the other: give both the same input, and choose tensors of equal shapes with Keep", name, a, b)
			}
			d := &differences[slices.Index(p.names, name)]
			d.Accumulated, d.Alone = p.gap(want.Data, got.Data), p.gap(want.Data, forced.Data)
			copy(forced.Data, want.Data)
			return nil
		},
	})
}

func (p *vaePairing) gap(reference, candidate []float32) float64 {
	if p.swapped {
		reference, candidate = candidate, reference
	}
	var worst, largest float32
	for i, want := range reference {
		worst, largest = max(worst, candidate[i]-want, want-candidate[i]), max(largest, want, -want)
	}
	if worst == 0 {
		return 0
	}
	return float64(worst / largest)
}

// stream returns a function that gives each of a side's tensors once. A VAE runs only as far as that needs.
func (p *vaePairing) stream(ctx context.Context, side Subject) (get func(name string) (runner.Picture, error), stop func()) {
	if t, ok := side.(*Trace); ok {
		return func(name string) (runner.Picture, error) {
			record, _ := t.find(name) // it is one of Names
			return runner.FromPlanes(record.Data, len(record.Positions), record.Shape[0], record.Shape[1]), nil
		}, func() {}
	}
	var failure error
	quiet := *p.settings
	quiet.onProgress = nil
	next, stop := iter.Pull2(func(yield func(string, runner.Picture) bool) {
		v := side.(*VAE)
		failure = v.walk(ctx, p.half, &quiet, runner.PictureWork{
			Picture: p.input, Keep: p.names,
			Planned: func(program *graph.Program, steps []backend.Step) { p.ran.note(v.model, program.Phase, steps) },
			Observe: func(name string, x runner.Picture) error {
				if !yield(name, x) {
					return context.Canceled
				}
				return nil
			},
		})
	})
	early := map[string]runner.Picture{}
	return func(name string) (runner.Picture, error) {
		for early[name].Data == nil {
			arrived, x, ok := next()
			if !ok {
				return x, cmp.Or(failure, fmt.Errorf("%s was never computed", name))
			}
			early[arrived] = x
		}
		defer delete(early, name)
		return early[name], nil
	}, stop
}
