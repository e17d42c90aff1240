package doppler

import (
	"runtime"
	"sync"
	"weak"

	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// annotations hold what a display needs to know of a value whose type has no room for it, while that value lives.
type annotations[T, Note any] struct{ notes sync.Map }

func (a *annotations[T, Note]) set(value *T, note Note) {
	key := weak.Make(value)
	a.notes.Store(key, note)
	runtime.AddCleanup(value, func(key weak.Pointer[T]) { a.notes.Delete(key) }, key)
}

func (a *annotations[T, Note]) get(value *T) Note {
	stored, _ := a.notes.Load(weak.Make(value))
	note, _ := stored.(Note)
	return note
}

var (
	// A function, since cells get thousands of tensors that they never show.
	origins         annotations[Tensor, func() view.Origin]
	comparedKernels annotations[engine.Comparison, view.Sources]
	profiledKernels annotations[Profile, view.Sources]
)

func originOf(x *Tensor) view.Origin {
	if origin := origins.get(x); origin != nil {
		return origin()
	}
	return view.Origin{}
}

// getInCell gives a tensor that shows with its axes labelled by tokens, positions and heads.
func (t *Trace) getInCell(name string) *Tensor {
	inner := unwrapTrace(t)
	x := must(inner.Get(name))
	// The note must hold neither the tensor nor the trace, which would then never be freed.
	shape, positions, pieces := x.Shape(), must(inner.Positions(name)), inner.Pieces
	origins.set(x, func() view.Origin { return view.Traced(name, shape, positions, pieces) })
	return x
}

func withAxes(s *Sweep) *Sweep {
	origin := view.Effect(s)
	origins.set(s.Effect, func() view.Origin { return origin })
	return s
}

func (m *Model) patchEachInCell(prompts, source any, pattern string, x Metric, options ...Option) *Sweep {
	options = reporting("PatchEach", options)
	return withAxes(must(unwrapModel(m).PatchEach(Context(), prompts, unwrapped(source), pattern, x, options...)))
}

func (m *Model) attributeInCell(prompts, source any, pattern string, x Metric, options ...Option) *Sweep {
	options = reporting("Attribute", options)
	return withAxes(must(unwrapModel(m).Attribute(Context(), prompts, unwrapped(source), pattern, x, options...)))
}

func compareInCell(reference, candidate Subject, prompt any, options ...Option) *Comparison {
	options = reporting("Compare", options)
	c := must(engine.Compare(Context(), unwrapSubject(reference), unwrapSubject(candidate), prompt, options...))
	if m, ok := candidate.(*Model); ok {
		steps := each(c.Tensors, func(d engine.Difference) StepTime {
			return StepTime{Name: d.Name, Phase: d.Phase, Kernel: d.Kernel}
		})
		comparedKernels.set(c, view.SourcesOf(Context(), m.inner, steps))
	}
	return wrapComparison(c)
}

func (m *Model) profileInCell(prompt any, options ...Option) *Profile {
	p := must(unwrapModel(m).Profile(Context(), prompt, reporting("Profile", options)...))
	profiledKernels.set(p, view.SourcesOf(Context(), m.inner, p.Steps))
	return p
}
