#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "guard.h"

// A handler can take no lock, so the table is fixed, and a slot counts only while its size is not zero.
static struct {
	atomic_uintptr_t start;
	atomic_size_t size;
	atomic_int tripped;
} slots[GUARD_SLOTS];

static struct sigaction previous;

static int replace_with_zeros(uintptr_t address) {
	for (int i = 0; i < GUARD_SLOTS; i++) {
		size_t size = slots[i].size;
		uintptr_t start = slots[i].start;
		if (address - start < size) {
			slots[i].tripped = 1;
			return mmap((void *)start, size, PROT_READ, MAP_FIXED | MAP_PRIVATE | MAP_ANON, -1, 0) != MAP_FAILED;
		}
	}
	return 0;
}

static void handle(int number, siginfo_t *info, void *context) {
	int saved = errno;
	int replaced = replace_with_zeros((uintptr_t)info->si_addr);
	errno = saved;
	if (replaced) {
		return;
	}
	if (previous.sa_flags & SA_SIGINFO) { // as Go's own handler is
		previous.sa_sigaction(number, info, context);
	} else {
		sigaction(number, &previous, NULL); // the fault comes again, and meets that
	}
}

void guard_install(void) {
	struct sigaction action = {.sa_sigaction = handle, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
	sigfillset(&action.sa_mask);
	sigaction(SIGBUS, NULL, &previous);
	sigaction(SIGBUS, &action, NULL);
}

void guard_watch(int slot, uintptr_t start, size_t size) {
	slots[slot].tripped = 0;
	slots[slot].start = start;
	slots[slot].size = size;
}

void guard_release(int slot) { slots[slot].size = 0; }

int guard_tripped(int slot) { return slots[slot].tripped; }
