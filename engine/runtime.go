package engine

import (
	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/device"
)

// Runtime is the implementation of WebGPU that a process uses. The "linked" one is in every program. The "current" one
// adds f16, subgroups, packed dot products and tensor cores, and is taken if its library is found.
// DOPPLERNB_RUNTIME forces either.
type Runtime struct {
	Name      string // "linked" or "current"
	Library   string // the current one's file
	Features  string // those of the four that the adapter has, in words; empty with no adapter
	WhyLinked string // why the current one was not taken, and how to get it
}

// FindRuntime gives the runtime that this process takes, and then keeps.
func FindRuntime() (Runtime, error) {
	choice, err := gpu.Choose()
	if err != nil {
		return Runtime{}, err
	}
	found := Runtime{Name: choice.Runtime, Library: choice.Library, WhyLinked: choice.WhyLinked}
	if opened, err := device.AnyWebGPU(); err == nil {
		found.Features = opened.DescribeFeatures()
	}
	return found, nil
}

// UseRuntimeLibrary names the current runtime's library, by an absolute path, for a program that does not keep it
// beside itself. Call it before any model is loaded. It fails if the file is not that library, or is of another
// version, and the program may then go on without it. DOPPLERNB_RUNTIME and DOPPLERNB_RUNTIME_LIBRARY override it.
func UseRuntimeLibrary(file string) error { return gpu.UseLibrary(file) }
