package hub

import (
	"context"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// longestWait is a little more than the five minutes over which the Hub counts requests.
const longestWait = 6 * time.Minute

// A RateLimit header lists quotas such as "api";r=0;t=55, with the requests that remain and the seconds until more do.
var (
	noneRemain = regexp.MustCompile(`;\s*r\s*=\s*0\b`)
	untilReset = regexp.MustCompile(`;\s*t\s*=\s*(\d+)`)
)

// askedWait returns the longest wait that an answer's Retry-After and RateLimit ask for, or zero.
func askedWait(response *http.Response) time.Duration {
	after := response.Header.Get("Retry-After")
	wait := seconds(after)
	if then, err := http.ParseTime(after); err == nil {
		now, err := http.ParseTime(response.Header.Get("Date")) // our clock may be wrong
		if err != nil {
			now = time.Now().Truncate(time.Second)
		}
		wait = max(then.Sub(now), 0)
	}
	for quota := range strings.SplitSeq(strings.Join(response.Header.Values("RateLimit"), ","), ",") {
		if reset := untilReset.FindStringSubmatch(quota); reset != nil && noneRemain.MatchString(quota) {
			wait = max(wait, seconds(reset[1]))
		}
	}
	return wait
}

func seconds(text string) time.Duration {
	count, _ := strconv.ParseUint(text, 10, 32) // zero for what is no number, and the largest for what is too large
	return time.Duration(count) * time.Second
}

// isWorthWaiting reports whether the Hub asked for a wait, and one that the client can bear.
func (e passingError) isWorthWaiting(c *Client) bool {
	if c.hurried {
		return 0 < e.wait && e.wait <= patienceWithCache
	}
	return 0 < e.wait && e.wait <= longestWait
}

// wait sleeps before another attempt, and says why if that takes long enough to look like a hang.
func (c *Client) wait(ctx context.Context, duration time.Duration) error {
	if duration > patienceWithCache {
		c.warn("%s is busy or limits requests; waiting %v, as it asks", c.Endpoint, duration)
	}
	return sleep(ctx, duration)
}
