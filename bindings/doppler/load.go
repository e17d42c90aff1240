package doppler

import (
	"fmt"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// loadInCell says which device it took.
func loadInCell(source string, options ...Option) *Model {
	m := must(engine.Load(Context(), source, reporting(source, options)...))
	sayLoaded(source, m.Device())
	return wrapModel(m)
}

// loadVAEInCell says which device it took.
func loadVAEInCell(source string, options ...Option) *VAE {
	v := must(engine.LoadVAE(Context(), source, reporting(source, options)...))
	sayLoaded(source, v.Device())
	return wrapVAE(v)
}

// sayLoaded takes the place of the download's progress bar.
func sayLoaded(source string, on Device) {
	text := fmt.Sprintf("Loaded %s on %v", source, on)
	if on.Runtime != "" {
		text += fmt.Sprintf(", with the %s runtime", on.Runtime)
	}
	session.Host.Update("doppler "+source, view.Remark(text))
}
