package webgpu

import (
	"errors"
	"fmt"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
)

// ErrNoAdapter is wrapped by Open's error when the machine has no adapter of the kind asked for.
var ErrNoAdapter = errors.New("no WebGPU adapter")

// Adapters lists the machine's adapters, the best first.
func Adapters() []gpu.Adapter { return gpu.Adapters() }

// Refusal is the error of a runtime or GPU that was asked for and cannot be had. Merely having no GPU is none.
func Refusal() error {
	if _, err := chooseAdapter(Options{}); !errors.Is(err, ErrNoAdapter) {
		return err
	}
	return nil
}

func chooseAdapter(options Options) (gpu.Adapter, error) {
	runtime, err := gpu.Choose()
	if err != nil {
		return gpu.Adapter{}, err
	}
	if len(runtime.Adapters) == 0 {
		return gpu.Adapter{}, fmt.Errorf("%w: install your GPU's Vulkan driver, or a software one such as "+
			"Mesa's lavapipe; `dopplernb doctor` says more", ErrNoAdapter)
	}
	allotment := gpu.Allotted()
	allowed, err := allotment.Among(runtime.Adapters)
	if err != nil {
		return gpu.Adapter{}, err
	}
	for _, adapter := range allowed {
		if adapter.Hardware || options.AllowSoftware {
			return adapter, nil
		}
	}
	var names []string
	for _, adapter := range runtime.Adapters {
		names = append(names, adapter.Name)
	}
	if len(allowed) < len(runtime.Adapters) {
		return gpu.Adapter{}, fmt.Errorf("%w fits %s: there are %s", ErrNoAdapter, allotment, strings.Join(names, ", "))
	}
	return gpu.Adapter{}, fmt.Errorf("%w on a real GPU: there is only %s", ErrNoAdapter, strings.Join(names, ", "))
}
