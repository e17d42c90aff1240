package host

import (
	"math"
	"runtime"
	"runtime/debug"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
)

func TestTheLeastLimitCounts(t *testing.T) {
	const machine = "MemTotal:        4096 kB\nMemFree:  12 kB\n"
	for name, test := range map[string]struct {
		files map[string]string
		want  int64
	}{
		"not Linux": {nil, math.MaxInt64},
		"no limit":  {map[string]string{"proc/meminfo": machine, "proc/self/cgroup": "0::/\n", "sys/fs/cgroup/memory.max": "max\n"}, 4 << 20},
		"a limit above the machine's": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "4:memory:/\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "9223372036854771712\n",
		}, 4 << 20},
		"an ancestor's": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "0::/user.slice/lab\n",
			"sys/fs/cgroup/user.slice/lab/memory.max": "3000\n", "sys/fs/cgroup/user.slice/memory.max": "2000\n", "sys/fs/cgroup/other/memory.max": "1\n",
		}, 2000},
		"a container under version 1": {map[string]string{
			"proc/meminfo": machine, "proc/self/cgroup": "5:cpu,cpuacct:/docker/1f\n4:memory:/docker/1f\n", "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
		}, 1000},
	} {
		root := fstest.MapFS{}
		for file, text := range test.files {
			root[file] = &fstest.MapFile{Data: []byte(text)}
		}
		assert.Equal(t, test.want, readLimit(root).bytes, name)
	}
}

func TestGoMemoryLimitCounts(t *testing.T) {
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(64 << 20))
	assert.NoError(t, CheckMemory("the job", 64<<20))
	assert.EqualError(t, CheckMemory("the job", 65<<20), "the job takes about 65 MB, and GOMEMLIMIT allows 64 MB")
}

func TestWhatIsHeldCountsButGarbageDoesNot(t *testing.T) {
	debug.FreeOSMemory()
	machine := limit{held() + 96<<20, "this machine has"}
	first := make([]byte, 64<<20)
	assert.NoError(t, machine.checkMore("a small one", 1<<20))
	assert.ErrorContains(t, machine.checkMore("a second one", 64<<20), "MB are in use")
	runtime.KeepAlive(first)
	assert.NoError(t, machine.checkMore("one in its place", 64<<20))
}
