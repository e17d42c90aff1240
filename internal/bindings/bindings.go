// Package bindings joins the engine to the Jupyter kernel: it supplies package doppler, the %%wgsl magic and the displays.
package bindings

import (
	"errors"

	"github.com/dopplernb/dopplernb/internal/bindings/doppler"
	"github.com/dopplernb/dopplernb/internal/bindings/figure"
	"github.com/dopplernb/dopplernb/internal/bindings/session"
	"github.com/dopplernb/dopplernb/internal/bindings/symbols"
	"github.com/dopplernb/dopplernb/internal/kernel/display"
	"github.com/dopplernb/dopplernb/internal/kernel/extension"
)

// Extension returns what cells gain besides plain Go, and directs package doppler's output to host.
func Extension(host extension.Host) extension.Extension {
	session.Host = host
	return extension.Extension{Packages: symbols.Packages(), Magics: []extension.Magic{wgslMagic}, Render: render}
}

func render(value any) (bundle display.Bundle, known bool) {
	const largestExact = 2048 // the kernel shows an image pixel for pixel, which for a larger one would swamp the notebook
	if p, ok := value.(*doppler.Picture); ok && p != nil && max(p.Bounds().Dx(), p.Bounds().Dy()) <= largestExact {
		return bundle, false
	}
	err := doppler.Try(func() { bundle = figure.Bundle(doppler.Draw(value)) })
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		panic(err)
	}
	return bundle, err == nil
}
