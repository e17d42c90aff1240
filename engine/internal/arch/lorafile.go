package arch

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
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
	adapter := &Adapter{source: path, deltas: map[string]delta{}}
	err = Attempt(func() {
		switch {
		case !exists(file) || filepath.Ext(file) != ".json":
			fail("it must be a folder with PEFT's %s, or Doppler's JSON manifest", peftConfigFile)
		case filepath.Base(file) == peftConfigFile:
			adapter.readPEFT(file)
		default:
			adapter.readDoppler(file)
		}
		if len(adapter.deltas) == 0 {
			fail("it holds no tensors")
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
		fail("the path %q leaves the folder %s", name, folder)
	}
	return filepath.Join(folder, name)
}

// readTensors copies a small safetensors file into memory.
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
	halfName      = regexp.MustCompile(`^(?:base_model\.model\.)?(.+)\.(?i:lora_([ab]))(?:\.default)?(?:\.weight)?$`)
	dopplerModule = regexp.MustCompile(`(?i)^layers?\.(\d+)\.(q|k|v|o|gate|up|down|gate_?up)(?:_proj)?$`)
)

// pair joins each module's halves. scale gives the factor for a module of that rank.
func (a *Adapter) pair(tensors map[string]*weights.Tensor, scale func(module string, rank int) float64) {
	halves := map[string]delta{}
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		match, t := halfName.FindStringSubmatch(name), tensors[name]
		if match == nil || len(t.Shape) != 2 || t.Size() == 0 {
			fail("the tensor %s, of shape %v, is not the lora_A or lora_B matrix of a linear module; merge this adapter with PEFT instead", name, t.Shape)
		}
		d := halves[match[1]]
		if strings.EqualFold(match[2], "a") {
			d.down = t
		} else {
			d.up = t
		}
		halves[match[1]] = d
	}
	for _, module := range slices.Sorted(maps.Keys(halves)) {
		d := halves[module]
		if d.down == nil || d.up == nil {
			fail("%s has only one of lora_A and lora_B", module)
		}
		if d.down.Rows() != d.up.Columns() {
			fail("%s has halves of %v and %v, but needs [rank, in] and [out, rank]", module, d.down.Shape, d.up.Shape)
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
			a.put(layer+"gate", delta{d.down, d.up.RowRange(0, rows/2), d.scale})
			a.put(layer+"up", delta{d.down, d.up.RowRange(rows/2, rows), d.scale})
			return
		}
		module = layer + kind + "_proj"
	}
	if _, ok := a.deltas[module]; ok {
		fail("it changes %s twice", module)
	}
	a.deltas[module] = d
}

// peftVariants are the keys that, when set, make an adapter compute something other than plain LoRA.
var peftVariants = []string{
	"use_dora", "use_qalora", "use_bdlora", "lora_bias", "modules_to_save", "layer_replication", "trainable_token_indices",
	"target_parameters", "alora_invocation_tokens", "arrow_config",
}

func (a *Adapter) readPEFT(file string) {
	var config struct {
		Type         string          `json:"peft_type"`
		Rank         int             `json:"r"`
		Alpha        *float64        `json:"lora_alpha"`
		Stabilised   bool            `json:"use_rslora"`
		RankPattern  map[string]int  `json:"rank_pattern"`
		AlphaPattern json.RawMessage `json:"alpha_pattern"`
		Start        any             `json:"init_lora_weights"`
	}
	var all map[string]any
	check(jsonfile.Read(file, &config))
	check(jsonfile.Read(file, &all))
	if config.Type != "LORA" || config.Alpha == nil {
		fail("%s has peft_type %q and lora_alpha %s, but needs LORA and a number", peftConfigFile, config.Type, show(config.Alpha))
	}
	for _, key := range peftVariants {
		if value := show(all[key]); value != "null" && value != "false" && value != "[]" {
			fail("%s has %s = %s, which is not supported; merge this adapter with PEFT instead", peftConfigFile, key, value)
		}
	}
	if start, ok := config.Start.(string); ok && !slices.Contains([]string{"gaussian", "eva", "orthogonal"}, start) {
		fail("%s has init_lora_weights = %q, which changes the base weights; have PEFT convert the adapter to plain LoRA", peftConfigFile, start)
	}

	a.pair(readTensors(filepath.Join(filepath.Dir(file), "adapter_model.safetensors")), func(module string, rank int) float64 {
		if rank != config.Rank && len(config.RankPattern) == 0 {
			fail("%s has rank %d, but %s says %d", module, rank, peftConfigFile, config.Rank)
		}
		alpha := alphaFor(module, config.AlphaPattern, *config.Alpha)
		if config.Stabilised {
			return alpha / math.Sqrt(float64(rank))
		}
		return alpha / float64(rank)
	})
}

// alphaFor returns the value of the first pattern, in the file's order, that matches the end of a module's name.
func alphaFor(module string, patterns json.RawMessage, fallback float64) float64 {
	decoder := json.NewDecoder(bytes.NewReader(patterns))
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return fallback
	}
	for decoder.More() {
		pattern, err := decoder.Token()
		check(err)
		var alpha float64
		matches, err := regexp.MatchString(fmt.Sprintf(`^(.*\.)?(%s)$`, pattern), module)
		if err = cmp.Or(err, decoder.Decode(&alpha)); err != nil {
			fail("%s: alpha_pattern %q: %w", peftConfigFile, pattern, err)
		}
		if matches {
			return alpha
		}
	}
	return fallback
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
		fail("the manifest has rank %d and alpha %v, but both must be positive", manifest.Rank, manifest.Alpha)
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
			fail("the checksumAlgorithm is %q, but only sha256 is supported", algorithm)
		}
		sum := sha256.Sum256(content)
		if found := hex.EncodeToString(sum[:]); !strings.EqualFold(found, strings.TrimPrefix(manifest.Checksum, "sha256:")) {
			fail("its weights have the checksum %s, but the manifest says %s", found, manifest.Checksum)
		}
	}
	a.pair(tensors, func(module string, rank int) float64 {
		if rank != manifest.Rank {
			fail("%s has rank %d, but the manifest says %d", module, rank, manifest.Rank)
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
			fail("the tensor %s has neither data nor base64; a url or a browser's opfsPath is not read", t.Name)
		}
		if cmp.Or(t.Dtype, "f32") != "f32" || len(t.Shape) != 2 || slices.Min(t.Shape) < 1 || slices.Max(t.Shape) > maxCount ||
			len(data) != 4*t.Shape[0]*t.Shape[1] {
			fail("the tensor %s has dtype %q, shape %v and %d bytes, but must be a whole f32 matrix", t.Name, t.Dtype, t.Shape, len(data))
		}
		tensors[t.Name], content = weights.FromBytes(t.Name, weights.F32, data, t.Shape...), append(content, data...)
	}
	return tensors, content
}
