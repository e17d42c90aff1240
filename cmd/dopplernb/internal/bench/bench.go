// Package bench is the command that measures a model's speed, for people and for scripts.
package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/dopplernb/dopplernb/bindings"
	"github.com/dopplernb/dopplernb/engine"
)

// Settings are the command's flags. An empty string leaves a choice to the engine.
type Settings struct {
	Backend, Path, Quantize     string
	Prompt, Tokens, Depth, Runs int
	JSON                        bool
}

// report is what scripts read. Rates are in tokens a second.
type report struct {
	Device      string  `json:"device"`
	Backend     string  `json:"backend"`
	Path        string  `json:"path"`
	WeightBytes int64   `json:"weight_bytes"`
	Prefill     speed   `json:"prefill"`
	Decode      speed   `json:"decode"`
	DecodeGB    float64 `json:"decode_gb_per_s"`
}

type speed struct {
	Tokens int     `json:"tokens"`
	Median float64 `json:"median"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
}

func speedOf(s engine.Speed) speed { return speed{s.Tokens, s.Median, s.Lowest, s.Highest} }

// Run loads a model and writes its speed to out. Downloads and warnings are noted on log.
func Run(ctx context.Context, source string, settings Settings, out, log io.Writer) error {
	m, err := engine.Load(ctx, source, settings.loadOptions(log)...)
	if err != nil {
		return err
	}
	defer m.Close()
	// The engine's own advice names options, and the command has no flag for a longer context.
	if holds := m.Config.ContextLength; holds > 0 && settings.Depth+max(settings.Prompt, settings.Tokens+1) > holds {
		return fmt.Errorf("a prompt of %d tokens or %d new ones, at depth %d, pass the context of %d: "+
			"lower --prompt, --tokens or --depth", settings.Prompt, settings.Tokens, settings.Depth, holds)
	}
	result, err := m.Bench(ctx,
		engine.PromptTokens(settings.Prompt), engine.MaxTokens(settings.Tokens), engine.Depth(settings.Depth), engine.Repeats(settings.Runs))
	if err != nil {
		return err
	}
	pathID, onPath := "", "" // only webgpu has paths
	if path, err := m.Path(); err == nil {
		pathID, onPath = path.ID, "path "+path.ID+" on "
	}
	if settings.JSON {
		return json.NewEncoder(out).Encode(report{
			Device: result.Device.Name, Backend: result.Device.Backend, Path: pathID, WeightBytes: m.Config.WeightBytes,
			Prefill: speedOf(result.Prefill), Decode: speedOf(result.Decode), DecodeGB: result.Decode.BytesPerSecond / 1e9,
		})
	}
	_, err = fmt.Fprintf(out, "%v\n\n%s%v\n", bindings.Describe(m), onPath, result)
	return err
}

func (s Settings) loadOptions(log io.Writer) []engine.Option {
	downloading := ""
	options := []engine.Option{
		engine.OnWarning(func(message string) { fmt.Fprintln(log, "warning:", message) }),
		engine.OnProgress(func(progress engine.Progress) {
			if progress.Unit == "bytes" && progress.Task != downloading {
				downloading = progress.Task
				fmt.Fprintf(log, "downloading %q\n", downloading)
			}
		}),
	}
	if s.Backend != "" {
		options = append(options, engine.Backend(s.Backend))
	}
	if s.Path != "" {
		options = append(options, engine.Path(s.Path))
	}
	if s.Quantize != "" {
		options = append(options, engine.Quantize(s.Quantize))
	}
	return options
}
