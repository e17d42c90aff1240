package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
)

// The environment variables that force a runtime, and that name the current one's file.
const (
	RuntimeVariable = "DOPPLERNB_RUNTIME"
	LibraryVariable = "DOPPLERNB_RUNTIME_LIBRARY"
)

// howToGetLibrary is the remedy for a missing or broken library.
const howToGetLibrary = "take the library from this version's release archive, or build it with `make library`, " +
	"and put it beside the program or name it in " + LibraryVariable

// Choice is the runtime that this process uses.
type Choice struct {
	Runtime  string // Linked or Current
	Library  string // the current runtime's file, if that was taken
	Adapters []Adapter

	WhyLinked  string // with the remedy
	Unexpected bool   // a library is there or was named, so that the user should hear WhyLinked unasked
}

var process struct {
	sync.Mutex
	library string // as named by UseLibrary
	choice  *Choice
}

// Choose settles the process's runtime at its first success. A failure is not kept, since the user may mend it.
func Choose() (Choice, error) {
	process.Lock()
	defer process.Unlock()
	if process.choice == nil {
		choice, err := choose(os.Getenv(RuntimeVariable), findLibrary(process.library))
		if err != nil {
			return Choice{}, err
		}
		process.choice = &choice
	}
	return *process.choice, nil
}

// Adapters lists the usable adapters, the best first. There are none if Choose fails.
func Adapters() []Adapter {
	choice, _ := Choose()
	return choice.Adapters
}

// UseLibrary names the current runtime's file, and opens it to see that it is one.
func UseLibrary(file string) error {
	if file == "" {
		return errors.New("the runtime library's name is empty")
	}
	process.Lock()
	defer process.Unlock()
	if taken := process.choice; taken != nil && file != process.library && file != taken.Library {
		return fmt.Errorf("this process has already taken the %s WebGPU runtime: name %s before any model is loaded",
			taken.Runtime, file)
	}
	if _, err := openLibrary(file); err != nil {
		return err
	}
	process.library = file
	return nil
}

// place is where the library should be.
type place struct {
	file  string // empty if the program's own folder is unknown
	named bool   // by the user, so that its absence is worth a notice
}

// libraryName is the name that cargo gives the file.
func libraryName() string {
	if runtime.GOOS == "darwin" {
		return "libdopplernb_wgpu.dylib"
	}
	return "libdopplernb_wgpu.so"
}

// findLibrary takes the variable's file, else the one that the program named, else the one beside the program.
func findLibrary(fromProgram string) place {
	if file := os.Getenv(LibraryVariable); file != "" {
		return place{file: file, named: true}
	}
	if fromProgram != "" {
		return place{file: fromProgram, named: true}
	}
	program, err := os.Executable()
	if err == nil {
		program, err = filepath.EvalSymlinks(program)
	}
	if err != nil {
		return place{}
	}
	return place{file: filepath.Join(filepath.Dir(program), libraryName())}
}

func choose(forced string, library place) (Choice, error) {
	if forced == Linked {
		why := fmt.Sprintf("%s is %s: unset it to let the current runtime be taken", RuntimeVariable, Linked)
		return Choice{Runtime: Linked, Adapters: linkedAdapters(), WhyLinked: why}, nil
	}
	if forced != Current && forced != "" {
		return Choice{}, fmt.Errorf("%s is %q: use %s or %s, or leave it unset", RuntimeVariable, forced, Linked, Current)
	}
	adapters, err := currentAdapters(library.file)
	switch {
	case err != nil && forced == Current:
		return Choice{}, fmt.Errorf("%s is %s, but %w: %s", RuntimeVariable, Current, err, howToGetLibrary)
	case err != nil:
		return Choice{
			Runtime: Linked, Adapters: linkedAdapters(),
			WhyLinked:  fmt.Sprintf("%v: %s", err, howToGetLibrary),
			Unexpected: library.named || !errors.Is(err, fs.ErrNotExist),
		}, nil
	case forced == "" && lacksBest(adapters, linkedAdapters):
		why := fmt.Sprintf("the current runtime does not find %s: update its driver", linkedAdapters()[0].Name)
		return Choice{Runtime: Linked, Adapters: linkedAdapters(), WhyLinked: why, Unexpected: true}, nil
	}
	return Choice{Runtime: Current, Library: library.file, Adapters: adapters}, nil
}

// lacksBest reports whether the others have a real GPU, or any adapter at all, where these have none.
// A later wgpu asks more of a driver. The others are searched only if they could win, since that is slow.
func lacksBest(these []Adapter, others func() []Adapter) bool {
	isHardware := func(a Adapter) bool { return a.Hardware }
	if slices.ContainsFunc(these, isHardware) {
		return false
	}
	return slices.ContainsFunc(others(), isHardware) || len(these) == 0 && len(others()) > 0
}

func currentAdapters(file string) ([]Adapter, error) {
	l, err := openLibrary(file)
	if err != nil {
		return nil, err
	}
	return search(l.adapters)
}
