package engine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

const (
	webgpuBackend = "webgpu"
	cpuBackend    = "cpu"
	xlaBackend    = "xla"
)

// Device is what runs a model.
type Device struct {
	Backend   string // "webgpu", "cpu" or "xla"
	Name      string // the adapter or processor
	Hardware  bool   // a real GPU
	Allocated int64  // the bytes that all models hold on it now
}

func (d Device) String() string { return fmt.Sprintf("%s (%s)", d.Backend, d.Name) }

// Device describes the model's device.
func (m *Model) Device() Device { return describe(m.device) }

// FindDevice opens a backend's device, or says why it cannot. With no name it gives the one that Load would take.
func FindDevice(name string) (Device, error) {
	device, err := (&variant{backend: name}).open()
	if err != nil {
		return Device{}, err
	}
	return describe(device), nil
}

// Adapters lists the machine's WebGPU adapters, the best first. DOPPLERNB_ADAPTER picks one by a part of its name.
func Adapters() []Device {
	var adapters []Device
	for _, adapter := range webgpu.Adapters() {
		adapters = append(adapters, Device{Backend: webgpuBackend, Name: adapter.Name, Hardware: adapter.Hardware})
	}
	return adapters
}

func describe(device backend.Device) Device {
	info := device.Info()
	return Device{Backend: info.Backend, Name: info.Name, Hardware: info.Hardware, Allocated: device.Allocated()}
}

// open returns the variant's device: the backend named, else one that takes its kernel path, else the default.
func (v *variant) open() (backend.Device, error) {
	name := cmp.Or(v.backend, os.Getenv("DOPPLERNB_BACKEND"))
	if v.path != nil && name != webgpuBackend && (name == "" || !isExact(v.path)) {
		if v.backend != "" {
			return nil, fmt.Errorf("kernel paths and WGSL kernels need the webgpu backend, but this model is on %s: add Backend(\"webgpu\")", name)
		}
		name = webgpuBackend
	}
	if name == "" {
		device, err := hardwareGPU()
		if err == nil || v.requireGPU {
			return device, err
		}
		name = cpuBackend
	}
	device, err := openDevice(name)
	if err == nil && v.requireGPU && !device.Info().Hardware {
		return nil, fmt.Errorf("RequireGPU: %v is no hardware GPU; `dopplernb doctor` lists what was found", describe(device))
	}
	return device, err
}

// isExact reports whether a path asks for nothing that the backends without kernel paths do not do anyway.
func isExact(path *kernelpath.Path) bool {
	exact, _ := kernelpath.Named("exact") // it is built in
	return path.Key() == exact.Key()
}

var devices = struct {
	sync.Mutex
	open map[string]backend.Device
}{open: map[string]backend.Device{}}

// hardwareGPU looks only once, since a search of the drivers is slow.
var hardwareGPU = sync.OnceValues(func() (backend.Device, error) {
	device, err := remember(webgpuBackend, func() (backend.Device, error) { return webgpu.Open(webgpu.Options{}) })
	if err == nil && !device.Info().Hardware {
		err = errors.New("there is only a software adapter")
	}
	if err != nil {
		return nil, fmt.Errorf("RequireGPU: %w; `dopplernb doctor` lists what was found", err)
	}
	return device, nil
})

func openDevice(name string) (backend.Device, error) {
	return remember(name, func() (backend.Device, error) {
		switch name {
		case webgpuBackend:
			return webgpu.Open(webgpu.Options{AllowSoftware: true})
		case cpuBackend:
			return cpu.Open(), nil
		case xlaBackend:
			return xla.Open()
		}
		return nil, fmt.Errorf("there is no backend %q (named by Backend or DOPPLERNB_BACKEND): use webgpu, cpu or xla", name)
	})
}

// remember opens a backend's device once. A failure is not kept, since the user may go and install what was missing.
func remember(name string, open func() (backend.Device, error)) (backend.Device, error) {
	devices.Lock()
	defer devices.Unlock()
	if devices.open[name] == nil {
		device, err := open()
		if err != nil {
			return nil, err
		}
		devices.open[name] = device
	}
	return devices.open[name], nil
}
