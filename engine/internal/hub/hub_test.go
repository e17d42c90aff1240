package hub

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/hub/hubtest"
)

const (
	small, large = "folder/a #1?.json", "model.safetensors"
	largeSize    = 3 << 20
)

type fixture struct {
	*testing.T
	*hubtest.Hub
	*Client
}

func newFixture(t *testing.T) fixture {
	var numbers strings.Builder
	for i := 0; numbers.Len() < largeSize; i++ {
		fmt.Fprintln(&numbers, i)
	}
	server := hubtest.New(t, map[string]string{small: "hello\n", large: numbers.String()[:largeSize], "empty": "", "README.md": "unwanted"})
	client := FromEnvironment()
	client.Pause = 0
	return fixture{t, server, client}
}

func (f fixture) fetch(ctx context.Context, revision string) (folder string, err error) {
	err = f.Fetch(ctx, hubtest.Repository, revision, func(s *Snapshot) error {
		folder = s.Folder
		return s.Download(ctx, small, "empty", large)
	})
	return folder, err
}

func (f fixture) read(parts ...string) string {
	data, err := os.ReadFile(filepath.Join(parts...))
	require.NoError(f.T, err)
	return string(data)
}

// requireWhole fetches the main branch and checks the files.
func (f fixture) requireWhole() string {
	folder, err := f.fetch(f.Context(), "")
	require.NoError(f.T, err)
	require.Equal(f.T, f.Files[small], f.read(folder, small))
	require.True(f.T, f.Files[large] == f.read(folder, large))
	return folder
}

func (f fixture) requireRefused(message string) {
	_, err := f.fetch(f.Context(), "")
	require.ErrorContains(f.T, err, message)
	require.NoFileExists(f.T, f.path(hubtest.Repository, "snapshots", f.Commit(), large))
	require.NoFileExists(f.T, f.blob())
}

func (f fixture) blob() string {
	return f.path(hubtest.Repository, "blobs", hubtest.Hash(f.Files[large]))
}

// onLarge has answer see each request for the large file at the other host.
func (f fixture) onLarge(answer func(http.ResponseWriter, *http.Request) bool) {
	f.Intercept = func(w http.ResponseWriter, r *http.Request) bool { return r.URL.Path == "/"+large && answer(w, r) }
}

// sendStart promises the large file and sends only so much of it.
func (f fixture) sendStart(w http.ResponseWriter, length int) {
	w.Header().Set("Content-Length", strconv.Itoa(largeSize))
	fmt.Fprint(w, f.Files[large][:length])
	w.(http.Flusher).Flush()
}

func TestFillsTheStandardCache(t *testing.T) {
	f := newFixture(t)
	var reports []Progress
	f.Progress = func(p Progress) { reports = append(reports, p) }
	folder := f.requireWhole()

	repository := filepath.Join(os.Getenv("HF_HOME"), "hub", "models--owner--model")
	assert.Equal(t, filepath.Join(repository, "snapshots", f.Commit()), folder)
	assert.Equal(t, f.Commit(), f.read(repository, "refs", "main"))
	target, err := os.Readlink(filepath.Join(folder, small))
	require.NoError(t, err)
	assert.Equal(t, "../../../blobs/ce013625030ba8dba906f756967f9e9ca394464a", target) // from git hash-object
	assert.Equal(t, []string{small, large}, f.Downloads())
	assert.Contains(t, reports, Progress{large, 6 + 1<<20, 6 + largeSize})
	assert.Equal(t, Progress{large, 6 + largeSize, 6 + largeSize}, reports[len(reports)-1])

	reports = nil
	for _, revision := range []string{"main", "refs/pr/1", f.Commit()} {
		again, err := f.fetch(t.Context(), revision)
		require.NoError(t, err)
		assert.Equal(t, folder, again)
	}
	assert.Empty(t, reports)

	f.Files[small] = "changed"
	assert.NotEqual(t, folder, f.requireWhole())
	assert.Equal(t, []string{small}, f.Downloads(), "the new commit shares the large blob")
}

func TestCachedModelNeedsNoNetwork(t *testing.T) {
	f := newFixture(t)
	f.Offline = true
	f.requireRefused("HF_HUB_OFFLINE is set")
	f.Offline = false
	folder := f.requireWhole()

	var requests atomic.Int32
	f.Intercept = func(w http.ResponseWriter, _ *http.Request) bool {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	}
	assert.Equal(t, folder, f.requireWhole())
	f.Offline = true
	assert.Equal(t, folder, f.requireWhole())
	assert.EqualValues(t, 1, requests.Load())

	f.Offline = false
	f.Close()
	assert.Equal(t, folder, f.requireWhole())
	require.NoError(t, os.Remove(f.blob()))
	_, err := f.fetch(t.Context(), "")
	assert.ErrorContains(t, err, "is incomplete (model.safetensors has not been downloaded), and the connection to")
}

