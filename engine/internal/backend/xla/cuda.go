package xla

/*
#cgo linux LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>
*/
import "C"

import (
	"slices"
	"unsafe"
)

// cudaLibraries are those that the CUDA plug-in asks for by name.
var cudaLibraries = []string{
	"cudart", "nvJitLink", "nvrtc", "nvrtc-builtins", "cublasLt", "cublas", "cudnn", "cufft", "cusparse", "cusolver", "cupti", "nccl", "nvshmem_host",
}

// preload loads NVIDIA's libraries from the folder in which pip puts them, where the system's loader does not look.
// Once a library is loaded it is found by its name. One that fails is left for the plug-in to report, if it needs it.
func preload(folder string) {
	var waiting []string
	for _, name := range cudaLibraries {
		waiting = append(waiting, glob(folder, "*/lib/lib"+name+".so.*")...)
	}
	// A library may need one that comes later in the list.
	for before := 0; before != len(waiting); {
		before, waiting = len(waiting), slices.DeleteFunc(waiting, load)
	}
}

func load(path string) bool {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	return C.dlopen(name, C.RTLD_LAZY|C.RTLD_LOCAL) != nil
}
