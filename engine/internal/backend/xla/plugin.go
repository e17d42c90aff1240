package xla

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/gomlx/gopjrt/pjrt"
)

// pluginVariable names the environment variable that holds a plug-in's path, in place of any search.
const pluginVariable = "DOPPLERNB_XLA_PLUGIN"

// Where Python's packages put their plug-ins, within site-packages.
const (
	cudaPlugin = "jax_plugins/xla_cuda*/xla_cuda_plugin.so"
	cpuPlugin  = "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
)

// errNoPlugin is what Open returns when no plug-in is installed.
var errNoPlugin = errors.New("the xla backend needs a PJRT plug-in, and found none in .venv, the active Python environment or python3's packages: " +
	"run `pip install xla-cpu-pjrt==0.0.1`, or `pip install 'jax[cuda13]'` for an NVIDIA GPU, or set " + pluginVariable + " to a plug-in's path")

// findPlugin prefers a CUDA plug-in where there is a GPU for it.
func findPlugin(gpu bool) (string, error) {
	if path := os.Getenv(pluginVariable); path != "" {
		if _, err := os.Stat(path); err != nil {
			return "", fmt.Errorf("%s names no plug-in: %w", pluginVariable, err)
		}
		return filepath.Abs(path)
	}
	patterns := []string{cpuPlugin}
	if gpu {
		patterns = []string{cudaPlugin, cpuPlugin}
	}
	folders := slices.Concat(environmentPackages(), pythonPackages())
	for _, pattern := range patterns {
		for _, folder := range folders {
			if found := glob(folder, pattern); len(found) > 0 {
				return filepath.Abs(found[len(found)-1])
			}
		}
	}
	return "", errNoPlugin
}

func hasNvidiaGPU() bool { return len(glob("/dev", "nvidia[0-9]*"))+len(glob("/dev", "dxg")) > 0 }

// glob lists what fits a pattern in a folder, whose own name is no pattern.
func glob(folder, pattern string) []string {
	escape := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`)
	found, _ := filepath.Glob(filepath.Join(escape.Replace(folder), pattern)) // only a malformed pattern fails
	return found
}

// environmentPackages lists the site-packages of the active environments, and of any .venv above the program or the working folder.
func environmentPackages() []string {
	environments := []string{os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX")}
	for _, start := range []func() (string, error){os.Executable, os.Getwd} {
		for folder, err := start(); err == nil && folder != filepath.Dir(folder); folder = filepath.Dir(folder) {
			if environment := filepath.Join(folder, ".venv"); trusted(environment) {
				environments = append(environments, environment)
			}
		}
	}
	var folders []string
	for _, environment := range environments {
		if environment != "" {
			folders = append(folders, glob(environment, "lib/python*/site-packages")...)
		}
	}
	return folders
}

// trusted keeps out code that another user has left in a shared folder such as /tmp.
func trusted(path string) bool {
	var info syscall.Stat_t
	return syscall.Lstat(path, &info) == nil && (info.Uid == 0 || int(info.Uid) == os.Getuid())
}

// pythonPackages lists where python3 imports from, and nothing if there is no python3.
func pythonPackages() []string {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	output, _ := exec.CommandContext(ctx, "python3", "-c", `import sys; print(*sys.path, sep="\n")`).Output()
	return slices.DeleteFunc(strings.Split(string(output), "\n"), func(folder string) bool { return !filepath.IsAbs(folder) })
}

func newClient(path string) (*pjrt.Client, error) {
	// Otherwise XLA chatters on standard error, which is a cell's output.
	const logLevel = "TF_CPP_MIN_LOG_LEVEL"
	if err := os.Setenv(logLevel, cmp.Or(os.Getenv(logLevel), "2")); err != nil {
		return nil, err
	}
	var options pjrt.NamedValuesMap
	if strings.Contains(filepath.Base(path), "cuda") {
		preload(filepath.Join(path, "..", "..", "..", "nvidia"))
		// gopjrt expects those libraries in another place than pip's, and would warn that they are missing.
		if err := os.Setenv("GOPJRT_CUDA_CHECKS", "0"); err != nil {
			return nil, err
		}
		// Trying out kernels for each product takes minutes for a model, and this backend is not there for its speed.
		const flags = "XLA_FLAGS"
		if err := os.Setenv(flags, "--xla_gpu_autotune_level=0 --xla_gpu_enable_triton_gemm=false "+os.Getenv(flags)); err != nil {
			return nil, err
		}
		// By default a client takes three quarters of the GPU's memory, which webgpu may need.
		options = pjrt.NamedValuesMap{"preallocate": false}
	}
	plugin, err := pjrt.GetPlugin(path)
	if err != nil {
		return nil, err
	}
	return plugin.NewClient(options)
}
