package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/dopplernb/dopplernb/engine/internal/arch"
	"github.com/dopplernb/dopplernb/engine/internal/backend"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint"
	"github.com/dopplernb/dopplernb/engine/internal/hub"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/internal/runner"
)

// Load readies a model on a device. The source is a Hugging Face id (owner/repo, with @revision or :Q4_K_M if wanted),
// a checkpoint's folder, a .gguf file or an RDRR folder. Loads of the same files share their weights.
//
// With no Backend, it takes the one in DOPPLERNB_BACKEND, else a hardware GPU, else the CPU.
func Load(ctx context.Context, source string, options ...Option) (*Model, error) {
	return load(ctx, source, options, func(s *settings) (*files, error) {
		path, err := s.fetch(ctx, source, checkpoint.Options{Accept: func(config []byte) error { return arch.Accept(config, s.overrides) }})
		if err != nil {
			return nil, err
		}
		return shareFiles(stamp(path), func() (*files, error) { return openFiles(path) })
	})
}

// load is Load for the files that open returns.
func load(ctx context.Context, source string, options []Option, open func(*settings) (*files, error)) (*Model, error) {
	s := &settings{}
	if err := s.take(inLoad, options); err != nil {
		return nil, err
	}
	// The device comes up while the files are read. If it fails, the model's own attempt says why.
	go func(v variant) { _, _ = v.open() }(s.variant)
	files, err := open(s)
	if err != nil {
		return nil, err
	}
	defer files.release()
	for _, warning := range files.Warnings {
		s.warn(warning)
	}
	held := &holdings{files: files, pools: map[backend.Device]*runner.Pool{}}
	f := &family{name: source, holdings: held}
	stop := runner.Watch(f, held.close)
	free := func() {
		stop()
		held.close()
	}
	m, err := f.derive(ctx, nil, s)
	if err == nil {
		err = m.prepare(ctx)
	}
	if err != nil {
		free()
		return nil, fmt.Errorf("loading %s: %w", source, err)
	}
	m.free = free
	return m, nil
}

// CacheFolder is where downloads go: the standard Hugging Face cache, which HF_HOME and HF_HUB_CACHE move.
func CacheFolder() string { return hub.FromEnvironment().Cache }

// prepare uploads the weights and compiles the plans that most calls use, for as long as the model lives.
func (m *Model) prepare(ctx context.Context) error {
	for _, phase := range m.phases() {
		plan, err := m.runner.Plan(ctx, phase, []string{m.output()}, false)
		if err != nil {
			return err
		}
		m.runner.Pool.Pin(plan)
	}
	return nil
}

// fetch returns the local path of a source, after any download.
func (v *variant) fetch(ctx context.Context, source string, options checkpoint.Options) (string, error) {
	options.Progress = func(p hub.Progress) { v.report(Progress{Task: p.File, Unit: "bytes", Done: p.Done, Total: p.Total}) }
	return checkpoint.Fetch(ctx, source, options)
}

// family is a loaded model and its variants. When none of them can be reached any more, its holdings are closed.
type family struct {
	name string
	*holdings
}

// holdings is what a family has open.
type holdings struct {
	files *files

	lock   sync.Mutex
	pools  map[backend.Device]*runner.Pool
	closed bool
}

func (h *holdings) pool(device backend.Device) (*runner.Pool, error) {
	h.lock.Lock()
	defer h.lock.Unlock()
	if h.closed {
		return nil, ErrClosed
	}
	if h.pools[device] == nil {
		h.files.retain()
		h.pools[device] = runner.NewPool(device, h.files.release)
	}
	return h.pools[device], nil
}

func (h *holdings) close() {
	h.lock.Lock()
	defer h.lock.Unlock()
	h.closed = true
	for _, pool := range h.pools {
		pool.Close()
	}
}

// files is an open checkpoint. Devices know a weight by its pointer, so models that share files share device memory.
type files struct {
	*checkpoint.Checkpoint
	pooling *arch.Pooling
	isVAE   bool

	key   string
	users int // guarded by opened
}

var opened = struct {
	sync.Mutex
	files map[string]*files
}{files: map[string]*files{}}

// shareFiles returns the files that a key stands for, which must be released. Their first user opens them.
func shareFiles(key string, open func() (*files, error)) (*files, error) {
	opened.Lock()
	defer opened.Unlock()
	if opened.files[key] == nil {
		f, err := open()
		if err != nil {
			return nil, err
		}
		f.key, opened.files[key] = key, f
	}
	opened.files[key].users++
	return opened.files[key], nil
}

func openFiles(path string) (*files, error) {
	c, err := checkpoint.Open(path)
	if err != nil {
		return nil, err
	}
	pooling, err := arch.ReadPooling(c.Path)
	if err != nil {
		_ = c.Close() // the other error is the one to report
		return nil, err
	}
	return &files{Checkpoint: c, pooling: pooling}, nil
}

// stamp identifies a file, or the model's files in a folder, as they are now: a checkpoint that was saved again is another one.
func stamp(path string) string {
	key := []byte(path)
	for _, name := range append(modelFiles(path, 1), path) { // an embedding model's pooling and dense layers are in subfolders
		if info, err := os.Stat(name); err == nil && !info.IsDir() {
			key = fmt.Appendln(key, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return string(key)
}

// modelFiles lists the files that a model may be read from, in a folder and in so many levels below it.
func modelFiles(folder string, levels int) (names []string) {
	entries, _ := os.ReadDir(folder) // a file has none, and opening the model reports any other fault
	for _, entry := range entries {
		switch name := filepath.Join(folder, entry.Name()); filepath.Ext(name) {
		case ".json", ".safetensors", ".gguf", ".bin", ".jinja":
			names = append(names, name)
		default:
			if levels > 0 && entry.IsDir() {
				names = append(names, modelFiles(name, levels-1)...)
			}
		}
	}
	return names
}

// path returns the kernel path that an RDRR manifest describes, or nil.
func (f *files) path() (*kernelpath.Path, error) {
	if f.Manifest == nil {
		return nil, nil
	}
	var manifest struct{ Inference json.RawMessage }
	if err := jsonfile.Decode(f.Manifest, &manifest); err != nil {
		return nil, err
	}
	path, err := kernelpath.FromManifest(manifest.Inference)
	if err != nil {
		return nil, fmt.Errorf("the manifest's execution steps: %w; Path(\"fast\") runs the model without them", err)
	}
	return path, nil
}

func (f *files) retain() {
	opened.Lock()
	defer opened.Unlock()
	f.users++
}

func (f *files) release() {
	opened.Lock()
	defer opened.Unlock()
	if f.users--; f.users == 0 {
		delete(opened.files, f.key)
		_ = f.Close() // unmapping fails only for a bad address
	}
}
