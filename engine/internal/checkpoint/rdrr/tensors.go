package rdrr

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type shard struct {
	Filename, Hash, Blake3 string
	Size                   int
}

// location is a run of bytes in a shard, whose number has two spellings.
type location struct {
	Shard, ShardIndex *int
	Offset, Size      int
}

// tensor is at one location, or at several spans.
type tensor struct {
	location
	Spans         []location
	Shape         []int
	DType, Layout string
}

func (t tensor) columns() int { return (&weights.Tensor{Shape: t.Shape}).Columns() }

func (m *manifest) mapShards(folder string, set *weights.Set) ([]*weights.File, error) {
	files, total := make([]*weights.File, len(m.Shards)), 0
	seen := map[string]bool{}
	for i, s := range m.Shards {
		path := filepath.Join(folder, s.Filename)
		if seen[path] {
			return nil, fmt.Errorf("it lists the shard %s twice", s.Filename)
		}
		seen[path] = true
		var err error
		if files[i], err = set.Map(path); err != nil {
			return nil, err
		}
		if size := len(files[i].Bytes()); size != s.Size {
			return nil, fmt.Errorf("%s should have %d bytes, but has %d: it is truncated or corrupt; download it again", s.Filename, s.Size, size)
		}
		total += s.Size
	}
	if total != m.TotalSize {
		return nil, fmt.Errorf("its totalSize is %d, but its shards have %d bytes", m.TotalSize, total)
	}
	return files, nil
}

func (m *manifest) verify(files []*weights.File) error {
	algorithm := strings.ToLower(cmp.Or(m.HashAlgorithm, "sha256"))
	sum, ok := map[string]func([]byte) [32]byte{"sha256": sha256.Sum256, "blake3": dopplerBlake3}[algorithm]
	if !ok {
		return fmt.Errorf("its hashAlgorithm is %q, and only sha256 and blake3 are known", m.HashAlgorithm)
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, s := range m.Shards {
		if algorithm == "blake3" {
			s.Hash = cmp.Or(s.Blake3, s.Hash)
		}
		group.Go(func() error {
			digest := sum(files[i].Bytes())
			weights.Span{File: files[i], Size: s.Size}.Evict()
			if got := hex.EncodeToString(digest[:]); !strings.EqualFold(got, strings.TrimPrefix(s.Hash, algorithm+":")) {
				return fmt.Errorf("%s has the %s hash %s, not %q: it is corrupt; download it again", s.Filename, algorithm, got, s.Hash)
			}
			return nil
		})
	}
	return group.Wait()
}

func (m *manifest) readTensors(shards []*weights.File, set *weights.Set) error {
	for _, name := range slices.Sorted(maps.Keys(m.Tensors)) {
		entry := m.Tensors[name]
		if strings.HasSuffix(name, "embed_tokens.weight") && m.Inference != nil && m.Inference.Output.EmbeddingTranspose {
			// It is stored as [width, vocabulary], whichever way its shape is listed.
			if entry.Layout = "col"; len(entry.Shape) == 2 && entry.Shape[1] != m.Architecture.HiddenSize {
				entry.Shape = []int{entry.Shape[1], entry.Shape[0]}
			}
		}
		spans, err := entry.spans(shards, m.TotalSize)
		if err != nil {
			return fmt.Errorf("tensor %s: %w", name, err)
		}
		t, err := entry.read(name, spans)
		if err != nil {
			return err
		}
		set.Put(t)
	}
	return nil
}

func (t tensor) spans(shards []*weights.File, totalSize int) ([]weights.Span, error) {
	if t.Size > totalSize { // spans could repeat the same bytes without end
		return nil, fmt.Errorf("its size of %d is more than the whole model's", t.Size)
	}
	locations := t.Spans
	if len(locations) == 0 {
		locations = []location{t.location}
	}
	spans, size := make([]weights.Span, len(locations)), 0
	for i, l := range locations {
		index := cmp.Or(l.ShardIndex, l.Shard)
		if index == nil || *index < 0 || *index >= len(shards) {
			return nil, errors.New("it is not placed in any of the shards")
		}
		spans[i], size = weights.Span{File: shards[*index], Offset: l.Offset, Size: l.Size}, size+l.Size
	}
	if size != t.Size {
		return nil, fmt.Errorf("its size is %d, but its spans have %d bytes", t.Size, size)
	}
	return spans, nil
}

func (t tensor) read(name string, spans []weights.Span) (*weights.Tensor, error) {
	format, err := weights.ParseType(strings.TrimSuffix(strings.ToUpper(t.DType), "_M"))
	if err != nil {
		return nil, fmt.Errorf("tensor %s: %w", name, err)
	}
	rowsSize, err := weights.StoredSize(format, t.Shape)
	if err != nil {
		return nil, fmt.Errorf("tensor %s: %w", name, err)
	}
	stored, restore := t.Shape, func(x *weights.Tensor) *weights.Tensor { return x }
	switch {
	case t.Layout == "col" && len(t.Shape) == 2:
		stored, restore = []int{t.Shape[1], t.Shape[0]}, (*weights.Tensor).Transposed
	case t.Layout == "" && t.Size != rowsSize: // one long row, of which only the last block is padded
		shaped := weights.Tensor{Shape: t.Shape}
		stored, restore = []int{shaped.Rows() * shaped.Columns()}, func(x *weights.Tensor) *weights.Tensor { return x.Reshaped(t.Shape...) }
	case t.Layout != "" && t.Layout != "row":
		return nil, fmt.Errorf("tensor %s, of shape %v, has the layout %q; only row and, for a matrix, col are supported", name, t.Shape, t.Layout)
	}
	x, err := weights.FromSpans(name, format, stored, spans...)
	if err != nil {
		return nil, err
	}
	return restore(x), nil
}
