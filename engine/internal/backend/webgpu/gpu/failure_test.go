package gpu

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
)

func TestARefusedSubmissionRunsNothingAndTheDeviceGoesOn(t *testing.T) {
	onBoth(t, func(t *testing.T, d *Device) {
		out, other := newBuffer(t, d, 4), newBuffer(t, d, 16)
		group := bound(t, d, countUp, out.Whole())
		freedGroup, freedProgram := bound(t, d, countUp, out.Whole()), bound(t, d, countUp, out.Whole())
		freedGroup.Free()
		d.Free(freedProgram.program)
		for says, spoil := range map[string]func(c *Commands){
			"overrun":                func(c *Commands) { c.Copy(other.Whole(), out, 0) },
			"COPY_BUFFER_ALIGNMENT":  func(c *Commands) { c.Copy(Range{Buffer: other, Size: 3}, out, 0) },
			"65535":                  func(c *Commands) { c.Launch(group, [][3]uint32{{1 << 31, 1, 1}}) },
			"used after it was free": func(c *Commands) { c.Launch(freedGroup, once) },
			"program was used after": func(c *Commands) { c.Launch(freedProgram, once) },
		} {
			var c Commands
			c.Launch(group, once)
			spoil(&c)
			_, err := wordsAfter(d, &c, out)
			assert.ErrorContains(t, err, says)
		}
		var c Commands
		c.Launch(group, once)
		got, err := wordsAfter(d, &c, out)
		require.NoError(t, err)
		assert.Equal(t, []uint32{1}, got)
	})
}

func TestBadBindingsAndWritesAreErrors(t *testing.T) {
	onBoth(t, func(t *testing.T, d *Device) {
		out := newBuffer(t, d, 2*Alignment)
		program := bound(t, d, countUp, out.Whole()).program
		for _, r := range []Range{{Buffer: out, Offset: 4, Size: 4}, {Buffer: out, Size: 4 * Alignment}} {
			_, err := d.Bind(program, []Range{r}, nil)
			assert.Error(t, err, "%+v", r)
		}
		assert.Error(t, out.Write(out.Size, make([]byte, 4)))
		assert.Equal(t, []uint32{1}, run(t, d, countUp, 1))
	})
}

// Only the queue finds this fault, and there the linked runtime would abort. So the check in Go is passed over.
func TestAnErrorAtTheQueueIsNoAbort(t *testing.T) {
	d := openOn(t, Current)
	readback, err := d.NewReadback(8)
	require.NoError(t, err)
	var c Commands
	c.Read(newBuffer(t, d, 8).Whole())
	require.NoError(t, readback.lend(8, func([]byte) error {
		assert.ErrorContains(t, d.driver.submit(submission{Commands: &c, readback: readback}), "mapped")
		return nil
	}))
	assert.Equal(t, []uint32{1}, run(t, d, countUp, 1))
}

// A range past a buffer's end makes wgpu panic.
func TestAPanicInWgpuIsAnError(t *testing.T) {
	d := openOn(t, Current)
	readback, err := d.NewReadback(8)
	require.NoError(t, err)
	assert.ErrorContains(t, readback.lend(16, func([]byte) error { return nil }), "wgpu failed")
	assert.Equal(t, []uint32{1}, run(t, d, countUp, 1))
}

func TestDeepSourceIsNoCrash(t *testing.T) {
	d := openOn(t, Current)
	const depth = 100_000
	for _, value := range []string{
		strings.Repeat("(", depth) + "1u" + strings.Repeat(")", depth),
		strings.Repeat("~", depth) + "nowhere",
		"nowhere" + strings.Repeat("+1", depth),
		"nowhere" + strings.Repeat(".x", depth),
	} {
		module := moduleOf(declareOut + "@compute @workgroup_size(1) fn main() { out[0] = " + value + "; }")
		_, err := d.Compile([]*shader.Module{module})
		assert.Error(t, err)
	}
}

// A query set holds 4,096.
func TestMoreStampsThanOneSetHolds(t *testing.T) {
	d := openOn(t, Current)
	var c Commands
	stamps := make([]int, 4100)
	for i := range stamps {
		stamps[i] = c.Stamp()
	}
	start := time.Now()
	require.NoError(t, d.Do(&c, func(data []byte) error {
		took := time.Since(start)
		for _, stamp := range stamps[1:] {
			between := d.Clock().Between(data, stamp-8, stamp)
			require.True(t, between >= 0 && between < took, "%v at %d", between, stamp)
		}
		assert.Positive(t, d.Clock().Between(data, stamps[0], stamps[len(stamps)-1]))
		return nil
	}))
}

// filled is a driver that has no memory until it is given some.
type filled struct {
	driver
	hasRoom bool
}

func (f *filled) newBuffer(size int, kind memory) (object, error) {
	if !f.hasRoom {
		return nil, errExhausted
	}
	return f.driver.newBuffer(size, kind)
}

func TestAFullDeviceReclaimsIdleMemoryBeforeItGivesUp(t *testing.T) {
	d := openOn(t, Linked)
	idle, full := newBuffer(t, d, 256), &filled{driver: d.driver}
	defer func(reclaim func()) { backend.Reclaim, d.driver = reclaim, full.driver }(backend.Reclaim)
	d.driver = full
	_, err := d.NewBuffer(256)
	require.ErrorIs(t, err, backend.ErrFull)

	backend.Reclaim = func() {
		idle.Free()
		full.hasRoom = true
	}
	newBuffer(t, d, 256)
}
