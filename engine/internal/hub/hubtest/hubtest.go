// Package hubtest is a local stand-in for the Hugging Face Hub, for tests.
//
// Like the public Hub, it lists files in pages and redirects large ones to another host.
package hubtest

import (
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Repository is the one repository that a Hub has.
const Repository = "owner/model"

// OldName has no owner, and is redirected to Repository, as gpt2 is to openai-community/gpt2.
const OldName = "old-model"

const (
	largeSize = 1000 // from which a file is kept on the other host
	pageSize  = 3
)

// Hub serves one repository. Change its fields only between requests.
type Hub struct {
	*httptest.Server
	Files map[string]string
	// HideHashes masks the hashes of large files in listings, as the Hub does for a gated repository.
	HideHashes bool
	// Intercept, if set, sees every request to either host first, and reports whether it answered.
	Intercept func(http.ResponseWriter, *http.Request) bool

	storage   *httptest.Server
	lock      sync.Mutex
	downloads []string
}

// New starts a Hub, and points the Hugging Face variables at it and at an empty cache.
func New(t *testing.T, files map[string]string) *Hub {
	h := &Hub{Files: files}
	api := http.NewServeMux()
	api.HandleFunc("/api/models/"+Repository+"/revision/{revision}", h.revision)
	api.HandleFunc("/api/models/"+Repository+"/tree/{commit}", h.tree)
	api.HandleFunc("/"+Repository+"/resolve/{commit}/{name...}", h.resolve)
	for _, pattern := range []string{"/api/models/" + OldName + "/", "/" + OldName + "/"} {
		api.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, strings.Replace(r.RequestURI, OldName, Repository, 1), http.StatusTemporaryRedirect)
		})
	}
	h.Server = h.start(t, api.ServeHTTP)
	h.storage = h.start(t, func(w http.ResponseWriter, r *http.Request) { h.send(w, r, r.URL.Path[1:]) })

	for _, name := range strings.Fields(`HF_HUB_CACHE HUGGINGFACE_HUB_CACHE HF_TOKEN HUGGING_FACE_HUB_TOKEN HF_TOKEN_PATH
		HF_HUB_OFFLINE TRANSFORMERS_OFFLINE HF_HUB_DISABLE_IMPLICIT_TOKEN HF_HUB_DOWNLOAD_TIMEOUT`) {
		t.Setenv(name, "")
	}
	t.Setenv("HF_HOME", t.TempDir())
	t.Setenv("HF_ENDPOINT", h.URL)
	return h
}

func (h *Hub) start(t *testing.T, handle http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if h.Intercept == nil || !h.Intercept(w, r) {
			handle(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

// Commit returns the hash of the present files.
func (h *Hub) Commit() string { return fmt.Sprintf("%x", sha1.Sum(fmt.Append(nil, h.Files))) }

// Downloads returns the files that were sent since it was last called, each with any range that was asked for.
func (h *Hub) Downloads() []string {
	h.lock.Lock()
	defer h.lock.Unlock()
	downloads := h.downloads
	h.downloads = nil
	return downloads
}

// Hash returns the name of a file's blob.
func Hash(contents string) string {
	if len(contents) >= largeSize {
		return fmt.Sprintf("%x", sha256.Sum256([]byte(contents)))
	}
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(contents), contents)))
}

func (h *Hub) revision(w http.ResponseWriter, r *http.Request) {
	if !slices.Contains([]string{"main", "refs/pr/1", h.Commit()}, r.PathValue("revision")) {
		w.Header().Set("X-Error-Code", "RevisionNotFound")
		http.NotFound(w, r)
		return
	}
	fmt.Fprintf(w, `{"id": %q, "sha": %q}`, Repository, h.Commit())
}

func (h *Hub) tree(w http.ResponseWriter, r *http.Request) {
	entries := []map[string]any{{"type": "directory", "path": "folder", "oid": Hash("")}}
	for _, name := range slices.Sorted(maps.Keys(h.Files)) {
		contents := h.Files[name]
		entry := map[string]any{"type": "file", "path": name, "size": len(contents), "oid": Hash(contents)}
		if hash := Hash(contents); len(contents) >= largeSize {
			if h.HideHashes {
				hash = strings.Repeat("*", len(hash))
			}
			entry["oid"], entry["lfs"] = Hash("a pointer"), map[string]any{"oid": hash}
		}
		entries = append(entries, entry)
	}
	start, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
	if start+pageSize < len(entries) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?cursor=%d>; rel="next"`, h.URL, r.URL.Path, start+pageSize))
	}
	_ = json.NewEncoder(w).Encode(entries[start:min(start+pageSize, len(entries))]) // the client sees any failure
}

func (h *Hub) resolve(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	if contents := h.Files[name]; len(contents) >= largeSize {
		w.Header().Set("X-Linked-Etag", strconv.Quote(Hash(contents)))
		http.Redirect(w, r, h.storage.URL+"/"+name, http.StatusFound)
		return
	}
	h.send(w, r, name)
}

func (h *Hub) send(w http.ResponseWriter, r *http.Request, name string) {
	h.lock.Lock()
	h.downloads = append(h.downloads, strings.TrimSpace(name+" "+r.Header.Get("Range")))
	h.lock.Unlock()
	http.ServeContent(w, r, name, time.Time{}, strings.NewReader(h.Files[name]))
}
