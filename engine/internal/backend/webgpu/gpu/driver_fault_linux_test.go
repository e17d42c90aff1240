package gpu

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

// onFaultyVulkan is like gputest.OnCurrent, for a process whose Vulkan loader is testdata/faulty_vulkan.c.
func onFaultyVulkan(t *testing.T) bool {
	if os.Getenv("REAL_VULKAN") != "" {
		return true
	}
	bestAdapter(t, Linked) // which loads the real one
	loaded, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	loader := regexp.MustCompile(`/.*/libvulkan\.so.*`).Find(loaded)
	require.NotNil(t, loader)
	source, err := os.ReadFile("testdata/faulty_vulkan.c")
	require.NoError(t, err)
	faulty := libraryOf(t, string(source))
	search := filepath.Dir(faulty)
	require.NoError(t, os.Rename(faulty, filepath.Join(search, "libvulkan.so.1")))
	if others := os.Getenv("LD_LIBRARY_PATH"); others != "" {
		search += ":" + others
	}
	gputest.Rerun(t, "REAL_VULKAN="+string(loader), "LD_LIBRARY_PATH="+search)
	return false
}

func TestExhaustionIsAnErrorAndTheDeviceGoesOn(t *testing.T) {
	if !onFaultyVulkan(t) {
		return
	}
	onBoth(t, func(t *testing.T, d *Device) {
		t.Setenv("VULKAN_FAULT", "memory")
		for _, allocate := range []func(int) (*Buffer, error){d.NewBuffer, d.NewReadback} {
			// A runtime may have a block in hand that holds the first few.
			var err error
			for i := 0; i < 8 && err == nil; i++ {
				var b *Buffer
				b, err = allocate(128 << 20)
				t.Cleanup(b.Free)
			}
			assert.ErrorContains(t, err, "has no room for 128 MB more")
		}
		t.Setenv("VULKAN_FAULT", "")
		assert.Equal(t, []uint32{1}, run(t, d, countUp, 1))
	})
}

// The linked runtime aborts here.
func TestALostDeviceFailsEveryCall(t *testing.T) {
	if !onFaultyVulkan(t) {
		return
	}
	d := openOn(t, Current)
	out := newBuffer(t, d, 4)
	group := bound(t, d, countUp, out.Whole())
	var c Commands
	c.Launch(group, once)
	c.Read(out.Whole())
	readback, err := d.NewReadback(c.ReadSize())
	require.NoError(t, err)
	inFlight, err := d.Submit(&c, readback)
	require.NoError(t, err)

	t.Setenv("VULKAN_FAULT", "lost")
	assert.ErrorIs(t, d.Do(&c, func([]byte) error { return nil }), errLost)
	assert.ErrorIs(t, inFlight.Use(func([]byte) error { return nil }), errLost)
	_, err = d.NewBuffer(4)
	assert.ErrorIs(t, err, errLost)
	_, err = d.Compile([]*shader.Module{countUp})
	assert.ErrorIs(t, err, errLost, "no kernel is to blame")
	assert.ErrorContains(t, out.Write(0, make([]byte, 4)), "the GPU was lost")

	group.Free()
	d.Free(group.program)
	readback.Free()
	out.Free()
	assert.Zero(t, d.Allocated())
}
