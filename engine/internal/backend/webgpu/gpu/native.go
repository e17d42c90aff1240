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
	"runtime"
	"time"
	"unsafe"

	"github.com/cogentcore/webgpu/wgpu"
	"golang.org/x/sys/unix"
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

// Mapping is host access to a buffer, which begins when the work submitted before it is done.
type Mapping struct {
	buffer *Buffer
	size   int
	flag   unsafe.Pointer

	patience time.Duration // how long Use waits; zero for as long as it takes
}

// startMap needs the device's lock.
func (b *Buffer) startMap(mode wgpu.MapMode, size int) *Mapping {
	b.mapped = true
	return &Mapping{buffer: b, size: size, flag: C.start_map(handle(b.raw), C.uint32_t(mode), C.size_t(size))}
}

// Use waits for the mapping, lends its bytes to use, and ends it. It must be called exactly once.
func (m *Mapping) Use(use func([]byte) error) error {
	d := m.buffer.device
	status, done := m.wait()
	if !done {
		return fmt.Errorf("%s did not finish its work in %v", d.Name, m.patience)
	}
	d.mu.Lock()
	if status != 0 {
		m.buffer.mapped = false
		d.mu.Unlock()
		return fmt.Errorf("%s could not map a buffer (status %d)", d.Name, status)
	}
	data := m.buffer.raw.GetMappedRange(0, uint(m.size))
	d.mu.Unlock()
	defer func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		m.buffer.mapped = false
		_ = m.buffer.raw.Unmap() // it fails only on a buffer that is not mapped
	}()
	return use(data)
}

// wait polls without blocking, because a blocking poll gives up after five seconds and then takes the work for done.
func (m *Mapping) wait() (status uint32, done bool) {
	d := m.buffer.device
	for start, probes := time.Now(), 0; ; {
		d.mu.Lock()
		d.raw.Poll(false, nil)
		// After a fault the work never ends, and only a submission hears that the device is lost. The library then aborts.
		if time.Since(start) > time.Duration(probes+1)*time.Second {
			probes++
			d.queue.Submit()
		}
		d.mu.Unlock()
		if state := C.map_state(m.flag); state != 0 {
			C.free(m.flag)
			return uint32(state) - 1, true
		}
		if m.patience > 0 && time.Since(start) > m.patience {
			return 0, false // the flag stays, since the callback may yet set it
		}
		// A software driver needs the core that spinning would take, and time.Sleep takes at least a millisecond.
		if waited := time.Since(start); d.Hardware && waited < 4*time.Millisecond {
			runtime.Gosched()
		} else {
			pause := unix.NsecToTimeval(int64(min(20*time.Microsecond+waited/32, time.Millisecond)))
			_, _ = unix.Select(0, nil, nil, nil, &pause) // an interrupted pause is only shorter
		}
	}
}
