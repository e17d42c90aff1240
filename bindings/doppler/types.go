package doppler

import (
	"errors"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

// Tensor is an immutable array of float32 on the host. Axes and indices may be negative, and arithmetic broadcasts as
// NumPy's does. Its methods are compiled, and so far faster than a loop in a cell. It shows as statistics, a heat map
// and a histogram.
type Tensor = tensor.Tensor

// Picture is an immutable RGB picture, and an image.Image. It shows inline.
type Picture = picture.Picture

// Subject is what Compare takes: a *Model, a *VAE or a *Trace.
type Subject interface{ subject() engine.Subject }

func (m *Model) subject() engine.Subject { return unwrapModel(m) }
func (v *VAE) subject() engine.Subject   { return unwrapVAE(v) }
func (t *Trace) subject() engine.Subject { return unwrapTrace(t) }

func unwrapSubject(s Subject) engine.Subject {
	if s == nil {
		panic(errors.New("Compare takes two models or traces, but got nil"))
	}
	return s.subject()
}

func unwrapTrace(t *Trace) *engine.Trace {
	if t == nil {
		panic(errors.New("the Trace is nil: a generation has one only if it was given Keep(pattern)"))
	}
	return t.inner
}

func pathInCell(idOrFileOrValue any) Option {
	if p, ok := idOrFileOrValue.(*KernelPath); ok {
		return engine.Path(unwrapKernelPath(p))
	}
	return engine.Path(idOrFileOrValue)
}
