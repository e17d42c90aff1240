package gpu

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/internal/gputest"
)

var runtimes = []string{Linked, Current}

// bestAdapter reaches either runtime, whichever the process has chosen.
func bestAdapter(tb testing.TB, runtime string) Adapter {
	tb.Helper()
	var library place
	if runtime == Current {
		library.file = gputest.Library(tb)
	}
	choice, err := choose(runtime, library)
	require.NoError(tb, err)
	if choice.Adapters == nil && os.Getenv("CI") == "" {
		tb.Skip("no adapter")
	}
	require.NotEmpty(tb, choice.Adapters)
	return choice.Adapters[0]
}

func openOn(tb testing.TB, runtime string) *Device {
	tb.Helper()
	d, err := Open(bestAdapter(tb, runtime))
	require.NoError(tb, err)
	require.Equal(tb, runtime, d.Runtime)
	return d
}

func onBoth(t *testing.T, test func(t *testing.T, d *Device)) {
	for _, runtime := range runtimes {
		t.Run(runtime, func(t *testing.T) { test(t, openOn(t, runtime)) })
	}
}

const declareOut = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n"

// moduleOf is a module whose one binding is declareOut's.
func moduleOf(source string) *shader.Module {
	return &shader.Module{
		Kernel:   &shader.Kernel{Name: "trial", Source: source, Passes: []shader.Pass{{Entry: "main"}}},
		Source:   source,
		Bindings: []shader.Binding{{Name: "out", Access: shader.Write}},
	}
}

// countUp adds one to the first word.
var countUp = moduleOf(declareOut + "@compute @workgroup_size(1) fn main() { out[0] += 1u; }")

var once = [][3]uint32{{1, 1, 1}}

func newBuffer(tb testing.TB, d *Device, size int) *Buffer {
	tb.Helper()
	b, err := d.NewBuffer(size)
	require.NoError(tb, err)
	tb.Cleanup(b.Free)
	return b
}

func bound(tb testing.TB, d *Device, module *shader.Module, out Range) *Group {
	tb.Helper()
	programs, err := d.Compile([]*shader.Module{module})
	require.NoError(tb, err)
	group, err := d.Bind(programs[0], []Range{out}, nil)
	require.NoError(tb, err)
	return group
}

// wordsAfter runs commands, and then reads a buffer.
func wordsAfter(d *Device, c *Commands, b *Buffer) ([]uint32, error) {
	words := make([]uint32, b.Size/4)
	at := c.Read(b.Whole())
	return words, d.Do(c, func(data []byte) error {
		_, err := binary.Decode(data[at:], binary.LittleEndian, words)
		return err
	})
}

// run launches one workgroup on that many zeros.
func run(t *testing.T, d *Device, module *shader.Module, words int) []uint32 {
	t.Helper()
	out := newBuffer(t, d, 4*words)
	var c Commands
	c.Launch(bound(t, d, module, out.Whole()), once)
	got, err := wordsAfter(d, &c, out)
	require.NoError(t, err)
	return got
}

func TestUploadsWritesAndLaunchesKeepTheirOrder(t *testing.T) {
	onBoth(t, func(t *testing.T, d *Device) {
		out := newBuffer(t, d, 12)
		fill := func(dst []byte) { copy(dst, []byte{40, 0, 0, 0, 7, 0, 0, 0, 8, 0, 0, 0}) }
		require.NoError(t, out.Upload(t.Context(), []Piece{{Size: 12, Fill: fill}}))
		require.NoError(t, out.Write(8, []byte{9, 0, 0, 0}))
		var c Commands
		group := bound(t, d, countUp, out.Whole())
		c.Launch(group, once)
		c.Launch(group, once)
		got, err := wordsAfter(d, &c, out)
		require.NoError(t, err)
		assert.Equal(t, []uint32{42, 7, 9}, got)
	})
}

func TestACompileErrorIsAtItsLine(t *testing.T) {
	onBoth(t, func(t *testing.T, d *Device) {
		for _, c := range []struct {
			body, says   string
			line, column int
		}{
			{body: "out[0] = nowhere;", says: "nowhere", line: 4, column: 12},
			{body: "out[0] = 1u +;", says: "expected expression", line: 4, column: 16},
			{body: "out[0] = 1u + f32(out[1]);", says: "Add", line: 4},
		} {
			k, err := shader.Parse("trial", "//! grid 1\n"+declareOut+"@compute @workgroup_size(1) fn main() {\n  "+c.body+"\n}\n")
			require.NoError(t, err)
			broken, err := k.Specialise(shader.Values{}, nil, false)
			require.NoError(t, err)
			_, err = d.Compile([]*shader.Module{countUp, broken, countUp})
			var fault *shader.Error
			require.ErrorAs(t, err, &fault)
			assert.Contains(t, fault.Message, c.says)
			assert.Equal(t, c.line, fault.Line, c.body)
			if c.column > 0 {
				assert.Equal(t, c.column, fault.Column, c.body)
			}
		}
		assert.Equal(t, []uint32{1}, run(t, d, countUp, 1))
	})
}

// BenchmarkSubmit times the host's part of a submission like a decoded token's: many small launches of a few programs.
func BenchmarkSubmit(b *testing.B) {
	for _, runtime := range runtimes {
		b.Run(runtime, func(b *testing.B) { benchmarkSubmit(b, openOn(b, runtime)) })
	}
}

func benchmarkSubmit(b *testing.B, d *Device) {
	const launches = 300
	module := moduleOf(declareOut + `@group(0) @binding(1) var<storage> x: array<u32>;
		@group(0) @binding(2) var<storage> w: array<u32>;
		@group(0) @binding(3) var<uniform> batch: vec4<u32>;
		@compute @workgroup_size(1) fn main() { out[0] = x[0] + w[0] + batch.x; }`)
	module.Bindings = append(module.Bindings,
		shader.Binding{Number: 1}, shader.Binding{Number: 2}, shader.Binding{Number: 3, Access: shader.Uniform})
	programs, err := d.Compile([]*shader.Module{module, module, module})
	require.NoError(b, err)
	values, batch := [2]Range{newBuffer(b, d, 16).Whole(), newBuffer(b, d, 16).Whole()}, newBuffer(b, d, 16)
	var c Commands
	for i := range launches {
		ranges := []Range{values[i%2], values[1-i%2], newBuffer(b, d, 16).Whole(), batch.Whole()}
		group, err := d.Bind(programs[i%len(programs)], ranges, nil)
		require.NoError(b, err)
		c.Launch(group, once)
	}
	c.Read(values[0])
	readback, err := d.NewReadback(c.ReadSize())
	require.NoError(b, err)
	var submitting, ending []time.Duration
	for b.Loop() {
		start := time.Now()
		require.NoError(b, batch.Write(0, make([]byte, 16)))
		mapping, err := d.Submit(&c, readback)
		submitting = append(submitting, time.Since(start))
		require.NoError(b, err)
		// The poll that finds the work done also clears up after it.
		for done := false; !done; {
			time.Sleep(time.Millisecond)
			start = time.Now()
			data, err := mapping.poll(false)
			require.NoError(b, err)
			done = data != nil
		}
		mapping.end()
		ending = append(ending, time.Since(start))
	}
	b.ReportMetric(0, "ns/op") // which would count the device's time
	b.ReportMetric(medianMicroseconds(submitting), "µs/submit")
	b.ReportMetric(medianMicroseconds(ending), "µs/end")
}

func medianMicroseconds(times []time.Duration) float64 {
	slices.Sort(times)
	return times[len(times)/2].Seconds() * 1e6
}
