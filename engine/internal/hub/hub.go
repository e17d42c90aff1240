// Package hub downloads models from the Hugging Face Hub into the cache that huggingface_hub uses.
//
// A repository's folder in that cache holds blobs/HASH for each file's contents,
// snapshots/COMMIT/NAME as links to the blobs, and refs/REVISION with a commit's hash. To those
// we add dopplernb-names-v1/COMMIT, which lists all the files of a commit, downloaded or not.
package hub

import (
	"cmp"
	"context"
	"crypto/rand"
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
	"time"

	"github.com/dopplernb/dopplernb/internal/paths"
)

// Client talks to one Hub and fills one cache.
type Client struct {
	Endpoint string
	Cache    string
	Token    string // sent to Endpoint's host and to no other
	Offline  bool
	// Patience is how long the Hub may stay silent before a request counts as failed.
	Patience time.Duration
	// Pause is the wait before a first retry. Each further retry waits twice as long.
	Pause time.Duration
	// Progress, if set, is called on the caller's goroutine while files download.
	Progress func(Progress)
	// Warn, if set, hears of long waits, and of a cached copy that stands in for a download.
	Warn func(message string)

	hurried bool // there is a cached copy, which is better than a long wait
}

func (c *Client) warn(format string, arguments ...any) {
	if c.Warn != nil {
		c.Warn(fmt.Sprintf(format, arguments...))
	}
}

// Progress says how far a download is. Done and Total count the bytes of all its files.
type Progress struct {
	File        string
	Done, Total int64
}

// FromEnvironment returns the client that huggingface_hub's variables and its saved login describe.
func FromEnvironment() *Client {
	caches := cmp.Or(pathVariable("XDG_CACHE_HOME"), paths.ExpandHome("~/.cache"))
	home := cmp.Or(pathVariable("HF_HOME"), filepath.Join(caches, "huggingface"))
	c := &Client{
		Endpoint: strings.TrimRight(cmp.Or(os.Getenv("HF_ENDPOINT"), "https://huggingface.co"), "/"),
		Cache:    cmp.Or(pathVariable("HF_HUB_CACHE"), pathVariable("HUGGINGFACE_HUB_CACHE"), filepath.Join(home, "hub")),
		Token:    cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")),
		Offline:  isOn(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
		Patience: 30 * time.Second,
		Pause:    500 * time.Millisecond,
	}
	if c.Token == "" {
		saved, _ := os.ReadFile(cmp.Or(pathVariable("HF_TOKEN_PATH"), filepath.Join(home, "token"))) // most users have none
		c.Token = string(saved)
	}
	if c.Token = strings.TrimSpace(c.Token); isOn(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		c.Token = ""
	}
	if seconds, err := strconv.ParseInt(os.Getenv("HF_HUB_DOWNLOAD_TIMEOUT"), 10, 32); err == nil && seconds > 0 {
		c.Patience = time.Duration(seconds) * time.Second
	}
	return c
}

func isOn(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}

func pathVariable(name string) string { return paths.ExpandHome(os.ExpandEnv(os.Getenv(name))) }

var (
	repositoryPattern = regexp.MustCompile(`^(\w[\w.-]*/)?\w[\w.-]*$`)
	commitPattern     = regexp.MustCompile(`^[0-9a-f]{40}$`)
	hashPattern       = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)
)

// IsRepository reports whether id has the form owner/name, or is a bare name such as gpt2, which the Hub redirects.
func IsRepository(id string) bool {
	return repositoryPattern.MatchString(id) && !strings.Contains(id, "..") && !strings.Contains(id, "--")
}

// Snapshot is one commit of a repository.
type Snapshot struct {
	// Folder is where its downloaded files are.
	Folder string

	client     *Client
	repository string
	commit     string
	files      map[string]remoteFile
	offline    bool // it was read from the cache, and nothing can be downloaded
}

// remoteFile is a file as the Hub lists it. Its hash is a SHA-256, or Git's SHA-1 of a small file.
type remoteFile struct {
	name, hash string
	size       int64
}

// Fetch finds the commit that revision names, and calls choose to download the files it needs. An empty
// revision is main. If the Hub cannot be asked, or refuses the listing or a download,
// choose is called with only the files that are cached.
func (c *Client) Fetch(ctx context.Context, repository, revision string, choose func(*Snapshot) error) error {
	revision = cmp.Or(revision, "main")
	if !IsRepository(repository) || !filepath.IsLocal(revision) {
		return fmt.Errorf("%s@%s is not a Hub id of the form owner/name@revision", repository, revision)
	}
	cached := c.cachedSnapshot(repository, revision)
	first := *c
	first.hurried = cached != nil
	err := first.fetch(ctx, repository, revision, cached, choose)
	// The cached copy would not do, so the wait that the Hub asked for is worth it after all.
	if passing, ok := errors.AsType[passingError](err); ok && first.hurried && passing.isWorthWaiting(c) {
		if err := c.wait(ctx, passing.wait); err != nil {
			return err
		}
		return c.fetch(ctx, repository, revision, cached, choose)
	}
	return err
}

