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

// CheckMemory returns an error if a job's bytes are more than the machine, a container or GOMEMLIMIT allows the whole process.
func CheckMemory(job string, bytes int64) error {
	least := system()
	least.lower(debug.SetMemoryLimit(-1), "GOMEMLIMIT allows")
	if bytes > least.bytes {
		return fmt.Errorf("%s takes about %d MB, and %s %d MB", job, bytes>>20, least.source, least.bytes>>20)
	}
	return nil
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
