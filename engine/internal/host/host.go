// Package host knows how much this machine can hold. Running out of memory ends a Go process,
// so what is sure not to fit is refused beforehand.
package host

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime/debug"
	"runtime/metrics"
	"strings"
	"sync"
)

// limit is a bound on the process's memory, and the words that name it in a message.
type limit struct {
	bytes  int64
	source string
}

func (l *limit) lower(bytes int64, source string) {
	if bytes < l.bytes {
		*l = limit{bytes, source}
	}
}

var system = sync.OnceValue(func() limit {
	least := readLimit(os.DirFS("/"))
	least.lower(installedMemory(), "this machine has")
	return least
})

// Memory is the most bytes that the machine, a container and GOMEMLIMIT allow the process.
func Memory() int64 { return min(system().bytes, debug.SetMemoryLimit(-1)) }

// CheckMemory returns an error if a job's bytes are more than the machine, a container or GOMEMLIMIT allows the whole process.
func CheckMemory(job string, bytes int64) error { return CheckShare(job, bytes, 1) }

// CheckShare is CheckMemory for a job that may take only one of so many equal parts of the memory.
func CheckShare(job string, bytes, parts int64) error {
	least := system()
	least.lower(debug.SetMemoryLimit(-1), "GOMEMLIMIT allows")
	if bytes > least.bytes/parts {
		return least.refuse(job, bytes)
	}
	return nil
}

// CheckMore is CheckMemory for an allocation that comes on top of all that Go holds now.
func CheckMore(job string, bytes int64) error {
	if err := CheckMemory(job, bytes); err != nil {
		return err
	}
	return system().checkMore(job, bytes) // GOMEMLIMIT is left out, since passing it only slows a process
}

func (l limit) checkMore(job string, bytes int64) error {
	if held() <= l.bytes-bytes {
		return nil
	}
	debug.FreeOSMemory() // much of it may be garbage
	if taken := held(); taken > l.bytes-bytes {
		return fmt.Errorf("%w, of which %d MB are in use: set large variables to nil", l.refuse(job, bytes), taken>>20)
	}
	return nil
}

// held returns the bytes that Go has from the system. Mapped files and devices have theirs besides.
func held() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

func (l limit) refuse(job string, bytes int64) error {
	return fmt.Errorf("%s takes about %d MB, and %s %d MB", job, bytes>>20, l.source, l.bytes>>20)
}

// readLimit returns the least of Linux's limits. What cannot be read, or says "max", sets none.
func readLimit(root fs.FS) limit {
	least := limit{bytes: math.MaxInt64}
	read := func(file, format string, unit int64, source string) {
		var count int64
		text, _ := fs.ReadFile(root, file)
		if _, err := fmt.Sscanf(string(text), format, &count); err == nil {
			least.lower(count*unit, source)
		}
	}
	read("proc/meminfo", "MemTotal: %d", 1024, "this machine has")
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) { // each is id:controllers:path, and version 2 names no controllers
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		mount, file := "sys/fs/cgroup", "memory.max"
		if controllers == "memory" {
			mount, file = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
		} else if controllers != "" {
			continue
		}
		// A group is held to its ancestors' limits too, and a container may see its own as the root.
		for group = path.Join("/", group); ; group = path.Dir(group) {
			read(path.Join(mount, group, file), "%d", 1, "this process's container or cgroup allows")
			if group == "/" {
				break
			}
		}
	}
	return least
}
