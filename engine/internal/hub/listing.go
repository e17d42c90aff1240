package hub

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"time"
)

const (
	// patienceWithCache bounds the wait for news of a model that could be loaded at once.
	patienceWithCache = 5 * time.Second
	maxPages          = 1000
	maxPageBytes      = 64 << 20
)

var nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)

// currentSnapshot asks the Hub for a revision's commit and its files.
func (c *Client) currentSnapshot(ctx context.Context, repository, revision string) (*Snapshot, error) {
	attempts := maxAttempts
	if c.hurried {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patienceWithCache)
		defer cancel()
		attempts = 1
	}
	api := c.Endpoint + "/api/models/" + repository
	var info struct{ SHA string }
	if _, err := c.getJSON(ctx, repository, api+"/revision/"+url.PathEscape(revision), attempts, &info); err != nil {
		return nil, err
	}
	if !commitPattern.MatchString(info.SHA) {
		return nil, fmt.Errorf("%s gave %q as its commit; check HF_ENDPOINT", c.Endpoint, info.SHA)
	}
	s := c.newSnapshot(repository, info.SHA)
	address := api + "/tree/" + info.SHA + "?recursive=true"
	for range maxPages {
		var page []struct {
			Type, Path, OID string
			Size            int64
			LFS             *struct{ OID string }
		}
		var err error
		if address, err = c.getJSON(ctx, repository, address, attempts, &page); err != nil {
			return nil, err
		}
		for _, entry := range page {
			if !filepath.IsLocal(entry.Path) {
				return nil, fmt.Errorf("the Hub lists the file %q, which is outside the model's folder", entry.Path)
			}
			if entry.LFS != nil {
				entry.OID = entry.LFS.OID
			}
			if entry.Type == "file" {
				s.files[entry.Path] = remoteFile{entry.Path, entry.OID, entry.Size}
			}
		}
		if address == "" {
			return s, nil
		}
	}
	return nil, fmt.Errorf("the Hub's list of its files has more than %d pages", maxPages)
}

// getJSON decodes an answer into value, and returns the address of the next page if there is one.
func (c *Client) getJSON(ctx context.Context, repository, address string, attempts int, value any) (next string, err error) {
	err = c.retry(ctx, attempts, func() error {
		return c.request(ctx, call{method: http.MethodGet, repository: repository, address: address}, func(response *http.Response, body io.Reader) error {
			data, err := io.ReadAll(io.LimitReader(body, maxPageBytes))
			if err != nil {
				return err
			}
			if err := json.Unmarshal(data, value); err != nil {
				return fmt.Errorf("%s did not answer as a Hub does (%w); check HF_ENDPOINT and any proxy", c.Endpoint, err)
			}
			if link := nextPage.FindStringSubmatch(response.Header.Get("Link")); link != nil {
				target, err := response.Request.URL.Parse(link[1])
				if err != nil {
					return err
				}
				next = target.String()
			}
			return nil
		})
	})
	return next, err
}
