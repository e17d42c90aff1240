package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/rdrr"
	"github.com/dopplernb/dopplernb/engine/internal/hub"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
	"github.com/dopplernb/dopplernb/engine/internal/tokenizer"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
	"github.com/dopplernb/dopplernb/internal/paths"
)

const (
	adapterConfigFile = "adapter_config.json"
	modulesFile       = "modules.json" // of sentence-transformers
)

// Options adjust Fetch.
type Options struct {
	// Subfolder is used if the source has it, as "vae" is in a diffusers pipeline.
	Subfolder string
	// Accept, if set, sees a Hub model's config.json and can refuse it before its weights are downloaded.
	Accept func(config []byte) error
	// Choose, if set, picks the files of a Hub source that is no model. Its path may then hold a colon.
	Choose func(Folder) ([]string, error)
	// Progress is called on the caller's goroutine while files download.
	Progress func(hub.Progress)
	// Warn hears of long waits for the Hub, and of a cached copy that stands in for a download.
	Warn func(message string)
}

// Folder is the one that a source names, or in which it names a file.
type Folder struct {
	Path  string   // where its files are, once they are downloaded
	Names []string // of the files below it
	Entry string   // the file that the source names, if any
	// Peek downloads a small file that says which others are needed.
	Peek func(name string) error
}

// Fetch returns the absolute path of a model or an adapter, downloading what is needed. A source is a
// local path or else a Hub id, owner/name[/path][:quantisation][@revision], or an old one with no owner.
// The path of a Hub model holds its commit.
func Fetch(ctx context.Context, source string, options Options) (string, error) {
	if source == "" {
		return "", errors.New("the source is empty; give a Hub id such as HuggingFaceTB/SmolLM2-135M-Instruct, a folder or a GGUF file")
	}
	local, err := filepath.Abs(paths.ExpandHome(source))
	if err != nil {
		return "", err
	}
	if _, err = os.Stat(local); err == nil {
		if info, err := os.Stat(filepath.Join(local, options.Subfolder)); err == nil && info.IsDir() {
			return filepath.Join(local, options.Subfolder), nil
		}
		return local, nil
	} else if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
		return "", err
	}

	id, revision, _ := strings.Cut(source, "@")
	var tag string
	if options.Choose == nil {
		id, tag, _ = strings.Cut(id, ":")
	}
	if tag == "" { // the other order is as natural
		revision, tag, _ = strings.Cut(revision, ":")
	}
	parts := append(strings.SplitN(strings.TrimSuffix(id, "/"), "/", 3), "", "")
	repository := parts[0] + "/" + parts[1]
	bare := !strings.Contains(id, "/")
	if bare {
		repository = id
	}
	namesFile := isModelFile(repository) || bare && (weights.IsFile(id) || path.Ext(id) == ".json")
	if !hub.IsRepository(repository) || namesFile {
		return "", fmt.Errorf("%s does not exist, and %q is not a Hub id such as HuggingFaceTB/SmolLM2-135M-Instruct: %w", local, source, fs.ErrNotExist)
	}
	client := hub.FromEnvironment()
	client.Progress, client.Warn = options.Progress, options.Warn
	var result string
	err = client.Fetch(ctx, repository, revision, func(snapshot *hub.Snapshot) (err error) {
		result, err = (&selection{snapshot, parts[2], options}).download(ctx, tag)
		return err
	})
	// A name with no owner, or one whose owner is a folder here, is as likely a path, mistyped.
	if _, missing := os.Stat(parts[0]); err != nil && ctx.Err() == nil && (bare || missing == nil) {
		return "", fmt.Errorf("%s: %w, so it was taken for a Hub id: %w", local, fs.ErrNotExist, err)
	}
	return result, err
}

func isModelFile(name string) bool {
	return strings.HasSuffix(name, ".gguf") || strings.HasSuffix(name, ".safetensors")
}

// selection chooses, in one folder of a snapshot, the files that make a model.
type selection struct {
	snapshot *hub.Snapshot
	folder   string
	options  Options
}

// names returns the files below a subfolder, relative to it.
func (s *selection) names(subfolder string) []string {
	prefix := strings.TrimPrefix(path.Join(".", s.folder, subfolder)+"/", "./")
	var names []string
	for _, name := range s.snapshot.Names() {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			names = append(names, rest)
		}
	}
	return names
}

func (s *selection) has(name string) bool { return s.snapshot.Has(path.Join(s.folder, name)) }

func (s *selection) get(ctx context.Context, names ...string) error {
	full := make([]string, len(names))
	for i, name := range names {
		full[i] = path.Join(s.folder, name)
	}
	return s.snapshot.Download(ctx, full...)
}

func (s *selection) path(name string) string { return s.snapshot.Path(path.Join(s.folder, name)) }

// peek downloads a small file that says which others are needed, and returns its path.
func (s *selection) peek(ctx context.Context, name string) (string, error) {
	return s.path(name), s.snapshot.DownloadQuietly(ctx, path.Join(s.folder, name))
}

