package sparse

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// config is an autoencoder's keys in one form, whichever version wrote them: metadata's are at the top, an object's
// are joined to its name by a dot, and none is null. It keeps its first fault.
type config struct {
	values map[string]any
	read   map[string]bool
	old    bool // SAELens wrote it before version 6
	err    error
}

// renamed gives the present names of keys in SAELens's older configs, and in Gemma Scope 2's.
var renamed = map[string]string{
	"hook_point":            "hook_name",
	"hook_point_head_index": "hook_head_index",
	"activation_fn_str":     "activation_fn",
	"hf_hook_point_in":      "hook_name",
	"hf_hook_point_out":     "hook_name_out",
	"width":                 "d_sae",
}

// readConfig takes the keys that the files' place implies, then the config file's, and then the user's.
func readConfig(f files, overrides map[string]any) (*config, error) {
	c := &config{values: map[string]any{}, read: map[string]bool{}}
	if f.config != lensConfig {
		c.merge("", gemmaScope(f.folder))
	}
	if f.config != "" {
		var stated map[string]any
		if err := jsonfile.Read(f.path(f.config), &stated); err != nil {
			return nil, err
		}
		c.old = f.config == lensConfig && stated["metadata"] == nil
		c.merge("", stated)
	}
	// This comes before the user's keys, since another hook_name does not make a transcoder of it, nor the reverse.
	if c.has("hook_name_out") && get(c, "hook_name_out", "") != get(c, "hook_name", "") {
		c.refuse("hook_name_out", "only an autoencoder, which writes the tensor that it reads, can be loaded")
	}
	if f.config == lensConfig {
		c.merge("", corrections(f.folder))
	}
	c.merge("", overrides)
	return c, nil
}

func (c *config) merge(prefix string, object map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(object)) {
		name := presentName(prefix + key)
		switch value := object[key].(type) {
		case nil:
			delete(c.values, name)
		case map[string]any:
			c.merge(prefix+key+".", value)
		default:
			c.values[name] = value
		}
	}
}

func presentName(key string) string {
	key = strings.TrimPrefix(key, "metadata.")
	return cmp.Or(renamed[key], key)
}

func (c *config) fail(format string, arguments ...any) {
	if c.err == nil {
		c.err = fmt.Errorf(format, arguments...)
	}
}

// refuse fails for the value that a key has.
func (c *config) refuse(key, why string) {
	text, _ := json.Marshal(c.values[key]) // it came from JSON
	c.fail("%s is %s, but %s", key, text, why)
}

func (c *config) has(key string) bool {
	c.read[key] = true
	return c.values[key] != nil
}

// get returns a key's value, or fallback if it has none.
func get[T string | bool | float64](c *config, key string, fallback T) T {
	if !c.has(key) {
		return fallback
	}
	value, ok := c.values[key].(T)
	if !ok {
		c.refuse(key, fmt.Sprintf("it must be a value such as %#v", fallback))
		return fallback
	}
	return value
}

// count returns zero for a key that has no value.
func (c *config) count(key string) int {
	const most = 1 << 31
	value := get(c, key, 0.0)
	if c.has(key) && (value < 1 || value > most || value != float64(int(value))) {
		c.refuse(key, "it must be a whole number of at least 1")
	}
	return int(value)
}

// unread lists the keys that nothing has asked for, and that are not known to be harmless.
func (c *config) unread() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.values)), func(key string) bool {
		return c.read[key] || isHarmless(key)
	})
}

// checkOverrides refuses a key of the user's that would change nothing.
func (c *config) checkOverrides(overrides map[string]any) {
	given := config{values: map[string]any{}}
	given.merge("", overrides)
	for _, key := range slices.Sorted(maps.Keys(given.values)) {
		if !c.read[key] {
			c.fail("Config sets %s, which this autoencoder does not read; it reads %s",
				key, strings.Join(slices.Sorted(maps.Keys(c.read)), ", "))
		}
	}
}
