package gpu

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// openWith opens a device that asks for timestamps or does not, and believes that it has them or does not.
func openWith(t *testing.T, runtime string, asks, believes bool) *Device {
	t.Helper()
	asked := guaranteed
	asked.timestamps = asks
	d, err := open(bestAdapter(t, runtime), asked)
	require.NoError(t, err)
	d.timestamps = believes
	return d
}

func TestEveryClockTimesWorkAndKeepsWhatItReads(t *testing.T) {
	for _, runtime := range runtimes {
		t.Run(runtime, func(t *testing.T) { testEveryClock(t, runtime) })
	}
}

func testEveryClock(t *testing.T, runtime string) {
	for name, c := range map[string]struct{ asks, believes bool }{
		"timestamps":         {true, true},
		"no timestamps":      {false, false},
		"refused timestamps": {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			d := openWith(t, runtime, c.asks, c.believes)
			assert.Equal(t, !c.asks, d.Clock().OnHost)
			from, err := d.NewBuffer(32 << 20)
			require.NoError(t, err)
			to, err := d.NewBuffer(from.Size)
			require.NoError(t, err)
			require.NoError(t, from.Write(0, []byte("word")))

			var commands Commands
			word := Range{Buffer: to, Size: 4}
			early := commands.Read(word)
			before := commands.Stamp()
			commands.Copy(from.Whole(), to, 0)
			between := commands.Read(word)
			after := commands.Stamp()
			late := commands.Read(word)
			start := time.Now()
			require.NoError(t, d.Do(&commands, func(data []byte) error {
				assert.Equal(t, make([]byte, 4), data[early:][:4])
				assert.Equal(t, "word", string(data[between:][:4]))
				assert.Equal(t, "word", string(data[late:][:4]))
				took := d.Clock().Between(data, before, after)
				assert.Greater(t, took, time.Microsecond, "no memory is that fast")
				assert.Less(t, took, 2*time.Since(start))
				return nil
			}))

			from.Free()
			to.Free()
			assert.Zero(t, d.Allocated())
		})
	}
}

// stalling is a driver whose work seems not to end, as timestamps are reported to on macOS 26.
type stalling struct {
	driver
	until time.Time
}

func (s stalling) pollMap(buffer object, size int) ([]byte, error) {
	if time.Now().Before(s.until) {
		time.Sleep(100 * time.Millisecond)
		return nil, nil
	}
	return s.driver.pollMap(buffer, size)
}

func TestATimestampThatNeverArrivesLeavesTheHostsClock(t *testing.T) {
	onBoth(t, func(t *testing.T, d *Device) {
		require.True(t, d.timestamps)
		sound := d.driver
		synctest.Test(t, func(t *testing.T) { // in which sleeping takes no real time
			start := time.Now()
			d.driver = stalling{sound, start.Add(time.Minute)}
			assert.True(t, d.Clock().OnHost)
			assert.InDelta(t, 5, time.Since(start).Seconds(), 0.5)
		})
		d.driver = sound
		assert.Zero(t, d.Allocated())

		var commands Commands
		before, after := commands.Stamp(), commands.Stamp()
		require.NoError(t, d.Do(&commands, func(data []byte) error {
			assert.Positive(t, d.Clock().Between(data, before, after))
			return nil
		}))
	})
}