func (c *Client) fetch(
	ctx context.Context, repository, revision string, cached *Snapshot, choose func(*Snapshot) error,
) error {
	var current *Snapshot
	err := errors.New("HF_HUB_OFFLINE is set; unset it to download")
	if !c.Offline {
		current, err = c.currentSnapshot(ctx, repository, revision)
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && cached == nil:
		return fmt.Errorf("%s@%s is not in the cache at %s, and %w", repository, revision, c.Cache, err)
	case err != nil:
		if missing := choose(cached); missing != nil {
			return fmt.Errorf("the cached copy of %s is incomplete (%w), and %w", repository, missing, err)
		}
		return nil
	}
	if err := choose(current); err != nil {
		if !errors.As(err, new(downloadError)) || ctx.Err() != nil || cached == nil || choose(cached) != nil {
			return fmt.Errorf("%s: %w", repository, err)
		}
		c.warn("%s: using the cached copy of commit %.7s, after a failure in %v", repository, cached.commit, err)
		return nil
	}
	current.saveNames()
	// Moving the reference last keeps an older, whole snapshot in use after a broken download.
	if revision == current.commit || cached != nil && cached.commit == current.commit {
		return nil
	}
	return replaceFile(c.path(repository, "refs", revision), func(temporary string) error {
		return os.WriteFile(temporary, []byte(current.commit), 0o666)
	})
}

func folderName(repository string) string {
	return "models--" + strings.ReplaceAll(repository, "/", "--")
}

func (c *Client) path(repository string, parts ...string) string {
	return filepath.Join(c.Cache, folderName(repository), filepath.Join(parts...))
}

func (c *Client) newSnapshot(repository, commit string) *Snapshot {
	return &Snapshot{
		Folder: c.path(repository, "snapshots", commit),
		client: c, repository: repository, commit: commit, files: map[string]remoteFile{},
	}
}

// cachedSnapshot returns nil if the cache has no file of this revision.
func (c *Client) cachedSnapshot(repository, revision string) *Snapshot {
	commit := revision
	if saved, err := os.ReadFile(c.path(repository, "refs", revision)); err == nil {
		commit = strings.TrimSpace(string(saved))
	}
	if !commitPattern.MatchString(commit) {
		return nil
	}
	s := c.newSnapshot(repository, commit)
	err := fs.WalkDir(os.DirFS(s.Folder), ".", func(name string, _ fs.DirEntry, err error) error {
		if info, broken := os.Stat(s.Path(name)); broken == nil && info.Mode().IsRegular() {
			s.files[name] = remoteFile{name: name, size: info.Size()}
		}
		return err
	})
	if err != nil || len(s.files) == 0 {
		return nil
	}
	s.offline = true
	names, _ := os.ReadFile(s.namesPath()) // a cache that Python filled has none
	for name := range strings.SplitSeq(string(names), "\n") {
		if name != "" && !s.Has(name) {
			s.files[name] = remoteFile{name: name}
		}
	}
	return s
}

func (s *Snapshot) namesPath() string {
	return s.client.path(s.repository, "dopplernb-names-v1", s.commit)
}

// saveNames lets a source mean the same files offline. Without the list, the one quantisation
// that happens to be cached would pass for the repository's only model.
func (s *Snapshot) saveNames() {
	if _, err := os.Stat(s.namesPath()); err != nil {
		_ = replaceFile(s.namesPath(), func(temporary string) error { // a shared cache may be read-only
			return os.WriteFile(temporary, []byte(strings.Join(s.Names(), "\n")), 0o666)
		})
	}
}

// Names returns the snapshot's files, sorted, with slashes between folders.
func (s *Snapshot) Names() []string { return slices.Sorted(maps.Keys(s.files)) }

// Has reports whether Names lists name.
func (s *Snapshot) Has(name string) bool {
	_, ok := s.files[name]
	return ok
}

// Obtainable reports whether Download can give a file: offline, only one that is in the cache.
func (s *Snapshot) Obtainable(name string) bool {
	file, ok := s.files[name]
	return ok && (!s.offline || hasSize(s.Path(name), file.size))
}

// Path returns where a file is once it is downloaded.
func (s *Snapshot) Path(name string) string { return filepath.Join(s.Folder, name) }

// replaceFile has create make a file under a temporary name, and then moves it to path in one step.
func replaceFile(path string, create func(temporary string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), "."+rand.Text())
	defer os.Remove(temporary)
	if err := create(temporary); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
