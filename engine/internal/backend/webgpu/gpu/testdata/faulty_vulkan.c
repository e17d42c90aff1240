// Stands in for the Vulkan loader, and passes every call to the real one, in REAL_VULKAN.
// While VULKAN_FAULT is "memory" no memory can be allocated, and while it is "lost" a submission loses the device.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { out_of_device_memory = -2, device_lost = -4 };

typedef void *(*finder)(void *, const char *);

static finder find_for_device;
static int (*allocate)(void *, const void *, const void *, void *);
static int (*submit)(void *, uint32_t, const void *, uint64_t);

static int fault_is(const char *name) {
	const char *fault = getenv("VULKAN_FAULT");
	return fault && !strcmp(fault, name);
}

static int faulty_allocate(void *device, const void *info, const void *allocator, void *memory) {
	return fault_is("memory") ? out_of_device_memory : allocate(device, info, allocator, memory);
}

static int faulty_submit(void *queue, uint32_t count, const void *work, uint64_t fence) {
	return fault_is("lost") ? device_lost : submit(queue, count, work, fence);
}

static void *faulty_find_for_device(void *device, const char *name) {
	void *found = find_for_device(device, name);
	if (!strcmp(name, "vkAllocateMemory")) {
		allocate = found;
		return faulty_allocate;
	}
	if (!strcmp(name, "vkQueueSubmit")) {
		submit = found;
		return faulty_submit;
	}
	return found;
}

void *vkGetInstanceProcAddr(void *instance, const char *name) {
	finder find = dlsym(dlopen(getenv("REAL_VULKAN"), RTLD_NOW), "vkGetInstanceProcAddr");
	void *found = find(instance, name);
	if (!strcmp(name, "vkGetDeviceProcAddr")) {
		find_for_device = found;
		return faulty_find_for_device;
	}
	return found;
}
