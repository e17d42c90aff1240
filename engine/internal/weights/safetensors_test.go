package weights

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func write(t testing.TB, folder, name, contents string) string {
	path := filepath.Join(folder, name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func withHeader(header string, dataBytes int) string {
	return string(binary.LittleEndian.AppendUint64(nil, uint64(len(header)))) + header + strings.Repeat("\x3c", dataBytes)
}

func TestReadsWhatPythonWrites(t *testing.T) {
	set := reference(t)
	assert.Equal(t, []float32{2.5}, get(t, set, "scalar").Floats())
	assert.Empty(t, get(t, set, "empty").Floats())
	assert.Equal(t, float32(0.030029296875), get(t, set, "weights.bf16").Floats()[0])

	assert.Contains(t, set.Names(), "positions")
	_, err := set.Get("positions")
	assert.ErrorContains(t, err, "tensor positions has type I64")
	_, err = set.Get("absent")
	assert.ErrorContains(t, err, "has no tensor")
}

func TestUnalignedDataOutlivesEvictionButNotClosing(t *testing.T) {
	set := open(t, write(t, t.TempDir(), "x.safetensors", withHeader(`{"__metadata__":null,"w":{"dtype":"F16","shape":[2,1],"data_offsets":[0,4]}} `, 4)))
	w := get(t, set, "w")
	w.RowRange(1, 2).Evict()
	assert.Equal(t, []float32{1.05859375, 1.05859375}, w.Floats())

	require.NoError(t, set.Close())
	w.Evict()
	assert.Panics(t, func() { w.Bytes() })
}

func TestWrittenFilesReadBack(t *testing.T) {
	path := filepath.Join(t.TempDir(), "trace.safetensors")
	tensors := []*Tensor{counting(3).As(F16).Renamed("b"), counting(2, 32).As(Q8_0).Renamed("a"), FromFloats("scalar", []float32{7})}
	require.NoError(t, WriteSafetensors(path, tensors, map[string]string{"note": "é"}))
	assert.ErrorContains(t, WriteSafetensors(path, append(tensors, tensors[0]), nil), `"b" is already taken`)

	set := open(t, path)
	assert.Equal(t, map[string]string{"note": "é"}, set.Metadata)
	for _, want := range tensors {
		assert.Equal(t, want.Floats(), get(t, set, want.Name).Floats())
	}
	assert.Equal(t, F16, get(t, set, "b").Type)
}

var lyingFiles = map[string]string{
	"": "is empty",
	"version https://git-lfs.github.com/spec/v1\noid sha256:0\n": "Git LFS pointer",
	"<!DOCTYPE html><html>":              "not a safetensors file",
	"\xff\xff\xff\xff\xff\xff\xff\xff{}": "header claims 18446744073709551615 bytes",
	withHeader(`{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, 4)[:30]:                  "truncated",
	withHeader(`{"w":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}`, 5):                       "tensor w ends at byte 8 of the data, but there are only 5",
	withHeader(`{"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}`, 6):                       "2 bytes follow",
	withHeader(`{"w":{"dtype":"F32","shape":[3],"data_offsets":[0,4]}}`, 4):                       "takes 12 bytes, but 4 are stored",
	withHeader(`{"w":{"dtype":"F32","shape":[-1,-1],"data_offsets":[0,4]}}`, 4):                   "impossible",
	withHeader(`{"w":{"dtype":"F32","shape":[1073741824,1073741824,4],"data_offsets":[0,0]}}`, 0): "impossible",
	withHeader(`{"w":{"dtype":"F32","shape":[1],"data_offsets":[4,0]}}`, 4):                       "two rising data_offsets",
	withHeader(`{"w":{"dtype":"F32","shape":"1"}}`, 4):                                            `tensor w: "shape" cannot be a JSON string`,
	withHeader(`{"w":`, 0): "header is corrupt",
	withHeader(`{"v":{"dtype":"F32","shape":[1],"data_offsets":[0,4]},"w":{"dtype":"F32","shape":[1],"data_offsets":[2,6]}}`, 6): "tensor w starts at byte 2",
}

func TestLyingFilesAreRefused(t *testing.T) {
	for contents, message := range lyingFiles {
		path := write(t, t.TempDir(), "model.safetensors", contents)
		_, err := Open(filepath.Dir(path))
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, path)
	}
}

func TestShardsAreThoseOfTheIndex(t *testing.T) {
	folder := t.TempDir()
	shard := func(name string, tensors ...*Tensor) {
		require.NoError(t, WriteSafetensors(filepath.Join(folder, name), tensors, nil))
	}
	shard("model-00001-of-00002.safetensors", counting(2).Renamed("a"))
	_, err := Open(folder)
	assert.ErrorContains(t, err, "no model.safetensors or model.safetensors.index.json")

	shard("model-00002-of-00002.safetensors", counting(3).Renamed("b"), counting(9).Renamed("a"))
	shard("consolidated.safetensors", counting(1).Renamed("stray"))
	index := func(second string) {
		write(t, folder, "model.safetensors.index.json", "\ufeff"+`{"metadata": null, "weight_map": {"a": "model-00001-of-00002.safetensors", `+second+`}}`)
	}
	index(`"b": "model-00002-of-00002.safetensors"`)
	set := open(t, folder)
	assert.Equal(t, []string{"a", "b"}, set.Names())
	assert.Equal(t, []int{2}, get(t, set, "a").Shape)

	for second, message := range map[string]string{
		`"b": "../other.safetensors"`:             "outside the model's folder",
		`"b": "lost.safetensors"`:                 "lost.safetensors: no such file",
		`"b": "model-00001-of-00002.safetensors"`: "places tensor b in model-00001-of-00002.safetensors, which does not hold it",
	} {
		index(second)
		_, err := Open(folder)
		assert.ErrorContains(t, err, message)
	}
}

func TestEntryFile(t *testing.T) {
	for names, want := range map[string]string{
		"diffusion_pytorch_model.fp16.safetensors diffusion_pytorch_model.safetensors": "diffusion_pytorch_model.safetensors",
		"._mine.safetensors mine.safetensors":                                          "mine.safetensors",
		"pytorch_model.bin model.safetensors":                                          "model.safetensors",
		"pytorch_model.bin mine.safetensors":                                           "mine.safetensors",
		"pytorch_model.bin.index.json pytorch_model-00001-of-00001.bin":                "pytorch_model.bin.index.json",
		"Mine.PT optimizer.pt rng_state_0.pth training_args.bin":                       "Mine.PT",
	} {
		got, err := EntryFile(strings.Fields(names))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	}
	_, err := EntryFile([]string{"config.json", "training_args.bin"})
	assert.ErrorContains(t, err, "found no .safetensors file, and none of PyTorch's")
	_, err = EntryFile([]string{"a.pt", "b.pt"})
	assert.ErrorContains(t, err, "found a.pt, b.pt, but")
}

func FuzzSafetensors(f *testing.F) {
	for contents := range lyingFiles {
		f.Add(contents)
	}
	f.Add(withHeader(`{"__metadata__":{"a":"b"},"v":{"dtype":"I8","shape":[2],"data_offsets":[0,2]},"w":{"dtype":"BF16","shape":[2,1],"data_offsets":[2,6]}}`, 6))
	folder := f.TempDir()
	f.Fuzz(func(t *testing.T, contents string) {
		set, err := Open(write(t, folder, "x.safetensors", contents))
		if err != nil {
			return
		}
		defer set.Close()
		for _, name := range set.Names() {
			if tensor, err := set.Get(name); err == nil {
				require.Len(t, tensor.Floats(), product(tensor.Shape))
				require.LessOrEqual(t, tensor.Size(), len(contents))
			}
		}
	})
}
