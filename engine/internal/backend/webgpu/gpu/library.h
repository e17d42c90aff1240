// The calls and layouts of the Rust library in library/. Change both together, and raise the version in both.

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { library_version = 1 };

// Something that the library owns. As a number it spares cgo a search of every command for Go pointers.
typedef uintptr_t object;

enum { failure_refused, failure_exhausted, failure_lost };
typedef struct {
	uint32_t kind;
	const char *text;
	size_t length;
} failure;

typedef struct {
	uint64_t buffer_bytes;
	uint32_t bindings, workgroup_bytes, invocations, size_x, size_y;
} limits;

enum { has_f16 = 1, has_subgroups = 2, has_packed_dot = 4, has_matrices = 8, has_timestamps = 16 };
typedef struct {
	object adapter;
	char name[256], driver[256];
	uint32_t is_metal;
	uint32_t kind; // discrete, integrated, unknown or software
	uint32_t features, least_subgroup, most_subgroup;
	uint64_t tiles; // bit n is set if tiles of n × n × n multiply with f16 inputs and f32 sums
	limits limits;
} description;

enum { memory_device, memory_readback, memory_upload };

enum { access_read, access_write, access_uniform };
typedef struct {
	uint32_t number, access;
} binding;

typedef struct {
	uint32_t number;
	object buffer;
	uint64_t offset, size;
} bound_range;

enum { command_launch, command_copy, command_stamp, command_resolve };
typedef struct {
	uint32_t kind, pass, grid[3];
	object program, group, from, to;
	uint64_t from_offset, to_offset, size;
} command;

// Each call's name, parameters and arguments. All return a failure, or null.
#define CALLS(X) \
	X(adapters, (description *out, size_t room, size_t *count), (out, room, count)) \
	X(open, (object adapter, const limits *limits, uint32_t features, object *out, float *tick_nanoseconds), \
		(adapter, limits, features, out, tick_nanoseconds)) \
	X(new_buffer, (object device, uint64_t size, uint32_t memory, object *out), (device, size, memory, out)) \
	X(free_buffer, (object device, object buffer), (device, buffer)) \
	X(write, (object device, object buffer, uint64_t offset, const uint8_t *data, size_t length), \
		(device, buffer, offset, data, length)) \
	X(start_map, (object device, object buffer, uint64_t size), (device, buffer, size)) \
	X(poll_map, (object device, object buffer, uint64_t size, void **data), (device, buffer, size, data)) \
	X(unmap, (object device, object buffer), (device, buffer)) \
	X(compile, (object device, const uint8_t *source, size_t source_length, const uint8_t *entries, \
		size_t entries_length, const binding *bindings, size_t count, bool checked, object *out), \
		(device, source, source_length, entries, entries_length, bindings, count, checked, out)) \
	X(free_program, (object device, object program), (device, program)) \
	X(bind, (object device, object program, const bound_range *ranges, size_t count, object *out), \
		(device, program, ranges, count, out)) \
	X(free_group, (object device, object group), (device, group)) \
	X(submit, (object device, const command *commands, size_t count), (device, commands, count))

#define FIELD(name, parameters, arguments) failure *(*name) parameters;
typedef struct {
	CALLS(FIELD)
	void (*free_failure)(failure *);
} calls;

// Go cannot call a pointer to a function, so each gets a function that does.
#define BARE(...) __VA_ARGS__
#define CALLER(name, parameters, arguments) \
	static inline failure *call_##name(const calls *c, BARE parameters) { return c->name arguments; }
CALLS(CALLER)

static inline void free_failure(const calls *c, failure *f) { c->free_failure(f); }

// open_library also takes the loader's complaint, which only the same thread can read.
static inline void *open_library(const char *file, char *complaint, size_t room) {
	void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
	if (!library) snprintf(complaint, room, "%s", dlerror());
	return library;
}

// version_of is zero for a library that is not ours.
static inline uint32_t version_of(void *library) {
	uint32_t (*version)(void) = dlsym(library, "dopplernb_wgpu_version");
	return version ? version() : 0;
}

// find_calls returns the name of a call that is missing, or null.
#define FIND(name, parameters, arguments) \
	if (!(c->name = dlsym(library, "dopplernb_wgpu_" #name))) return #name;
static inline const char *find_calls(void *library, calls *c) {
	CALLS(FIND)
	FIND(free_failure, , )
	return NULL;
}
