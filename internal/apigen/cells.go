package main

// leftOut is what cells do not get. They report text, progress and warnings themselves, and the rest serves cmd.
var leftOut = []string{
	"OnText", "OnProgress", "OnWarning", "Progress", "KernelError",
	"Adapters", "CacheFolder", "FindDevice", "FindRuntime", "Runtime", "UseRuntimeLibrary",
}

// embedded types get a wrapper that embeds engine's, and hides those methods that have to change.
// A type that is neither embedded nor copied is an alias.
var embedded = []string{"Benchmark", "Comparison", "KernelCheck", "KernelPath", "Shader", "Training", "Tuning"}

// copied types get a wrapper with a copy of their fields, and with these hidden ones besides.
var copied = map[string]string{
	"Generation": "streamedIn context.Context // the cell that printed the text, which need not show it twice\n" +
		"saidCut bool // whether that cell also said that MaxTokens cut it",
	"Model": "",
	"Trace": "",
	"VAE":   "",
}

// mayBeWrapped names the parameters of type any that can hold a wrapper.
var mayBeWrapped = []string{"source", "reference"}

// borrowed gives the names in cells of the functions that they get from engine's subpackages.
var borrowed = map[string]map[string]string{
	"picture": {"FromTensor": "NewPicture", "Read": "ReadImage"},
	"tensor": {
		"Concat": "Concat", "Full": "Full", "Noise": "Noise", "Range": "Range", "Stack": "Stack",
		"Einsum": "Einsum", "Where": "Where", "FromFloats": "TensorFromFloats", "FromInts": "TensorFromInts",
		"New": "NewTensor", "Read": "ReadTensor", "ReadAll": "ReadTensors", "SaveAll": "SaveTensors",
	},
}
