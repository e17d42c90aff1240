package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"sync"
)

// The environment variables that force a runtime, and that name the current one's file.
const (
	RuntimeVariable = "DOPPLERNB_RUNTIME"
	LibraryVariable = "DOPPLERNB_RUNTIME_LIBRARY"
)

// HowToGetLibrary is the remedy for a missing or broken library.
const HowToGetLibrary = "take it from the release archive of this version, or build it with `make build` " +
	"(which needs Rust); put it beside the program, or name it in " + LibraryVariable

// Choice is the runtime that this process uses.
type Choice struct {
	Runtime  string // Linked or Current
	Library  string // the current runtime's file, or where it was looked for
	Notice   string // why a library that is there, or was named, is not used
	Adapters []Adapter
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
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	process.Lock()
	defer process.Unlock()
	if taken := process.choice; taken != nil && (taken.Runtime != Current || taken.Library != file) {
		return fmt.Errorf("this process has already taken the %s WebGPU runtime: name %s before any model or device is opened",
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
	linked := Choice{Runtime: Linked, Library: library.file}
	switch forced {
	case Linked:
		linked.Adapters = linkedAdapters()
		return linked, nil
	case Current, "":
	default:
		return Choice{}, fmt.Errorf("%s is %q: use %s or %s, or leave it unset", RuntimeVariable, forced, Linked, Current)
	}
	adapters, err := currentAdapters(library.file)
	if err == nil && (len(adapters) > 0 || forced == Current) {
		return Choice{Runtime: Current, Library: library.file, Adapters: adapters}, nil
	}
	if forced == Current {
		return Choice{}, fmt.Errorf("%s is %s, but %w: %s", RuntimeVariable, Current, err, HowToGetLibrary)
	}
	linked.Adapters = linkedAdapters()
	switch {
	case err == nil && len(linked.Adapters) == 0:
		return Choice{Runtime: Current, Library: library.file}, nil // what is missing is a driver
	case err == nil:
		linked.Notice = library.file + " finds no adapter, so the linked WebGPU runtime is used: update the GPU's driver"
	case library.named || !errors.Is(err, fs.ErrNotExist):
		linked.Notice = fmt.Sprintf("%v, so the linked WebGPU runtime is used: %s", err, HowToGetLibrary)
	}
	return linked, nil
}

func currentAdapters(file string) ([]Adapter, error) {
	l, err := openLibrary(file)
	if err != nil {
		return nil, err
	}
	return search(l.adapters)
}