func TestBrokenUpdateLeavesTheOlderModelInUse(t *testing.T) {
	f := newFixture(t)
	older := f.requireWhole()
	f.Files[large] = strings.ToUpper("x" + f.Files[large])
	f.onLarge(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusBadGateway)
		return true
	})
	var warnings []string
	f.Warn = func(message string) { warnings = append(warnings, message) }
	for _, f.Offline = range []bool{false, true} {
		folder, err := f.fetch(t.Context(), "")
		require.NoError(t, err)
		assert.Equal(t, older, folder)
	}
	require.Len(t, warnings, 1)
	assert.Contains(t, warnings[0], "using the cached copy of commit "+filepath.Base(older)[:7])

	f.Offline = false
	require.NoError(t, os.Remove(filepath.Join(older, large)))
	f.requireRefused("502 Bad Gateway; try again later")
}

func TestAskedWaits(t *testing.T) {
	const now = "Mon, 05 Oct 2026 10:00:00 GMT"
	for want, header := range map[int]http.Header{
		0:  {"Retry-After": {"soon"}, "Ratelimit": {`"api";r=12;t=55`}},
		7:  {"Retry-After": {"7"}},
		90: {"Retry-After": {"Mon, 05 Oct 2026 10:01:30 GMT"}, "Date": {now}},
		55: {"Ratelimit": {`"pages";r=3;t=200, "api"; t=55; r=0`}, "Retry-After": {"1"}},
	} {
		assert.Equal(t, time.Duration(want)*time.Second, askedWait(&http.Response{Header: header}))
	}
}

// limit answers 429 to every request whose path holds part, until so many seconds after the first.
func (f fixture) limit(part string, seconds int) (refusals *atomic.Int32) {
	refusals = new(atomic.Int32)
	end := sync.OnceValue(func() time.Time { return time.Now().Add(time.Duration(seconds) * time.Second) })
	f.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, part) || time.Now().After(end()) {
			return false
		}
		refusals.Add(1)
		w.Header().Set("RateLimit", fmt.Sprintf(`"api";r=0;t=%d`, seconds))
		w.WriteHeader(http.StatusTooManyRequests)
		return true
	}
	return refusals
}

func TestRateLimitsAreHeeded(t *testing.T) {
	f := newFixture(t)
	refusals := f.limit("/api/", 3600)
	f.requireRefused("try again in 1h0m0s, or for a higher limit set HF_TOKEN")
	f.requireRefused("hf auth login")
	assert.EqualValues(t, 2, refusals.Load())

	refusals = f.limit("/resolve/", 1)
	older := f.requireWhole()
	assert.EqualValues(t, 1, refusals.Load())

	f.Files[small] = "changed"
	f.limit("/resolve/", 200)
	folder, err := f.fetch(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, older, folder, "a whole copy is better than a wait")

	require.NoError(t, os.Remove(filepath.Join(older, small)))
	refusals = f.limit("/api/", 1)
	assert.NotEqual(t, older, f.requireWhole())
	assert.EqualValues(t, 1, refusals.Load())
}

func TestResumesAfterACutOrASilence(t *testing.T) {
	for _, silent := range []bool{false, true} {
		f := newFixture(t)
		f.Patience = time.Second
		f.onLarge(func(w http.ResponseWriter, r *http.Request) bool {
			if r.Header.Get("Range") != "" {
				return false
			}
			if f.sendStart(w, 12345); silent {
				<-r.Context().Done()
			}
			return true
		})
		f.requireWhole()
		assert.Contains(t, f.Downloads(), large+" bytes=12345-")
	}
}

