package gpu

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Piece is a part of a buffer, and the function that writes its bytes.
type Piece struct {
	Offset, Size int
	Fill         func(dst []byte)
}

// windowSize is the most that an upload holds on the host at once, in each of two buffers.
const windowSize = 16 << 20

// Upload fills a buffer from pieces in rising order, several at a time, while the device copies the ones before.
// Bytes between pieces are undefined afterwards.
func (b *Buffer) Upload(ctx context.Context, pieces []Piece) error {
	d := b.device
	var windows [2]*Buffer
	size := min(b.Size, windowSize)
	for _, piece := range pieces {
		size = max(size, piece.Size+Alignment)
	}
	for turn := 0; len(pieces) > 0; turn = 1 - turn {
		err := ctx.Err()
		if err == nil && windows[turn] == nil {
			windows[turn], err = d.newBuffer((size+7)/8*8+8, forUpload)
			defer windows[turn].Free() //nolint:gocritic // twice at most
		}
		if err != nil {
			return err
		}
		first, count := pieces[0].Offset, 1
		for count < len(pieces) && pieces[count].Offset+pieces[count].Size-first <= size {
			count++
		}
		if err := b.uploadWindow(windows[turn], pieces[:count]); err != nil {
			return err
		}
		pieces = pieces[count:]
	}
	return nil
}

// uploadWindow needs the first piece to start at a word.
func (b *Buffer) uploadWindow(window *Buffer, pieces []Piece) error {
	d, first, last := b.device, pieces[0].Offset, pieces[len(pieces)-1]
	size := (last.Offset + last.Size - first + 3) / 4 * 4
	err := window.lend(size, func(data []byte) error {
		var next atomic.Int64
		var workers sync.WaitGroup
		for range min(runtime.GOMAXPROCS(0), len(pieces)) {
			workers.Go(func() {
				for i := int(next.Add(1)) - 1; i < len(pieces); i = int(next.Add(1)) - 1 {
					pieces[i].Fill(data[pieces[i].Offset-first:][:pieces[i].Size])
				}
			})
		}
		workers.Wait()
		return nil
	})
	if err != nil {
		return err
	}
	var c Commands
	c.Copy(Range{Buffer: window, Size: size}, b, first)
	_, err = d.Submit(&c, nil)
	return err
}
