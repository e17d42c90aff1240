// Package device opens each backend's device once, and chooses among them.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/backend/cpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/backend/xla"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
)

// The backends.
const (
	WebGPU = "webgpu"
	CPU    = "cpu"
	XLA    = "xla"
)

// Choice is what a user has said about the device.
type Choice struct {
	Backend    string // if the user named one
	RequireGPU bool
	Path       *kernelpath.Path // nil for the default
}

// Open returns the backend named, else one that takes the kernel path, else the default.
func (c Choice) Open() (backend.Device, error) {
	name := c.named()
	if c.Path != nil && name != WebGPU && (name == "" || !isExact(c.Path)) {
		if c.Backend != "" {
			return nil, fmt.Errorf("kernel paths and WGSL kernels need the webgpu backend, but this model is on %s: "+
				`add Backend("webgpu")`, name)
		}
		name = WebGPU
	}
	if name == "" {
		// A runtime or GPU that was asked for and cannot be had is no reason to go quietly to the processor.
		if err := webgpu.Refusal(); err != nil {
			return nil, err
		}
		device, err := hardwareGPU()
		if err == nil || c.RequireGPU {
			return device, err
		}
		name = CPU
	}
	device, err := openDevice(name)
	if err != nil {
		return nil, err
	}
	if info := device.Info(); c.RequireGPU && !info.Hardware {
		return nil, fmt.Errorf("RequireGPU: %s (%s) is no hardware GPU; `dopplernb doctor` lists what was found",
			info.Backend, info.Name)
	}
	return device, nil
}

// PathOrDefault returns the path that was chosen, or else the platform's own.
func (c Choice) PathOrDefault() (*kernelpath.Path, error) {
	if c.Path != nil {
		return c.Path, nil
	}
	device, err := AnyWebGPU()
	if err != nil {
		return nil, err
	}
	return device.DefaultPath()
}

// AnyWebGPU opens the best adapter, which may be a software one.
func AnyWebGPU() (*webgpu.Device, error) { return webgpu.Open(webgpu.Options{AllowSoftware: true}) }

// Notice is what a user should hear when a model takes a device, if anything.
func (c Choice) Notice(device backend.Device) string {
	info := device.Info()
	if info.Backend != WebGPU && c.named() != "" {
		return ""
	}
	var notices []string
	runtime, _ := gpu.Choose() // the device shows that it did not fail
	if runtime.Unexpected && info.Backend == WebGPU {
		notices = append(notices, "the linked WebGPU runtime is used, because "+runtime.WhyLinked)
	}
	if allotment := gpu.Allotted(); allotment.Unmet(runtime.Adapters) {
		notices = append(notices, fmt.Sprintf("%s names an NVIDIA GPU, but Vulkan finds none, so this runs on %s (%s): "+
			"install NVIDIA's Vulkan driver, or unset the variable", allotment, info.Backend, info.Name))
	}
	return strings.Join(notices, "\n")
}

// named is the backend that the user named, if any.
func (c Choice) named() string { return cmp.Or(c.Backend, os.Getenv("DOPPLERNB_BACKEND")) }

// OnPath returns a device as it is on a kernel path, which only webgpu has any use for.
func OnPath(device backend.Device, path *kernelpath.Path) backend.Device {
	if pathed, ok := device.(interface {
		On(*kernelpath.Path) backend.Device
	}); ok {
		return pathed.On(path)
	}
	return device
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
	device, err := remember(WebGPU, func() (backend.Device, error) { return webgpu.Open(webgpu.Options{}) })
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
		case WebGPU:
			return AnyWebGPU()
		case CPU:
			return cpu.Open(), nil
		case XLA:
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
