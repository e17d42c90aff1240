package hub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
)

const (
	maxAttempts  = 4 // in a row that gain nothing
	maxRedirects = 10
)

// passingError is a failure that another attempt may not meet.
type passingError struct {
	error
	gained bool          // the attempt saved some bytes, so it does not count
	wait   time.Duration // that the Hub asked for
}

func (e passingError) Unwrap() error { return e.error }

func (c *Client) retry(ctx context.Context, attempts int, attempt func() error) error {
	for failures := 0; ; {
		err := attempt()
		passing, ok := errors.AsType[passingError](err)
		if failures++; passing.gained {
			failures = 0
		}
		if !ok || failures == attempts {
			return err
		}
		if passing.wait > 0 && !passing.isWorthWaiting(c) {
			return err
		}
		if err := c.wait(ctx, max(c.Pause<<failures/2, passing.wait)); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

// call is one request. A HEAD request stops at a redirect to another host, because the Hub's own answer has the hash.
type call struct {
	method, repository, address string
	offset                      int64
	listed                      bool // the Hub has named the file, so it is not misspelt
}

// request makes a call and has read take a successful answer. It gives up when the server is silent for too long.
func (c *Client) request(parent context.Context, call call, read func(*http.Response, io.Reader) error) error {
	ctx, cancel := context.WithCancelCause(parent)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.Patience, func() { cancel(fmt.Errorf("no answer for %v", c.Patience)) })
	defer watchdog.Stop()
	broken := func(err error) error {
		if wrapped, ok := errors.AsType[*url.Error](err); ok {
			err = wrapped.Err // its address may be a signed one
		}
		return passingError{error: fmt.Errorf("the connection to %s failed (%w); check the network, HTTPS_PROXY and HF_ENDPOINT", c.Endpoint, err)}
	}

	request, err := http.NewRequestWithContext(ctx, call.method, call.address, nil)
	if err != nil {
		return fmt.Errorf("HF_ENDPOINT is not a valid address: %w", err)
	}
	request.Header.Set("User-Agent", "dopplernb")
	if call.offset > 0 {
		request.Header.Set("Range", fmt.Sprintf("bytes=%d-", call.offset))
	}
	c.authorize(request)
	client := http.Client{CheckRedirect: func(next *http.Request, earlier []*http.Request) error {
		if len(earlier) > maxRedirects {
			return errors.New("too many redirects")
		}
		if !c.authorize(next) && call.method == http.MethodHead {
			return http.ErrUseLastResponse
		}
		return nil
	}}
	response, err := client.Do(request) //nolint:bodyclose // it is closed below; the reader that wraps it hides that
	if err != nil {
		return broken(err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return c.refusal(call, response)
	}
	return read(response, readerFunc(func(buffer []byte) (int, error) {
		watchdog.Reset(c.Patience)
		n, err := response.Body.Read(buffer)
		watchdog.Stop()
		if err != nil && !errors.Is(err, io.EOF) {
			err = broken(err)
		}
		return n, err
	}))
}

type readerFunc func([]byte) (int, error)

func (read readerFunc) Read(buffer []byte) (int, error) { return read(buffer) }

// authorize reports whether a request goes to the Hub itself, and gives it the token only then.
// net/http alone would pass the token on to a subdomain or another port.
func (c *Client) authorize(request *http.Request) bool {
	hub, err := url.Parse(c.Endpoint)
	own := err == nil && hub.Scheme == request.URL.Scheme && strings.EqualFold(hub.Host, request.URL.Host)
	request.Header.Del("Authorization")
	if own && c.Token != "" {
		request.Header.Set("Authorization", "Bearer "+c.Token)
	}
	return own
}

// refusal says what an error status means, and what to do about it.
func (c *Client) refusal(call call, response *http.Response) error {
	login := "set HF_TOKEN to a token from " + c.Endpoint + "/settings/tokens, or run `hf auth login`"
	if c.Token != "" {
		login = "check that your token (HF_TOKEN, or the one that `hf auth login` saved) is valid and may read it"
	}
	page := c.Endpoint + "/" + call.repository
	switch code, status := response.Header.Get("X-Error-Code"), response.StatusCode; {
	case code == "GatedRepo":
		return fmt.Errorf("it is gated: accept its terms at %s, and %s", page, login)
	case code == "RevisionNotFound":
		return fmt.Errorf("the Hub has no such revision; see the branches, tags and commits at %s", page)
	case call.listed && status == http.StatusNotFound:
		return fmt.Errorf("the Hub answered %s for a file that it lists; a mirror may not have it", response.Status)
	case call.listed && (status == http.StatusUnauthorized || status == http.StatusForbidden):
		return fmt.Errorf("the Hub answered %s for a file that it lists: a proxy or a mirror may bar it; or else %s",
			response.Status, login)
	case status == http.StatusUnauthorized, status == http.StatusForbidden, status == http.StatusNotFound:
		return fmt.Errorf("the Hub answered %s: check the spelling at %s; if the model is private or gated, %s", response.Status, page, login)
	case status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		wait, advice := askedWait(response), "try again later"
		if wait > 0 {
			advice = fmt.Sprintf("try again in %v", wait)
		}
		if status == http.StatusTooManyRequests && c.Token == "" {
			advice += ", or for a higher limit " + login
		}
		return passingError{error: fmt.Errorf("the Hub answered %s; %s", response.Status, advice), wait: wait}
	}
	return fmt.Errorf("the Hub answered %s", response.Status)
}
