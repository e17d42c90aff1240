// Package spec is the kernelspec: the files by which Jupyter finds, names and starts the kernel.
package spec

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/dopplernb/dopplernb/internal/atomicfile"
)

// What notebooks and clients call the kernel.
const (
	Name        = "dopplernb"
	DisplayName = "Go (dopplernb)"
	Language    = "go"
)

const specFile = "kernel.json"

// Spec is the content of kernel.json.
type Spec struct {
	Argv          []string          `json:"argv"`
	DisplayName   string            `json:"display_name"`
	Language      string            `json:"language"`
	InterruptMode string            `json:"interrupt_mode"`
	Env           map[string]string `json:"env"`
	Metadata      map[string]any    `json:"metadata"`
}

// New describes the kernel that the given dopplernb binary runs.
func New(binary string) Spec {
	return Spec{
		Argv:        []string{binary, "kernel", "-f", "{connection_file}"},
		DisplayName: DisplayName, Language: Language, InterruptMode: "message",
		Env: map[string]string{}, Metadata: map[string]any{"debugger": false},
	}
}

// Install registers binary under prefix, or for the current user if prefix is empty, and returns the spec's folder.
// It sets the variables in environment, and keeps the others of an earlier spec.
func Install(binary, prefix string, environment map[string]string) (string, error) {
	data := prefixData(prefix)
	if prefix == "" {
		var err error
		if data, err = userData(); err != nil {
			return "", err
		}
	}
	folder, err := filepath.Abs(specFolder(data))
	if err != nil {
		return "", err
	}
	installed := New(binary)
	earlier, err := read(folder)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	maps.Copy(installed.Env, earlier.Env) // where people keep their driver and cache settings
	maps.Copy(installed.Env, environment)
	files := Logos()
	if files[specFile], err = json.MarshalIndent(installed, "", " "); err != nil {
		return "", err
	}
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return "", err
	}
	for name, content := range files {
		if err := atomicfile.WriteBytes(filepath.Join(folder, name), content); err != nil {
			return "", err
		}
	}
	return folder, nil
}

// Find returns the folder of the installed spec, and the binary that it starts.
// It looks where Jupyter does, with the active Python environment before the user's folder.
func Find() (folder, binary string, err error) {
	places := filepath.SplitList(os.Getenv("JUPYTER_PATH"))
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if prefix := os.Getenv(variable); prefix != "" {
			places = append(places, prefixData(prefix))
		}
	}
	if user, err := userData(); err == nil {
		places = append(places, user)
	}
	if jupyter, err := exec.LookPath("jupyter"); err == nil { // PREFIX/bin/jupyter, of an environment that need not be active
		places = append(places, prefixData(filepath.Dir(filepath.Dir(jupyter))))
	}
	for _, data := range append(places, prefixData("/usr/local"), prefixData("/usr")) {
		folder = specFolder(data)
		found, err := read(folder)
		if err == nil {
			return folder, found.Argv[0], nil
		}
		if !errors.Is(err, fs.ErrNotExist) {
			return "", "", err
		}
	}
	return "", "", errors.New("not registered with Jupyter")
}

func read(folder string) (Spec, error) {
	path := filepath.Join(folder, specFile)
	data, err := os.ReadFile(path)
	if err != nil {
		return Spec{}, err
	}
	var found Spec
	if err = json.Unmarshal(data, &found); err == nil && len(found.Argv) == 0 {
		err = errors.New("it has no argv")
	}
	if err != nil {
		return Spec{}, fmt.Errorf("%s is damaged, so mend or delete it: %w", path, err)
	}
	return found, nil
}

func specFolder(data string) string { return filepath.Join(data, "kernels", Name) }

func prefixData(prefix string) string { return filepath.Join(prefix, "share", "jupyter") }

func userData() (string, error) {
	if folder := os.Getenv("JUPYTER_DATA_DIR"); folder != "" {
		return folder, nil
	}
	if folder := os.Getenv("XDG_DATA_HOME"); folder != "" && runtime.GOOS != "darwin" {
		return filepath.Join(folder, "jupyter"), nil
	}
	home, err := os.UserHomeDir()
	if runtime.GOOS == "darwin" {
		return filepath.Join(home, "Library", "Jupyter"), err
	}
	return prefixData(filepath.Join(home, ".local")), err
}
