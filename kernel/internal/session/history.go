package session

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/dopplernb/dopplernb/kernel/internal/protocol"
)

// historySession numbers this session in replies. Earlier ones are not kept.
const historySession = 1

// history numbers the cells that were run, and keeps their code and the text of their results.
type history struct {
	mutex   sync.Mutex
	entries []entry
	// recording says whether the running cell is the last entry.
	recording bool
}

type entry struct {
	count  int
	code   string
	result *string
}

// begin returns the execution count of a cell, which advances only if the cell is to be recorded.
func (h *history) begin(code string, record bool) int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.recording = record; record {
		h.entries = append(h.entries, entry{count: len(h.entries) + 1, code: code})
	}
	return len(h.entries)
}

// finish notes the running cell's result, and returns its execution count.
func (h *history) finish(result string) int {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.recording {
		h.entries[len(h.entries)-1].result = &result
	}
	return len(h.entries)
}

// find answers a history_request.
func (h *history) find(content json.RawMessage) (protocol.Content, error) {
	var asked struct {
		Access               string `json:"hist_access_type"`
		Output, Unique       bool
		Session, Start, Stop int
		Last                 int `json:"n"`
		Pattern              string
	}
	if err := json.Unmarshal(content, &asked); err != nil {
		return nil, err
	}
	h.mutex.Lock()
	found := slices.Clone(h.entries)
	h.mutex.Unlock()

	switch asked.Access {
	case "tail":
	case "range":
		found = slices.DeleteFunc(found, func(e entry) bool {
			otherSession := asked.Session != 0 && asked.Session != historySession
			return otherSession || e.count < asked.Start || asked.Stop > 0 && e.count >= asked.Stop
		})
	case "search":
		var err error
		if found, err = search(found, asked.Pattern, asked.Unique); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("hist_access_type is %q, not tail, range or search", asked.Access)
	}
	if asked.Last > 0 {
		found = found[max(0, len(found)-asked.Last):]
	}

	rows := [][]any{}
	for _, e := range found {
		var cell any = e.code
		if asked.Output {
			cell = []any{e.code, e.result}
		}
		rows = append(rows, []any{historySession, e.count, cell})
	}
	return protocol.Content{"history": rows}, nil
}

// search keeps the entries whose code matches a pattern with * and ?, and if unique only the last of equal ones.
func search(entries []entry, pattern string, unique bool) ([]entry, error) {
	wildcards := strings.NewReplacer(`\*`, ".*", `\?`, ".")
	matcher, err := regexp.Compile("(?s)^" + wildcards.Replace(regexp.QuoteMeta(pattern)) + "$")
	if err != nil {
		return nil, err
	}
	latest := map[string]int{}
	for _, e := range entries {
		latest[e.code] = e.count
	}
	return slices.DeleteFunc(entries, func(e entry) bool {
		return pattern != "" && !matcher.MatchString(e.code) || unique && latest[e.code] != e.count
	}), nil
}
