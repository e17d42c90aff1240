package gpu

// Neither runtime tells two cards of one model apart. This file asks Vulkan and CUDA themselves, which give a card
// the same UUID.

// #include "identity.h"
import "C"

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"
)

// identity is a GPU as Vulkan has it.
type identity struct {
	name   string
	vendor uint32
	uuid   string // as nvidia-smi prints it, less "GPU-"
}

func uuidOf(found *C.identity) string {
	b := C.GoBytes(unsafe.Pointer(&found.uuid), C.int(len(found.uuid)))
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}

// vulkanIdentities is in Vulkan's order, and is empty if Vulkan does not answer.
var vulkanIdentities = sync.OnceValue(func() []identity {
	defer skipMesaSelection()()
	found := make([]C.identity, C.most_gpus)
	var identities []identity
	for _, each := range found[:C.vulkan_identities(&found[0])] {
		identities = append(identities, identity{
			name: C.GoString(&each.name[0]), vendor: uint32(each.vendor), uuid: uuidOf(&each),
		})
	}
	return identities
})

// cudaDriver reads an index as every CUDA program does: with CUDA_DEVICE_ORDER, and within a cgroup or container.
type cudaDriver struct {
	file string

	mu        sync.Mutex
	startedAt string // the value of VisibleVariable that it read, which it does once in a process
}

var (
	systemCUDA = &cudaDriver{file: "libcuda.so.1"}

	errNoCUDA = errors.New("CUDA's driver does not answer")
)

// uuids lists the GPUs that CUDA sees while VisibleVariable has this value, in its order.
func (d *cudaDriver) uuids(value string) ([]string, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.startedAt != "" && d.startedAt != value {
		return nil, fmt.Errorf("CUDA keeps the earlier %q until the kernel or program is started again", d.startedAt)
	}
	file := C.CString(d.file)
	defer C.free(unsafe.Pointer(file))
	found := make([]C.identity, C.most_gpus)
	var count C.int
	status := C.cuda_identities(file, &found[0], &count)
	if status == C.cuda_absent {
		return nil, fmt.Errorf("%w (%s is missing or too old)", errNoCUDA, d.file)
	}
	d.startedAt = value
	if status != 0 && status != C.cuda_no_device {
		return nil, fmt.Errorf("%w (error %d)", errNoCUDA, status)
	}
	var uuids []string
	for _, each := range found[:count] {
		uuids = append(uuids, uuidOf(&each))
	}
	return uuids, nil
}
