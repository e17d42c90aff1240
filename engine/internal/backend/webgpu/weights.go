package webgpu

import (
	"context"
	"slices"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/backend/webgpu/gpu"
	"github.com/dopplernb/dopplernb/engine/internal/shader"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// weightPart is the rows [from, to) of a weight: as much as one binding holds.
type weightPart struct {
	tensor   *weights.Tensor
	from, to int
}

func (w weightPart) rowBytes() int { return shader.RowBytes(w.tensor.Type, w.tensor.Columns()) }
func (w weightPart) size() int     { return roundUp((w.to-w.from)*w.rowBytes(), 16) }

// weightStore holds each weight once, for as long as a plan uses it.
//
// Weights that arrive together share large buffers. The WebGPU library rounds any buffer under 32 MB up to a power of
// two, which would waste a fifth of a model, and each buffer that a submission uses costs the host time.
type weightStore struct {
	sync.Mutex
	parts map[weightPart]*storedPart
	slabs map[*gpu.Buffer]int // how many parts each holds
}

type storedPart struct {
	gpu.Range
	users     int
	magnitude *magnitude // nil until it is measured
}

const largestSlab = 1 << 30

// acquire counts one more user for each of the parts, which are distinct, or for none of them.
func (d *Device) acquire(ctx context.Context, parts []weightPart) (map[weightPart]gpu.Range, error) {
	store := &d.weights
	store.Lock()
	defer store.Unlock()
	if store.parts == nil {
		store.parts, store.slabs = map[weightPart]*storedPart{}, map[*gpu.Buffer]int{}
	}
	missing := slices.DeleteFunc(slices.Clone(parts), func(part weightPart) bool { return store.parts[part] != nil })
	for rest := missing; len(rest) > 0; {
		count, size := 1, rest[0].size()
		for ; count < len(rest) && roundUp(size, gpu.Alignment)+rest[count].size() <= min(largestSlab, d.gpu.BindingLimit); count++ {
			size = roundUp(size, gpu.Alignment) + rest[count].size()
		}
		if err := d.uploadSlab(ctx, rest[:count], size); err != nil {
			store.dropUnused(missing)
			return nil, err
		}
		rest = rest[count:]
	}
	ranges := make(map[weightPart]gpu.Range, len(parts))
	for _, part := range parts {
		store.parts[part].users++
		ranges[part] = store.parts[part].Range
	}
	return ranges, nil
}

func (d *Device) uploadSlab(ctx context.Context, parts []weightPart, size int) error {
	slab, err := d.gpu.NewBuffer(size)
	if err != nil {
		return err
	}
	var pieces []gpu.Piece
	offset := 0
	for _, part := range parts {
		d.weights.parts[part] = &storedPart{Range: gpu.Range{Buffer: slab, Offset: offset, Size: part.size()}}
		d.weights.slabs[slab]++
		pieces = append(pieces, part.pieces(offset)...)
		offset += roundUp(part.size(), gpu.Alignment)
	}
	return slab.Upload(ctx, pieces)
}

// pieces cuts a part into runs of about a megabyte. Each starts at a word, and gives its file's pages back once copied.
func (w weightPart) pieces(offset int) []gpu.Piece {
	var pieces []gpu.Piece
	rows := roundUp(max(1, 1<<20/w.rowBytes()), 2)
	for from := w.from; from < w.to; from += rows {
		to := min(from+rows, w.to)
		pieces = append(pieces, gpu.Piece{
			Offset: offset + (from-w.from)*w.rowBytes(), Size: (to - from) * w.rowBytes(),
			Fill: func(dst []byte) {
				shader.Pack(dst, w.tensor.ReadRows(from, to), w.tensor.Type, w.tensor.Columns())
				if to == w.to || (to-w.from)/rows%32 == 0 {
					w.tensor.Evict()
				}
			},
		})
	}
	return pieces
}

func (s *weightStore) release(parts []weightPart) {
	s.Lock()
	defer s.Unlock()
	for _, part := range parts {
		s.parts[part].users--
	}
	s.dropUnused(parts)
}

func (s *weightStore) dropUnused(parts []weightPart) {
	for _, part := range parts {
		if stored := s.parts[part]; stored != nil && stored.users == 0 {
			delete(s.parts, part)
			if s.slabs[stored.Buffer]--; s.slabs[stored.Buffer] == 0 {
				delete(s.slabs, stored.Buffer)
				stored.Buffer.Free()
			}
		}
	}
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
