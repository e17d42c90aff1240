package doppler

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/bindings/internal/session"
	"github.com/dopplernb/dopplernb/bindings/internal/view"
	"github.com/dopplernb/dopplernb/engine"
)

// loadInCell says which device it took.
func loadInCell(source string, options ...Option) *Model {
	return wrapModel(announced(engine.Load, source, options))
}

// loadVAEInCell says which device it took.
func loadVAEInCell(source string, options ...Option) *VAE {
	return wrapVAE(announced(engine.LoadVAE, source, options))
}

var (
	loads      atomic.Int64
	failedBars sync.Map // the id of the bar that a source's last load left unfinished
)

// announced runs a load with a display of its own: a progress bar, whose place the line that names the device takes.
func announced[M interface{ Device() Device }](
	load func(context.Context, string, ...Option) (M, error), source string, options []Option,
) M {
	id := fmt.Sprint("load ", loads.Add(1))
	if bar, ok := failedBars.LoadAndDelete(source); ok {
		id = bar.(string)
	}
	var loaded atomic.Bool
	m, err := load(Context(), source, reportingAt(func() string {
		if loaded.Load() { // the model keeps these options, and its later bars must leave the line alone
			return source
		}
		return id
	}, options)...)
	if err != nil {
		failedBars.Store(source, id)
		check(err)
	}
	loaded.Store(true)
	on := m.Device()
	text := fmt.Sprintf("Loaded %s on %v", source, on)
	if on.Runtime != "" {
		text += fmt.Sprintf(", with the %s runtime", on.Runtime)
	}
	session.Host.Update("doppler "+id, view.Remark(text))
	return m
}