// download returns the path to open.
func (s *selection) download(ctx context.Context, tag string) (string, error) {
	var entry string // a file that the source names
	if s.snapshot.Has(s.folder) {
		s.folder, entry = path.Split(s.folder)
	} else if len(s.names(s.options.Subfolder)) > 0 {
		s.folder = path.Join(s.folder, s.options.Subfolder)
	} else if len(s.names("")) == 0 {
		return "", fmt.Errorf("it has no file or folder %q", s.folder)
	}
	var names []string
	var err error
	switch plain := entry == "" && s.hasSafetensors(); {
	case s.options.Choose != nil:
		peek := func(name string) error { return s.snapshot.DownloadQuietly(ctx, path.Join(s.folder, name)) }
		names, err = s.options.Choose(Folder{Path: s.path(""), Names: s.names(""), Entry: entry, Peek: peek})
	case tag == "" && gguf.IsDraft(entry): // it is never chosen, but it may be named
		names = gguf.Parts(entry)
	case tag != "", strings.HasSuffix(entry, ".gguf"), entry == "" && !plain && gguf.Any(s.names("")):
		candidates := s.names("")
		if entry != "" {
			candidates = []string{entry}
		}
		if names, err = gguf.Choose(candidates, tag); err == nil {
			entry = names[0]
		}
	case entry == rdrr.ManifestFile, entry == "" && !plain && s.has(rdrr.ManifestFile):
		names, err = s.rdrrFiles(ctx)
	default:
		names, err = s.transformersFiles(ctx, entry)
	}
	if err != nil {
		return "", err
	}
	return s.path(entry), s.get(ctx, names...)
}

// hasSafetensors does not go by config.json, which many repositories of GGUF files also have.
func (s *selection) hasSafetensors() bool {
	return slices.ContainsFunc(s.topNames(), func(name string) bool { return strings.HasSuffix(name, ".safetensors") })
}

func (s *selection) topNames() []string {
	return slices.DeleteFunc(s.names(""), func(name string) bool { return strings.Contains(name, "/") })
}

func (s *selection) rdrrFiles(ctx context.Context) ([]string, error) {
	if _, err := s.peek(ctx, rdrr.ManifestFile); err != nil {
		return nil, err
	}
	return rdrr.Files(s.path(""))
}

// transformersFiles puts the weights last, so that a cached model that has them has everything.
func (s *selection) transformersFiles(ctx context.Context, entry string) ([]string, error) {
	if s.has(configFile) && s.options.Accept != nil {
		file, err := s.peek(ctx, configFile)
		if err != nil {
			return nil, err
		}
		config, err := jsonfile.Bytes(file)
		if err != nil {
			return nil, err
		}
		if err := s.options.Accept(config); err != nil {
			return nil, err
		}
	}
	if entry == "" && !s.has(configFile) && !s.has(adapterConfigFile) {
		return nil, noConfig(path.Join("the repository", s.folder), s.names(""))
	}
	moduleFiles, err := s.moduleFiles(ctx)
	if err != nil {
		return nil, err
	}
	names := slices.Concat(chat.Files(), moduleFiles, []string{
		configFile, generationFile, tokenizer.File, adapterConfigFile, modulesFile,
		"sentence_bert_config.json", "config_sentence_transformers.json", "preprocessor_config.json", "processor_config.json",
	})
	names = slices.DeleteFunc(names, func(name string) bool { return !s.has(name) })
	for _, name := range s.textFiles() {
		// A cache may hold a model without these, and offline it still opens.
		if !slices.Contains(names, name) && s.snapshot.Obtainable(path.Join(s.folder, name)) {
			names = append(names, name)
		}
	}
	if entry == "" {
		if entry, err = weights.EntryFile(s.topNames()); err != nil {
			return nil, err
		}
	}
	names = s.withOwnAdapter(names, entry)
	if !weights.IsIndex(entry) {
		return append(names, entry), nil
	}
	file, err := s.peek(ctx, entry)
	if err != nil {
		return nil, err
	}
	index, err := weights.ReadIndex(file)
	return append(names, index.Shards()...), err
}

// textFiles returns the tokenizer's files, and sentence-transformers' settings for it under any of their names.
func (s *selection) textFiles() []string {
	names := tokenizer.Files(s.has)
	for _, name := range s.topNames() {
		if strings.HasPrefix(name, "sentence_") && strings.HasSuffix(name, "_config.json") {
			names = append(names, name)
		}
	}
	return names
}

// moduleFiles returns the files that sentence-transformers' pooling and dense modules may have.
func (s *selection) moduleFiles(ctx context.Context) ([]string, error) {
	if !s.has(modulesFile) {
		return nil, nil
	}
	file, err := s.peek(ctx, modulesFile)
	if err != nil {
		return nil, err
	}
	var modules []struct{ Path string }
	err = jsonfile.Read(file, &modules)
	var names []string
	for _, module := range modules {
		if path.Clean(module.Path) == "." {
			continue
		}
		tensors := path.Join(module.Path, "model.safetensors")
		if !s.has(tensors) {
			tensors = path.Join(module.Path, "pytorch_model.bin")
		}
		names = append(names, path.Join(module.Path, configFile), tensors)
	}
	return names, err
}
