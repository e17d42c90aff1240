package hub

import (
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

var errCorrupt = errors.New("what arrived is not what the Hub lists, and was discarded; try again, and check any proxy")

// downloadError is the failure to get a file that the Hub lists.
type downloadError struct{ error }

func (e downloadError) Unwrap() error { return e.error }

// Download brings files into Folder, in order, unless they are there. A file
// appears only when it is whole and its hash is right; a broken download resumes later.
func (s *Snapshot) Download(ctx context.Context, names ...string) error {
	return s.downloadAll(ctx, names, s.client.Progress)
}

// DownloadQuietly is Download without reports of progress, for a small file that says which others are needed.
func (s *Snapshot) DownloadQuietly(ctx context.Context, name string) error {
	return s.downloadAll(ctx, []string{name}, nil)
}

func (s *Snapshot) downloadAll(ctx context.Context, names []string, progress func(Progress)) error {
	var missing []remoteFile
	var done, total int64
	for _, name := range names {
		file, ok := s.files[name]
		if !ok {
			return fmt.Errorf("it has no file %s", name)
		}
		if hasSize(s.Path(name), file.size) {
			continue
		}
		if s.offline {
			return fmt.Errorf("%s has not been downloaded", name)
		}
		missing, total = append(missing, file), total+file.size
	}
	for _, file := range missing {
		report := func(bytes int64) {
			if progress != nil {
				progress(Progress{file.name, done + bytes, total})
			}
		}
		if err := s.download(ctx, file, report); err != nil {
			return downloadError{fmt.Errorf("downloading %s: %w", file.name, cmp.Or(ctx.Err(), err))}
		}
		report(file.size)
		done += file.size
	}
	return nil
}

func hasSize(path string, size int64) bool {
	info, err := os.Stat(path)
	return err == nil && info.Size() == size
}

func (s *Snapshot) download(ctx context.Context, file remoteFile, report func(int64)) error {
	c := s.client
	get := call{
		method: http.MethodGet, repository: s.repository, listed: true,
		address: c.Endpoint + (&url.URL{Path: "/" + s.repository + "/resolve/" + s.commit + "/" + file.name}).EscapedPath(),
	}
	if !hashPattern.MatchString(file.hash) { // a gated repository's listing hides hashes
		var err error
		if file.hash, err = c.askHash(ctx, get); err != nil {
			return err
		}
	}
	unlock, err := lock(ctx, filepath.Join(c.Cache, ".locks", folderName(s.repository), file.hash+".lock"))
	if err != nil {
		return fmt.Errorf("%w; HF_HUB_CACHE or HF_HOME chooses another cache", err)
	}
	defer unlock()
	blob := c.path(s.repository, "blobs", file.hash)
	if !hasSize(blob, file.size) {
		if err := c.downloadBlob(ctx, get, file, blob, report); err != nil {
			return err
		}
	}
	return replaceFile(s.Path(file.name), func(temporary string) error {
		target, err := filepath.Rel(filepath.Dir(temporary), blob)
		if err != nil || os.Symlink(target, temporary) == nil {
			return err
		}
		return os.Rename(blob, temporary) // as huggingface_hub does on a disk without links
	})
}

func (c *Client) askHash(ctx context.Context, get call) (hash string, err error) {
	get.method = http.MethodHead
	err = c.retry(ctx, maxAttempts, func() error {
		return c.request(ctx, get, func(response *http.Response, _ io.Reader) error {
			tag := cmp.Or(response.Header.Get("X-Linked-Etag"), response.Header.Get("ETag"))
			if hash = strings.Trim(strings.TrimPrefix(tag, "W/"), `"`); !hashPattern.MatchString(hash) {
				return fmt.Errorf("the Hub gave %q, which is not a hash, so the file cannot be verified", tag)
			}
			return nil
		})
	})
	return hash, err
}

// lock takes the lock that huggingface_hub takes for a blob, so that two programs download it once.
func lock(ctx context.Context, path string) (unlock func(), err error) {
	file, err := openForWriting(path)
	if err != nil {
		return nil, err
	}
	// Any other error means a disk without locks. The hash still keeps a mixed file out.
	for errors.Is(unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		if err := sleep(ctx, 50*time.Millisecond); err != nil {
			return nil, errors.Join(err, file.Close())
		}
	}
	return func() { _ = file.Close() }, nil
}

func openForWriting(path string) (*os.File, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
}

func (c *Client) downloadBlob(ctx context.Context, get call, file remoteFile, blob string, report func(int64)) error {
	part, err := openForWriting(blob + ".incomplete")
	if err != nil {
		return err
	}
	defer part.Close()
	var furthest int64
	attempt := func() error {
		reached, err := c.complete(ctx, get, part, file.size, report)
		if passing, ok := errors.AsType[passingError](err); ok && reached > furthest {
			furthest, passing.gained = reached, true
			return passing
		}
		return err
	}
	// The part left by an earlier run may itself be what is wrong, so a bad hash gets one fresh start.
	for range 2 {
		if err := c.retry(ctx, maxAttempts, attempt); err != nil {
			return err
		}
		if err = verify(part, file); err == nil {
			if err := part.Sync(); err != nil {
				return err
			}
			return os.Rename(part.Name(), blob)
		}
		if err := part.Truncate(0); err != nil {
			return err
		}
	}
	return errors.Join(err, os.Remove(part.Name()))
}

// complete appends the rest of a file to part, and returns the length that part reached.
func (c *Client) complete(ctx context.Context, get call, part *os.File, size int64, report func(int64)) (int64, error) {
	length, err := part.Seek(0, io.SeekEnd)
	if err != nil || length >= size {
		return length, err
	}
	get.offset = length
	err = c.request(ctx, get, func(response *http.Response, body io.Reader) error {
		if response.StatusCode != http.StatusPartialContent { // the server starts again
			if err := part.Truncate(0); err != nil {
				return err
			}
			length = 0
		}
		const reportEvery = 1 << 20
		for length < size {
			report(length)
			n, err := io.CopyN(part, body, min(reportEvery, size-length))
			if length += n; errors.Is(err, io.EOF) {
				return passingError{error: fmt.Errorf("the Hub sent only %d of its %d bytes; try again", length, size)}
			} else if err != nil {
				return err
			}
		}
		return nil
	})
	return length, err
}

func verify(part *os.File, file remoteFile) error {
	hash := sha256.New()
	if len(file.hash) == 2*sha1.Size {
		hash = sha1.New()
		fmt.Fprintf(hash, "blob %d\x00", file.size)
	}
	if _, err := io.Copy(hash, io.NewSectionReader(part, 0, file.size+1)); err != nil {
		return err
	}
	if got := hex.EncodeToString(hash.Sum(nil)); got != file.hash {
		return fmt.Errorf("its hash is %s, not %s: %w", got, file.hash, errCorrupt)
	}
	return nil
}
