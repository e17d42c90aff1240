// Package bindings joins the engine to the Jupyter kernel: it supplies package doppler, the %%wgsl magic and the displays.
package bindings

import (
	"errors"
	"fmt"

	"github.com/dopplernb/dopplernb/bindings/doppler"
	"github.com/dopplernb/dopplernb/bindings/internal/figure"
	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/symbols"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/kernel/display"
	"github.com/dopplernb/dopplernb/kernel/extension"
)

// releasedPath is how a notebook written for the first release imports doppler, if it does so at all.
const releasedPath = "github.com/dopplernb/dopplernb/internal/bindings/doppler"

// Extension returns what cells gain besides plain Go, and directs package doppler's output to host.
func Extension(host extension.Host) extension.Extension {
	session.Host = host
	packages := symbols.Packages()
	for i := range packages {
		if packages[i].Name == "doppler" {
			packages[i].FormerPath = releasedPath
		}
	}
	return extension.Extension{
		Packages: packages, Magics: []extension.Magic{wgslMagic}, Render: render, Suggest: suggest,
	}
}

// Describe returns a model's card as plain text, as a cell shows it in a terminal.
func Describe(m *engine.Model) string { return fmt.Sprint(view.Model(m)) }

func render(value any) (bundle display.Bundle, known bool) {
	const largestExact = 2048 // a larger picture, pixel for pixel, would swamp the notebook
	if p, ok := value.(*doppler.Picture); ok && p != nil && max(p.Bounds().Dx(), p.Bounds().Dy()) <= largestExact {
		if p.Bounds().Empty() {
			return bundle, false
		}
		return figure.Exact(p), true
	}
	err := doppler.Try(func() { bundle = figure.Bundle(doppler.Draw(value)) })
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		panic(err)
	}
	return bundle, err == nil
}
