package profile

import (
	"context"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
)

// Limits is what a device was measured to sustain. All are zero if its backend cannot measure them.
type Limits struct{ BytesPerSecond, FLOPsPerSecond, MatrixFLOPsPerSecond float64 }

var measured sync.Map // backend.Device → Limits

// Measure finds a device's limits, once.
func Measure(ctx context.Context, device backend.Device) (limits Limits, err error) {
	known, _ := measured.Load(device)
	if limits, ok := known.(Limits); ok {
		return limits, nil
	}
	meter, ok := device.(interface {
		Measure(context.Context) (bytesPerSecond, flopsPerSecond float64, err error)
		MeasureMatrices(context.Context) (flopsPerSecond float64, err error)
	})
	if !ok {
		return limits, nil
	}
	if limits.BytesPerSecond, limits.FLOPsPerSecond, err = meter.Measure(ctx); err != nil {
		return limits, err
	}
	if limits.MatrixFLOPsPerSecond, err = meter.MeasureMatrices(ctx); err == nil {
		measured.Store(device, limits)
	}
	return limits, err
}
