package arch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

const peftConfigFile = "adapter_config.json"

// ReadAdapter reads a folder that PEFT saved, or Doppler's JSON manifest, which in a folder is named manifest.json.
func ReadAdapter(path string) (*Adapter, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	file := path
	if info.IsDir() {
		if file = filepath.Join(path, peftConfigFile); !exists(file) {
			file = filepath.Join(path, "manifest.json")
		}
	}
	adapter := &Adapter{
		source: path, deltas: map[string]delta{},
		overwrites: map[string]*weights.Tensor{}, copies: map[string]*weights.Tensor{},
	}
	err = Attempt(func() {
		switch {
		case !exists(file) || filepath.Ext(file) != ".json":
			Fail("it must be a folder with PEFT's %s, or Doppler's JSON manifest", peftConfigFile)
		case filepath.Base(file) == peftConfigFile:
			adapter.readPEFT(file)
		default:
			adapter.readDoppler(file)
		}
		if len(adapter.changed()) == 0 {
			Fail("it holds no tensors")
		}
	})
	if err != nil {
		return nil, fmt.Errorf("adapter %s: %w", path, err)
	}
	return adapter, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// within joins a path that a file names to that file's folder, which it must not leave.
func within(folder, name string) string {
	if !filepath.IsLocal(name) {
		Fail("the path %q leaves the folder %s", name, folder)
	}
	return filepath.Join(folder, name)
}

// readTensors copies a file of tensors into memory.
func readTensors(path string) map[string]*weights.Tensor {
	set, err := weights.Open(path)
	check(err)
	defer set.Close()
	tensors := map[string]*weights.Tensor{}
	for _, name := range set.Names() {
		t, err := set.Get(name)
		check(err)
		tensors[name] = weights.FromBytes(name, t.Type, bytes.Clone(t.Bytes()), t.Shape...)
	}
	return tensors
}

var (
	halfName = regexp.MustCompile(
		`^(?:base_model\.model\.)?(.+)\.(?i:lora_(embedding_)?([ab]))(?:\.default)?(?:\.weight)?$`)
	dopplerModule = regexp.MustCompile(`(?i)^layers?\.(\d+)\.(q|k|v|o|gate|up|down|gate_?up)(?:_proj)?$`)
)

// pair joins each module's halves. scale gives the factor for a module of that rank.
func (a *Adapter) pair(tensors map[string]*weights.Tensor, scale func(module string, rank int) float64) {
	halves := map[string]delta{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		match, t := halfName.FindStringSubmatch(name), tensors[name]
		if match == nil || len(t.Shape) != 2 || t.Size() == 0 {
			Fail("the tensor %s, of shape %v, is not the lora_A or lora_B matrix of a linear module or a table; "+
				"merge this adapter with PEFT instead", name, t.Shape)
		}
		d := halves[match[1]]
		isA := strings.EqualFold(match[3], "a")
		if match[2] != "" { // a table is [in, out], so its halves swap and turn
			d.ofTable, isA, t = true, !isA, t.Transposed()
		}
		if isA {
			d.down = t
		} else {
			d.up = t
		}
		halves[match[1]] = d
	}
	for _, module := range slices.Sorted(maps.Keys(halves)) {
		d := halves[module]
		if d.down == nil || d.up == nil {
			Fail("%s has only one of lora_A and lora_B", module)
		}
		if d.down.Rows() != d.up.Columns() {
			Fail("%s has halves of %v and %v, but needs [rank, in] and [out, rank]", module, d.down.Shape, d.up.Shape)
		}
		d.scale = scale(module, d.down.Rows())
		a.put(module, d)
	}
}

// put files a delta under its module, for which Doppler has several spellings. Its gate_up is two of our modules.
func (a *Adapter) put(module string, d delta) {
	if match := dopplerModule.FindStringSubmatch(module); match != nil {
		index, err := strconv.Atoi(match[1])
		check(err)
		layer, kind := fmt.Sprintf("layer.%d.", index), strings.ToLower(match[2])
		if rows := d.up.Rows(); len(kind) > len("gate") {
			a.put(layer+"gate", delta{down: d.down, up: d.up.RowRange(0, rows/2), scale: d.scale})
			a.put(layer+"up", delta{down: d.down, up: d.up.RowRange(rows/2, rows), scale: d.scale})
			return
		}
		module = layer + kind + "_proj"
	}
	if _, ok := a.deltas[module]; ok {
		Fail("it changes %s twice", module)
	}
	a.deltas[module] = d
}

// dopplerAdapter is Doppler's manifest. Its tensors are inline, or in a safetensors file beside it.
type dopplerAdapter struct {
	Rank                        int
	Alpha                       float64
	Checksum, ChecksumAlgorithm string
	WeightsPath                 string
	Tensors                     []struct {
		Name, Dtype string
		Shape       []int
		Data        []float32
		Base64      []byte
	}
}

func (a *Adapter) readDoppler(file string) {
	var manifest dopplerAdapter
	check(jsonfile.Read(file, &manifest))
	if manifest.Rank < 1 || manifest.Alpha <= 0 {
		Fail("the manifest has rank %d and alpha %v, but both must be positive", manifest.Rank, manifest.Alpha)
	}
	tensors, content := manifest.inline()
	if len(tensors) == 0 && manifest.WeightsPath != "" {
		path := within(filepath.Dir(file), manifest.WeightsPath)
		tensors = readTensors(path)
		var err error
		content, err = os.ReadFile(path)
		check(err)
	}
	if manifest.Checksum != "" {
		if algorithm := cmp.Or(manifest.ChecksumAlgorithm, "sha256"); algorithm != "sha256" {
			Fail("the checksumAlgorithm is %q, but only sha256 is supported", algorithm)
		}
		sum := sha256.Sum256(content)
		if found := hex.EncodeToString(sum[:]); !strings.EqualFold(found, strings.TrimPrefix(manifest.Checksum, "sha256:")) {
			Fail("its weights have the checksum %s, but the manifest says %s", found, manifest.Checksum)
		}
	}
	a.pair(tensors, func(module string, rank int) float64 {
		if rank != manifest.Rank {
			Fail("%s has rank %d, but the manifest says %d", module, rank, manifest.Rank)
		}
		return manifest.Alpha / float64(rank)
	})
}

// inline returns the tensors that the manifest itself holds, and their bytes end to end.
func (m *dopplerAdapter) inline() (tensors map[string]*weights.Tensor, content []byte) {
	tensors = map[string]*weights.Tensor{}
	for _, t := range m.Tensors {
		data := t.Base64
		if t.Data != nil {
			data = weights.Encode(weights.F32, t.Data)
		}
		if data == nil {
			Fail("the tensor %s has neither data nor base64; a url or a browser's opfsPath is not read", t.Name)
		}
		if cmp.Or(t.Dtype, "f32") != "f32" || len(t.Shape) != 2 || slices.Min(t.Shape) < 1 || slices.Max(t.Shape) > maxCount ||
			len(data) != 4*t.Shape[0]*t.Shape[1] {
			Fail("the tensor %s has dtype %q, shape %v and %d bytes, but must be a whole f32 matrix",
				t.Name, t.Dtype, t.Shape, len(data))
		}
		tensors[t.Name], content = weights.FromBytes(t.Name, weights.F32, data, t.Shape...), append(content, data...)
	}
	return tensors, content
}
