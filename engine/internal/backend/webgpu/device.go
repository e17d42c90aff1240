// Package webgpu runs graphs on a GPU.
//
// A plan has a schedule for each size of batch: a list of steps, each a kernel that computes one node or a few fused ones.
// Pipelines and weights belong to the device and are shared by all plans. Caches, scratch memory and bind groups
// belong to a session, so that a token only replays what is already there.
package webgpu

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// ErrNoAdapter is wrapped by Open's error when the machine has no adapter of the kind asked for.
var ErrNoAdapter = errors.New("no WebGPU adapter")

// AdapterVariable names the environment variable that picks an adapter by a part of its name.
const AdapterVariable = "DOPPLERNB_ADAPTER"

// Options says which adapters will do.
type Options struct {
	AllowSoftware bool
}

// Device is a backend.Device.
type Device struct {
	gpu       *gpu.Device
	platform  *platform
	pipelines pipelineCache
	weights   weightStore

	toldOfClock atomic.Bool // a warning has said that the host times the steps
}

// Adapters lists the machine's adapters, the best first.
func Adapters() []gpu.Adapter { return gpu.Adapters() }

var opened struct {
	sync.Mutex
	device *Device
}

// Open returns the process's device, on the best adapter.
func Open(options Options) (*Device, error) {
	opened.Lock()
	defer opened.Unlock()
	adapter, err := chooseAdapter(options)
	if err != nil {
		return nil, err
	}
	if opened.device == nil {
		raw, err := gpu.Open(adapter)
		if err != nil {
			return nil, err
		}
		if opened.device, err = newDevice(raw, adapter.Type); err != nil {
			return nil, err
		}
	}
	return opened.device, nil
}

func newDevice(raw *gpu.Device, adapterType string) (*Device, error) {
	platform, err := findPlatform(raw, adapterType)
	if err != nil {
		return nil, err
	}
	d := &Device{gpu: raw, platform: platform}
	d.pipelines = pipelineCache{pipelines: map[[3]string]*pipeline{}, programs: map[string]*compiled{}, mostIdle: mostIdlePrograms}
	return d, nil
}

func chooseAdapter(options Options) (gpu.Adapter, error) {
	runtime, err := gpu.Choose()
	if err != nil {
		return gpu.Adapter{}, err
	}
	wanted := os.Getenv(AdapterVariable)
	var names []string
	for _, adapter := range runtime.Adapters {
		if (adapter.Hardware || options.AllowSoftware) && strings.Contains(strings.ToLower(adapter.Name), strings.ToLower(wanted)) {
			return adapter, nil
		}
		names = append(names, adapter.Name)
	}
	switch {
	case names == nil:
		return gpu.Adapter{}, fmt.Errorf("%w: install your GPU's Vulkan driver, or a software one such as Mesa's lavapipe; `dopplernb doctor` says more", ErrNoAdapter)
	case wanted != "":
		return gpu.Adapter{}, fmt.Errorf("%w fits %s=%s: there are %s", ErrNoAdapter, AdapterVariable, wanted, strings.Join(names, ", "))
	}
	return gpu.Adapter{}, fmt.Errorf("%w on a real GPU: there is only %s", ErrNoAdapter, strings.Join(names, ", "))
}

// Info describes the adapter.
func (d *Device) Info() backend.Info {
	return backend.Info{Backend: "webgpu", Name: d.gpu.Name, Hardware: d.gpu.Hardware, Runtime: d.gpu.Runtime}
}

// Allocated is the number of bytes of device memory in use.
func (d *Device) Allocated() int64 { return d.gpu.Allocated() }

// DefaultPath is the kernel path that the platform takes when none is named.
func (d *Device) DefaultPath() (*kernelpath.Path, error) {
	return kernelpath.Named(d.platform.DefaultPath)
}
