#include <stddef.h>
#include <stdint.h>

#define GUARD_SLOTS 16384

void guard_install(void);
void guard_watch(int slot, uintptr_t start, size_t size);
void guard_release(int slot);
int guard_tripped(int slot);
