package custom

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

const ownModule = "github.com/dopplernb/dopplernb"

// findSource returns the folder that was given or else the source of the running binary: that of a release archive,
// which lies beside it, or the checkout that it was compiled from.
func findSource(given string) (string, error) {
	if given != "" {
		if moduleIn(given) != ownModule {
			return "", fmt.Errorf("%s is not a checkout of dopplernb", given)
		}
		return filepath.Abs(given)
	}
	beside, err := binaryFolder()
	if err != nil {
		return "", err
	}
	_, thisFile, _, _ := runtime.Caller(0)
	compiledIn := strings.TrimSuffix(filepath.Dir(thisFile), ownFolder)
	places := []string{filepath.Join(beside, "source"), inherited.source, compiledIn, filepath.Dir(beside)}
	for _, folder := range places {
		if filepath.IsAbs(folder) && moduleIn(folder) == ownModule {
			return filepath.Clean(folder), nil
		}
	}
	return "", errors.New("this binary's source is not where it was built, nor in the folder `source` beside it: " +
		"name a checkout of dopplernb with --source")
}

func binaryFolder() (string, error) {
	binary, err := os.Executable()
	if err == nil {
		binary, err = filepath.EvalSymlinks(binary)
	}
	return filepath.Dir(binary), err
}

// copyRuntime gives a new binary the WebGPU runtime of the running one, without which it would take the slower.
func copyRuntime(to string) error {
	from, err := binaryFolder()
	if err != nil {
		return err
	}
	if to, err = filepath.EvalSymlinks(to); err != nil || to == from {
		return err
	}
	for _, name := range []string{"libdopplernb_wgpu.so", "libdopplernb_wgpu.dylib"} {
		if _, err := os.Stat(filepath.Join(from, name)); err == nil {
			return copyFile(filepath.Join(from, name), filepath.Join(to, name))
		}
	}
	return nil
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return atomicfile.WriteBytes(to, data)
}
