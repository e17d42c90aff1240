package gpu

import (
	"runtime"
	"sync"
	"unsafe"

	"github.com/cogentcore/webgpu/wgpu"
)

var linkedAdapters = sync.OnceValue(func() []Adapter {
	adapters, _ := search(func() ([]Adapter, error) {
		wgpu.SetLogLevel(wgpu.LogLevelOff)
		var adapters []Adapter
		for _, raw := range newInstance().EnumerateAdapters(nil) {
			adapters = append(adapters, describeLinked(raw))
		}
		return adapters, nil
	})
	return adapters
})

func describeLinked(raw *wgpu.Adapter) Adapter {
	info, limits := raw.GetInfo(), raw.GetLimits().Limits
	name, driverName := info.DriverDescription, info.Name
	if runtime.GOOS == "linux" && runtime.GOARCH == "arm64" {
		name, driverName = driverName, name // there the binding links wgpu 22, which has the two in their right fields
	}
	return Adapter{
		Name: name, Driver: driverName, API: info.BackendType.String(),
		Type: info.AdapterType.String(), Hardware: info.AdapterType != wgpu.AdapterTypeCPU,
		Runtime: Linked,
		offered: abilities{
			bufferBytes:    int(min(limits.MaxStorageBufferBindingSize, limits.MaxBufferSize, mostBufferBytes)),
			bindings:       int(limits.MaxStorageBuffersPerShaderStage),
			workgroupBytes: int(limits.MaxComputeWorkgroupStorageSize),
			invocations:    int(limits.MaxComputeInvocationsPerWorkgroup),
			sizeX:          int(limits.MaxComputeWorkgroupSizeX),
			sizeY:          int(limits.MaxComputeWorkgroupSizeY),
			timestamps:     raw.HasFeature(wgpu.FeatureNameTimestampQuery),
		},
		open: func(asked abilities) (driver, error) { return openLinked(raw, asked) },
	}
}

// linked is a device of the linked runtime.
type linked struct {
	device *wgpu.Device
	queue  *wgpu.Queue
}

func openLinked(adapter *wgpu.Adapter, asked abilities) (driver, error) {
	// Asking for the adapter's own limits fails, so only those that matter are raised.
	limits := wgpu.DefaultLimits()
	limits.MaxStorageBufferBindingSize = uint64(asked.bufferBytes)
	limits.MaxBufferSize = uint64(asked.bufferBytes)
	limits.MaxStorageBuffersPerShaderStage = uint32(asked.bindings)
	limits.MaxComputeWorkgroupStorageSize = uint32(asked.workgroupBytes)
	limits.MaxComputeInvocationsPerWorkgroup = uint32(asked.invocations)
	limits.MaxComputeWorkgroupSizeX = uint32(asked.sizeX)
	limits.MaxComputeWorkgroupSizeY = uint32(asked.sizeY)
	descriptor := &wgpu.DeviceDescriptor{RequiredLimits: &wgpu.RequiredLimits{Limits: limits}}
	if asked.timestamps {
		descriptor.RequiredFeatures = []wgpu.FeatureName{wgpu.FeatureNameTimestampQuery}
	}
	device, err := adapter.RequestDevice(descriptor)
	if err != nil {
		return nil, err
	}
	return &linked{device: device, queue: device.GetQueue()}, nil
}

func (d *linked) tickNanoseconds() float64 { return 0 }

type linkedBuffer struct {
	raw  *wgpu.Buffer
	mode wgpu.MapMode
	flag unsafe.Pointer // C memory that says how a mapping began, while one is awaited
}

func rawBuffer(buffer object) *wgpu.Buffer { return buffer.(*linkedBuffer).raw }

func (d *linked) newBuffer(size int, kind memory) (object, error) {
	b := &linkedBuffer{}
	descriptor := &wgpu.BufferDescriptor{Size: uint64(size)}
	switch kind {
	case onDevice:
		descriptor.Usage = wgpu.BufferUsageStorage | wgpu.BufferUsageUniform | wgpu.BufferUsageQueryResolve |
			wgpu.BufferUsageCopySrc | wgpu.BufferUsageCopyDst
	case forReadback:
		descriptor.Usage, b.mode = wgpu.BufferUsageMapRead|wgpu.BufferUsageCopyDst, wgpu.MapModeRead
	case forUpload:
		descriptor.Usage, b.mode = wgpu.BufferUsageMapWrite|wgpu.BufferUsageCopySrc, wgpu.MapModeWrite
	}
	var err error
	exhausted := catchExhaustion(d.device, func() { b.raw, err = d.device.CreateBuffer(descriptor) })
	// The size is known to be within the limit, and the binding reports some exhaustion as a validation error.
	if exhausted || err != nil {
		if b.raw != nil {
			b.raw.Release()
		}
		return nil, errExhausted
	}
	return b, nil
}

func (d *linked) freeBuffer(buffer object) {
	rawBuffer(buffer).Destroy()
	rawBuffer(buffer).Release()
	d.device.Poll(false, nil)
}

func (d *linked) write(buffer object, offset int, data []byte) error {
	return d.queue.WriteBuffer(rawBuffer(buffer), uint64(offset), data)
}

func (d *linked) unmap(buffer object) {
	_ = rawBuffer(buffer).Unmap() // it fails only on a buffer that is not mapped
}
