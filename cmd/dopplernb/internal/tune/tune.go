// Package tune is the command that tunes a model's kernels, and saves a path.
package tune

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/dopplernb/dopplernb/engine"
)

// Settings are the command's flags. An empty string leaves a choice to the engine.
type Settings struct {
	Output, Path, Quantize string
	Budget                 time.Duration
}

// Run loads a model, tunes it, saves the path and writes a report to out. Progress and warnings are noted on log.
func Run(ctx context.Context, source string, settings Settings, out, log io.Writer) error {
	if settings.Budget <= 0 {
		return fmt.Errorf("the budget is %v, but it must be more than none, as in --budget 90s", settings.Budget)
	}
	if err := checkOutput(settings.Output); err != nil {
		return err
	}
	m, err := engine.Load(ctx, source, settings.loadOptions(log)...)
	if err != nil {
		return err
	}
	defer m.Close()
	tuning, stopped := m.Tune(ctx, engine.Budget(settings.Budget))
	if tuning == nil {
		return stopped
	}
	fmt.Fprintf(out, "%v\n\n", tuning)
	if present, err := m.Path(); stopped != nil && err == nil && len(present.Diff(tuning.Path())) == 0 {
		return errors.New("stopped before any kernel got faster, so nothing was saved")
	}
	if err := tuning.Path().Save(settings.Output); err != nil {
		return err
	}
	if stopped != nil {
		return fmt.Errorf("stopped: %s has the best so far, checked step by step but not as a whole model", settings.Output)
	}
	_, err = fmt.Fprintf(out, "Saved %s. Load the model with Path(%[1]q) to use it.\n", settings.Output)
	return err
}

// checkOutput finds out before the sweep whether its result can be saved. Only another kernel path may be replaced.
func checkOutput(file string) error {
	if file == "" {
		return errors.New("-o needs a file's name")
	}
	if info, err := os.Stat(file); err == nil {
		// With a folder in front, the name cannot be taken for a built-in path's id.
		absolute, err := filepath.Abs(file)
		if err == nil {
			_, err = engine.ReadPath(absolute)
		}
		if err != nil {
			return fmt.Errorf("%s exists, and is no kernel path that could be replaced: name another file with -o", file)
		}
		if info.Mode().Perm()&0o222 == 0 {
			return fmt.Errorf("cannot write %s: it is read-only", file)
		}
	}
	probe, err := os.CreateTemp(filepath.Dir(file), ".tuning-*")
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", file, failure.Err)
	} else if err != nil {
		return err
	}
	return errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func (s Settings) loadOptions(log io.Writer) []engine.Option {
	last := ""
	options := []engine.Option{
		engine.Backend("webgpu"),
		engine.OnWarning(func(message string) { fmt.Fprintln(log, "warning:", message) }),
		engine.OnProgress(func(p engine.Progress) {
			line := fmt.Sprintf("%s: %d of %d %s done", p.Task, p.Done, p.Total, p.Unit)
			if p.Unit == "bytes" {
				line = fmt.Sprintf("downloading %q", p.Task)
			}
			if line != last {
				last = line
				fmt.Fprintln(log, line)
			}
		}),
	}
	if s.Path != "" {
		options = append(options, engine.Path(s.Path))
	}
	if s.Quantize != "" {
		options = append(options, engine.Quantize(s.Quantize))
	}
	return options
}
