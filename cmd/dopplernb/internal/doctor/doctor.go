// Package doctor reports what this machine offers dopplernb, and how to mend what it lacks.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/internal/quantity"
)

// finding is the state of one thing, with a remedy if it needs one.
type finding struct{ topic, state, remedy string }

// FindKernel returns the folder of the registered kernel and the binary that it starts, as kernel.Installed does.
type FindKernel func() (folder, binary string, err error)

// Report writes its findings. Everything it looks for is optional, so it fails only if no model could run at all.
func Report(out io.Writer, findKernel FindKernel) error {
	chosen, err := engine.FindDevice("")
	choice := finding{topic: "default", state: "models run on " + chosen.String()}
	if err != nil {
		choice = finding{"default", "no model can run", err.Error()}
	}
	findings := []finding{choice, backend("webgpu"), webGPURuntime(engine.FindRuntime())}
	for _, adapter := range engine.Adapters() {
		kind := "software"
		if adapter.Hardware {
			kind = "hardware"
		}
		findings = append(findings, finding{topic: "adapter", state: adapter.Name + ": " + kind})
	}
	findings = append(findings, adapterVariables()...)
	if runtime.GOOS == "linux" {
		findings = append(findings, vulkanDrivers())
	}
	findings = append(findings, backend("cpu"), backend("xla"))
	findings = append(findings, jupyter(), kernelspec(findKernel), cache(engine.CacheFolder()))
	for _, f := range findings {
		mark, text := "ok", f.state
		if f.remedy != "" {
			mark, text = "--", text+"\n"+f.remedy
		}
		fmt.Fprintf(out, "%s  %-8s %s\n", mark, f.topic, strings.ReplaceAll(text, "\n", "\n"+strings.Repeat(" ", 13)))
	}
	return err
}

func backend(name string) finding {
	device, err := engine.FindDevice(name)
	switch {
	case err != nil:
		return finding{name, "not available", err.Error()}
	case name == "webgpu" && !device.Hardware:
		return finding{name, device.Name + ", a software adapter",
			"It runs kernels and kernel paths, slowly. If there is a GPU, install its maker's Vulkan driver."}
	}
	return finding{topic: name, state: device.Name}
}

func webGPURuntime(found engine.Runtime, err error) finding {
	switch {
	case err != nil:
		return finding{"runtime", "none", err.Error()}
	case found.WhyLinked != "":
		return finding{"runtime", "linked, which has no f16, subgroups or tensor cores", found.WhyLinked}
	case found.Features == "":
		return finding{topic: "runtime", state: "current, from " + found.Library}
	}
	return finding{topic: "runtime", state: "current, from " + found.Library + "\nfeatures: " + found.Features}
}

// adapterVariables explains why the adapter that is taken may not be the first.
func adapterVariables() []finding {
	var findings []finding
	if value := os.Getenv("DOPPLERNB_ADAPTER"); value != "" {
		state := fmt.Sprintf("DOPPLERNB_ADAPTER=%q keeps to the adapters with that in their names", value)
		findings = append(findings, finding{topic: "choice", state: state})
	}
	if value, isSet := os.LookupEnv("CUDA_VISIBLE_DEVICES"); isSet {
		state := fmt.Sprintf("CUDA_VISIBLE_DEVICES=%q rules out the NVIDIA GPUs that it does not name", value)
		findings = append(findings, finding{topic: "choice", state: state})
	}
	return findings
}

// vulkanDrivers lists the drivers' manifests where the Vulkan loader looks for them.
func vulkanDrivers() finding {
	const remedy = "Install your GPU maker's Vulkan driver, or Mesa's: apt install libvulkan1 mesa-vulkan-drivers."
	for _, variable := range []string{"VK_DRIVER_FILES", "VK_ICD_FILENAMES"} {
		if value := os.Getenv(variable); value != "" {
			f := finding{topic: "drivers", state: "only those in " + variable + "=" + value}
			for _, file := range filepath.SplitList(value) {
				if _, err := os.Stat(file); err != nil {
					f.remedy = fmt.Sprintf("Correct or unset %s: %v.", variable, err)
				}
			}
			return f
		}
	}
	var names []string
	for _, folder := range []string{"/etc", "/usr/local/share", "/usr/share"} {
		entries, _ := os.ReadDir(filepath.Join(folder, "vulkan", "icd.d")) // a missing folder has no drivers
		for _, entry := range entries {
			names = append(names, strings.TrimSuffix(entry.Name(), ".json"))
		}
	}
	if names == nil {
		return finding{"drivers", "no Vulkan driver is installed system-wide", remedy}
	}
	return finding{topic: "drivers", state: strings.Join(names, ", ")}
}

func jupyter() finding {
	path, err := exec.LookPath("jupyter")
	if err != nil {
		return finding{"jupyter", "not on PATH", "Install it with `pip install jupyterlab`. `dopplernb run` and `dopplernb serve` work without it."}
	}
	return finding{topic: "jupyter", state: path}
}

func kernelspec(find FindKernel) finding {
	const remedy = "Run `dopplernb install`."
	folder, binary, err := find()
	if err != nil {
		return finding{"kernel", err.Error(), remedy}
	}
	registered, err := os.Stat(binary)
	if err != nil {
		return finding{"kernel", fmt.Sprintf("%s starts %s, which is gone", folder, binary), remedy}
	}
	if self, err := os.Executable(); err == nil {
		if running, err := os.Stat(self); err == nil && !os.SameFile(registered, running) {
			return finding{"kernel", fmt.Sprintf("%s starts another binary, %s", folder, binary), "To use this one, run `dopplernb install`."}
		}
	}
	return finding{topic: "kernel", state: folder}
}

func cache(folder string) finding {
	const remedy = "Set HF_HOME to a folder that you can write to."
	var size int64
	err := filepath.WalkDir(folder+string(filepath.Separator), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() { // snapshots are links to the blobs, which count once
			return err
		}
		info, err := entry.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return finding{topic: "models", state: folder + " will be made by the first download"}
	}
	if err != nil {
		return finding{"models", err.Error(), remedy}
	}
	models, _ := filepath.Glob(filepath.Join(folder, "models--*")) // a name that is no pattern only loses the count
	f := finding{topic: "models", state: fmt.Sprintf("%d in %s, %s", len(models), folder, quantity.Bytes(size))}
	probe, err := os.CreateTemp(folder, ".doctor")
	if err != nil {
		f.remedy = "It is read-only, so only these models will load. " + remedy
		return f
	}
	probe.Close()
	os.Remove(probe.Name())
	return f
}
