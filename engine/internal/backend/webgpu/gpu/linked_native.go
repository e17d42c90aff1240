package gpu

// The binding's MapAsync hands C the address of a Go value that nothing keeps alive, so a garbage collection before the
// callback crashes the process. This file calls the library beneath it instead, with C memory for the callback to set.
// It also catches running out of memory, at which the binding aborts, and makes the instance, whose descriptor the binding
// leaves partly uninitialised.

/*
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void wgpuBufferMapAsync(void *buffer, uint32_t mode, size_t offset, size_t size, void (*callback)(uint32_t, void *), void *data);
void wgpuDevicePushErrorScope(void *device, uint32_t filter);
void wgpuDevicePopErrorScope(void *device, void (*callback)(uint32_t, const char *, void *), void *data);
void *wgpuCreateInstance(const void *descriptor);

enum { filter_out_of_memory = 1, instance_extras = 0x30006, vulkan = 1 << 0, metal = 1 << 2 };

static void *create_instance(void) {
	struct {
		struct { const void *next; uint32_t type; } chain;
		uint32_t backends, flags, dx12_compiler, gles_version;
		const char *dxil_path, *dxc_path;
	} extras = { .chain.type = instance_extras, .backends = vulkan | metal };
	const void *descriptor = &extras;
	return wgpuCreateInstance(&descriptor);
}

static void mapped(uint32_t status, void *flag) { atomic_store((atomic_uint *)flag, status + 1); }

static void *start_map(void *buffer, uint32_t mode, size_t size) {
	void *flag = calloc(1, sizeof(atomic_uint));
	wgpuBufferMapAsync(buffer, mode, 0, size, mapped, flag);
	return flag;
}

static uint32_t map_state(void *flag) { return atomic_load((atomic_uint *)flag); }

static void popped(uint32_t kind, const char *message, void *result) { *(uint32_t *)result = kind; }

static uint32_t pop_scope(void *device) {
	uint32_t kind = 0;
	wgpuDevicePopErrorScope(device, popped, &kind);
	return kind;
}
*/
import "C"

import (
	"fmt"
	"reflect"
	"unsafe"

	"github.com/cogentcore/webgpu/wgpu"
)

// handle is the C object behind one of the binding's.
func handle(object any) unsafe.Pointer {
	return reflect.ValueOf(object).Elem().FieldByName("ref").UnsafePointer()
}

// newInstance leaves OpenGL out: it lacks the limits that the kernels need, and probing it is slow and prints warnings.
func newInstance() *wgpu.Instance {
	instance := new(wgpu.Instance)
	*(*unsafe.Pointer)(unsafe.Pointer(instance)) = C.create_instance() // its only field
	return instance
}

func catchExhaustion(device *wgpu.Device, allocate func()) bool {
	C.wgpuDevicePushErrorScope(handle(device), C.filter_out_of_memory)
	allocate()
	return C.pop_scope(handle(device)) != 0
}

func (d *linked) startMap(buffer object, size int) error {
	b := buffer.(*linkedBuffer)
	b.flag = C.start_map(handle(b.raw), C.uint32_t(b.mode), C.size_t(size))
	return nil
}

// pollMap frees the flag only once it is set, since until then the callback may yet set it.
func (d *linked) pollMap(buffer object, size int) ([]byte, error) {
	b := buffer.(*linkedBuffer)
	d.device.Poll(false, nil)
	state := C.map_state(b.flag)
	if state == 0 {
		return nil, nil
	}
	C.free(b.flag)
	b.flag = nil
	if status := state - 1; status != 0 {
		return nil, fmt.Errorf("status %d", status)
	}
	return b.raw.GetMappedRange(0, uint(size)), nil
}
