// Package webgpu runs graphs on a GPU.
//
// A plan has a schedule for each size of batch: a list of steps, each a kernel that computes one node or a few fused ones.
// Pipelines and weights belong to the device and are shared by all plans. Caches, scratch memory and bind groups
// belong to a session, so that a token only replays what is already there.
package webgpu

import (
	"sync"
	"sync/atomic"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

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
