// As much of Vulkan and of CUDA's driver as gives a GPU's UUID. Both are opened at run time, and are never closed.

#include <dlfcn.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { most_gpus = 64 };

typedef struct {
	char name[256];
	uint32_t vendor;
	uint8_t uuid[16];
} identity;

typedef struct { // VkApplicationInfo
	uint32_t type;
	const void *next;
	const char *name;
	uint32_t version;
	const char *engine;
	uint32_t engine_version, api_version;
} vulkan_application;

typedef struct { // VkInstanceCreateInfo
	uint32_t type;
	const void *next;
	uint32_t flags;
	const vulkan_application *application;
	uint32_t layer_count;
	const void *layers;
	uint32_t extension_count;
	const void *extensions;
} vulkan_request;

typedef struct { // VkPhysicalDeviceIDProperties
	uint32_t type;
	void *next;
	uint8_t device_uuid[16], driver_uuid[16], luid[8];
	uint32_t node_mask, has_luid;
} vulkan_ids;

typedef struct { // VkPhysicalDeviceProperties2
	uint32_t type;
	void *next;
	uint32_t api_version, driver_version, vendor, device, kind;
	char name[256];
	uint64_t limits_and_the_rest[128]; // more room than they take
} vulkan_properties;

enum { vulkan_1_1 = 1 << 22 | 1 << 12, type_request = 1, type_properties = 1000059001, type_ids = 1000071004 };

// vulkan_identities returns how many it wrote, which is none if Vulkan does not answer.
static inline int vulkan_identities(identity out[most_gpus]) {
	void *loader = dlopen("libvulkan.so.1", RTLD_NOW | RTLD_LOCAL);
	if (!loader) return 0;
	int (*create)(const vulkan_request *, const void *, void **) = dlsym(loader, "vkCreateInstance");
	int (*enumerate)(void *, uint32_t *, void **) = dlsym(loader, "vkEnumeratePhysicalDevices");
	void (*describe)(void *, vulkan_properties *) = dlsym(loader, "vkGetPhysicalDeviceProperties2");
	if (!create || !enumerate || !describe) return 0;

	vulkan_application application = {.api_version = vulkan_1_1};
	vulkan_request request = {.type = type_request, .application = &application};
	void *instance, *devices[most_gpus];
	uint32_t count = most_gpus;
	if (create(&request, NULL, &instance) || enumerate(instance, &count, devices)) return 0;
	for (uint32_t i = 0; i < count; i++) {
		vulkan_ids ids = {.type = type_ids};
		vulkan_properties properties = {.type = type_properties, .next = &ids};
		describe(devices[i], &properties);
		memcpy(out[i].name, properties.name, sizeof out[i].name);
		memcpy(out[i].uuid, ids.device_uuid, sizeof out[i].uuid);
		out[i].vendor = properties.vendor;
	}
	return count;
}

enum { cuda_absent = -1, cuda_no_device = 100 };

// cuda_identities writes only UUIDs, and returns CUDA's status. It makes no context, and so takes no GPU's memory.
static inline int cuda_identities(const char *file, identity out[most_gpus], int *count) {
	void *driver = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!driver) return cuda_absent;
	int (*init)(unsigned) = dlsym(driver, "cuInit");
	int (*get_count)(int *) = dlsym(driver, "cuDeviceGetCount");
	int (*get)(int *, int) = dlsym(driver, "cuDeviceGet");
	// The first version gives the whole card's UUID for a MIG instance.
	int (*get_uuid)(uint8_t *, int) = dlsym(driver, "cuDeviceGetUuid_v2");
	if (!init || !get_count || !get || !get_uuid) return cuda_absent;

	int status = init(0);
	if (!status) status = get_count(count);
	if (*count > most_gpus) *count = most_gpus;
	for (int i = 0; !status && i < *count; i++) {
		int device;
		status = get(&device, i);
		if (!status) status = get_uuid(out[i].uuid, device);
	}
	return status;
}
