package engine

import (
	"fmt"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/device"
)

// Device is the backend and the hardware that run a model.
type Device struct {
	Backend   string // "webgpu", "cpu" or "xla"
	Name      string // the adapter or processor
	Hardware  bool   // a real GPU
	Allocated int64  // the bytes that all models hold on it now
	Runtime   string // of webgpu: "current", which has f16, subgroups and tensor cores, or "linked"
}

func (d Device) String() string { return fmt.Sprintf("%s (%s)", d.Backend, d.Name) }

// Device says which backend and hardware run the model, and how many bytes are allocated there.
func (m *Model) Device() Device { return describe(m.model.Device) }

// FindDevice opens a backend's device, or says why it cannot. With no name it gives the one that Load would take.
func FindDevice(name string) (Device, error) {
	found, err := device.Choice{Backend: name}.Open()
	if err != nil {
		return Device{}, err
	}
	return describe(found), nil
}

// Adapters lists the machine's WebGPU adapters, the best first. DOPPLERNB_ADAPTER picks one by a part of its name.
// The list includes those that CUDA_VISIBLE_DEVICES rules out.
func Adapters() []Device {
	var adapters []Device
	for _, adapter := range webgpu.Adapters() {
		adapters = append(adapters, Device{
			Backend: device.WebGPU, Name: adapter.Name, Hardware: adapter.Hardware, Runtime: adapter.Runtime,
		})
	}
	return adapters
}

func describe(d backend.Device) Device {
	info := d.Info()
	return Device{
		Backend: info.Backend, Name: info.Name, Hardware: info.Hardware, Allocated: d.Allocated(), Runtime: info.Runtime,
	}
}
