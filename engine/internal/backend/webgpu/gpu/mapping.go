package gpu

import (
	"fmt"
	"runtime"
	"time"

	"golang.org/x/sys/unix"
)

// Mapping is host access to a buffer, which begins when the work submitted before it is done.
type Mapping struct {
	buffer *Buffer
	size   int

	patience time.Duration // how long Use waits; zero for as long as it takes
}

// startMap needs the device's lock.
func (b *Buffer) startMap(size int) (*Mapping, error) {
	if err := b.device.driver.startMap(b.raw, size); err != nil {
		return nil, err
	}
	b.mapped = true
	return &Mapping{buffer: b, size: size}, nil
}

// lend maps a buffer on the host for as long as use runs.
func (b *Buffer) lend(size int, use func([]byte) error) error {
	b.device.mu.Lock()
	mapping, err := b.startMap(size)
	b.device.mu.Unlock()
	if err != nil {
		return err
	}
	return mapping.Use(use)
}

// Use waits for the mapping, lends its bytes to use, and ends it. It must be called exactly once.
func (m *Mapping) Use(use func([]byte) error) error {
	data, err := m.wait()
	if err != nil {
		return err
	}
	defer m.end()
	return use(data)
}

func (m *Mapping) end() {
	b := m.buffer
	b.device.mu.Lock()
	defer b.device.mu.Unlock()
	b.mapped = false
	if b.raw != nil {
		b.device.driver.unmap(b.raw)
	}
}

// wait polls without blocking, because the binding's blocking poll gives up after five seconds
// and then takes the work for done.
func (m *Mapping) wait() ([]byte, error) {
	d := m.buffer.device
	for start, probes := time.Now(), 0; ; {
		waited := time.Since(start)
		probe := waited > time.Duration(probes+1)*time.Second
		if probe {
			probes++
		}
		if data, err := m.poll(probe); data != nil || err != nil {
			return data, err
		}
		if m.patience > 0 && waited > m.patience {
			return nil, fmt.Errorf("%s did not finish its work in %v", d.Name, m.patience)
		}
		// A software driver needs the core that spinning would take, and time.Sleep takes at least a millisecond.
		if d.Hardware && waited < 4*time.Millisecond {
			runtime.Gosched()
		} else {
			pause := unix.NsecToTimeval(int64(min(20*time.Microsecond+waited/32, time.Millisecond)))
			_, _ = unix.Select(0, nil, nil, nil, &pause) // an interrupted pause is only shorter
		}
	}
}

// poll looks once. After a fault the work never ends, and only a submission hears that the device is lost,
// so a probe makes an empty one. The linked runtime then aborts.
func (m *Mapping) poll(probe bool) (data []byte, err error) {
	b, d := m.buffer, m.buffer.device
	d.mu.Lock()
	defer d.mu.Unlock()
	if b.raw == nil {
		return nil, errFreed
	}
	if probe {
		err = d.driver.submit(submission{Commands: &Commands{}})
	}
	if err == nil {
		data, err = d.driver.pollMap(b.raw, m.size)
	}
	if err != nil {
		b.mapped = false
		return nil, fmt.Errorf("%s could not map a buffer: %w", d.Name, err)
	}
	return data, nil
}