func TestResumesAfterCancellation(t *testing.T) {
	f := newFixture(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	f.Progress = func(p Progress) {
		if p.Done > 1<<20 {
			cancel()
		}
	}
	f.onLarge(func(w http.ResponseWriter, r *http.Request) bool {
		f.sendStart(w, 1<<20)
		<-r.Context().Done()
		return true
	})
	folder, err := f.fetch(ctx, "")
	require.ErrorIs(t, err, context.Canceled)
	assert.NoFileExists(t, filepath.Join(folder, large))

	f.Close() // waits for its handlers, before Intercept changes
	again := hubtest.New(t, f.Files)
	f.Hub, f.Endpoint = again, again.URL
	f.requireWhole()
	assert.Equal(t, []string{large + " bytes=1048576-"}, f.Downloads())
}

func TestStartsAgainFromABadPart(t *testing.T) {
	for _, ignoresRange := range []bool{false, true} {
		f := newFixture(t)
		require.NoError(t, os.MkdirAll(filepath.Dir(f.blob()), 0o700))
		require.NoError(t, os.WriteFile(f.blob()+".incomplete", []byte("rubbish"), 0o600))
		f.onLarge(func(_ http.ResponseWriter, r *http.Request) bool {
			if ignoresRange {
				r.Header.Del("Range")
			}
			return false
		})
		f.requireWhole()
		assert.NoFileExists(t, f.blob()+".incomplete")
	}
}

func TestWrongBytesNeverReachTheCache(t *testing.T) {
	f := newFixture(t)
	f.onLarge(func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, strings.Repeat("?", largeSize))
		return true
	})
	f.requireRefused("downloading model.safetensors: its hash is")
	assert.NoFileExists(t, f.blob()+".incomplete")

	f.onLarge(func(w http.ResponseWriter, _ *http.Request) bool {
		fmt.Fprint(w, "<html>Log in to the proxy</html>")
		return true
	})
	f.requireRefused("sent only 32 of its")
}

func TestTokenGoesToTheHubAlone(t *testing.T) {
	f := newFixture(t)
	f.Token, f.HideHashes = "secret", true
	f.Intercept = func(_ http.ResponseWriter, r *http.Request) bool {
		if "http://"+r.Host == f.URL {
			assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
		} else {
			assert.Empty(t, r.Header.Get("Authorization"))
		}
		return false
	}
	f.requireWhole()
	assert.FileExists(t, f.blob())
}

func TestRefusalsSayWhatToDo(t *testing.T) {
	f := newFixture(t)
	assert.ErrorContains(t, f.Fetch(t.Context(), "owner/typo", "", nil), "404 Not Found: check the spelling at "+f.URL+"/owner/typo")
	assert.ErrorContains(t, f.Fetch(t.Context(), hubtest.Repository, "v9", nil), "no such revision")
	assert.ErrorContains(t, f.Fetch(t.Context(), hubtest.Repository, "../../up", nil), "not a Hub id")

	f.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.Contains(r.URL.Path, "/resolve/") {
			return false
		}
		w.Header().Set("X-Error-Code", "GatedRepo")
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}
	f.requireRefused("it is gated: accept its terms at " + f.URL + "/owner/model, and set HF_TOKEN")

	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		f.Intercept = func(w http.ResponseWriter, r *http.Request) bool {
			if !strings.Contains(r.URL.Path, "/resolve/") {
				return false
			}
			w.WriteHeader(status)
			return true
		}
		f.requireRefused(http.StatusText(status) + " for a file that it lists")
	}

	f.Intercept, f.Files["../outside"] = nil, "x"
	f.requireRefused("outside the model's folder")
}

func TestSimultaneousFetchesDownloadOnce(t *testing.T) {
	f := newFixture(t)
	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			_, err := f.fetch(t.Context(), "")
			assert.NoError(t, err)
		})
	}
	group.Wait()
	assert.ElementsMatch(t, []string{small, large}, f.Downloads())
}

func TestEnvironment(t *testing.T) {
	hubtest.New(t, nil)
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("HF_HOME", "")
	t.Setenv("XDG_CACHE_HOME", "")
	assert.Equal(t, filepath.Join(home, ".cache/huggingface/hub"), FromEnvironment().Cache)

	t.Setenv("HF_HOME", "~")
	require.NoError(t, os.WriteFile(filepath.Join(home, "token"), []byte("saved\n"), 0o600))
	assert.Equal(t, filepath.Join(home, "hub"), FromEnvironment().Cache)
	assert.Equal(t, "saved", FromEnvironment().Token)

	t.Setenv("HF_HUB_CACHE", "/elsewhere")
	t.Setenv("HF_TOKEN", "given")
	t.Setenv("HF_HUB_OFFLINE", "true")
	t.Setenv("HF_ENDPOINT", "https://mirror.example/")
	t.Setenv("HF_HUB_DOWNLOAD_TIMEOUT", "7")
	assert.Equal(t, &Client{
		Endpoint: "https://mirror.example", Cache: "/elsewhere", Token: "given", Offline: true,
		Patience: 7 * time.Second, Pause: time.Second / 2,
	}, FromEnvironment())
}
