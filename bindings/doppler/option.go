package doppler

import "github.com/dopplernb/dopplernb/engine"

type (
	// Option changes how a model is loaded or run. A later one wins, and a call refuses one that does not apply to it.
	Option = engine.Option
	// Phase tells a prompt from the tokens generated after it.
	Phase = engine.Phase
	// Site tells a Patch where it is: the tensor's Name, its Layer, the Phase, and Start, the position of the first token it is given.
	Site = engine.Site
)

const (
	// PrefillPhase runs a prompt, many tokens at a time.
	PrefillPhase = engine.PrefillPhase
	// DecodePhase generates, one token at a time.
	DecodePhase = engine.DecodePhase
)

// Backend picks what runs a model: "webgpu", "cpu" or "xla". Naming "webgpu" also accepts a software adapter.
func Backend(name string) Option { return engine.Backend(name) }

// RequireGPU makes Load fail where there is no hardware GPU, and not fall back to the CPU.
func RequireGPU() Option { return engine.RequireGPU() }

// Quantize packs a model's matrices as "q8_0" or "q4_k".
func Quantize(format string) Option { return engine.Quantize(format) }

// ContextLength limits how many tokens a sequence may hold.
func ContextLength(tokens int) Option { return engine.ContextLength(tokens) }

// LoRA attaches an adapter, from a Hugging Face id, a PEFT folder or one of Doppler's files.
func LoRA(source string) Option { return engine.LoRA(source) }

// LoRAScale sets the strength of the adapter attached last: 1 is as trained, and 0 removes it.
func LoRAScale(scale float64) Option { return engine.LoRAScale(scale) }

// Config overrides a value of the model's config.json, as in Config("rope_theta", 1e6).
func Config(key string, value any) Option { return engine.Config(key, value) }

// SetWeight replaces a weight, named and shaped as Weight gives it.
func SetWeight(name string, value *Tensor) Option { return engine.SetWeight(name, value) }

// Pipeline rearranges or skips the parts of layers, as a layer pipeline in JSON, or its file, says.
func Pipeline(jsonOrFile string) Option { return engine.Pipeline(jsonOrFile) }

// Patch replaces the tensors whose names match a pattern with what edit returns, which must have the same shape.
// x is one chunk of tokens, the first at position at.Start. Patches stack.
func Patch(pattern string, edit func(x *Tensor, at Site) *Tensor) Option {
	return engine.Patch(pattern, edit)
}

// Add adds a vector to every token of the tensors whose names match a pattern. Unlike a Patch, it runs on the device at full speed.
func Add(pattern string, vector *Tensor) Option { return engine.Add(pattern, vector) }

// Quiet stops a call from printing text and progress as it goes.
func Quiet() Option { return engine.Quiet() }

// MaxTokens limits how many tokens are generated: by default as the model says, or to 256. For Bench it is how many are decoded.
func MaxTokens(n int) Option { return engine.MaxTokens(n) }

// Temperature divides the logits before sampling. Zero always takes the likeliest token.
func Temperature(t float64) Option { return engine.Temperature(t) }

// TopK samples among the k likeliest tokens only.
func TopK(k int) Option { return engine.TopK(k) }

// TopP samples among the fewest likeliest tokens whose probabilities add up to p.
func TopP(p float64) Option { return engine.TopP(p) }

// RepetitionPenalty, above 1, makes tokens that have already occurred less likely.
func RepetitionPenalty(penalty float64) Option { return engine.RepetitionPenalty(penalty) }

// Seed makes sampling repeatable.
func Seed(seed int) Option { return engine.Seed(seed) }

// Stop ends a generation at the first of these texts, which is left out.
func Stop(texts ...string) Option { return engine.Stop(texts...) }

// EndTokens replaces the model's own list of the tokens that end a generation.
func EndTokens(ids ...int) Option { return engine.EndTokens(ids...) }

// TemplateValue sets a variable of the chat template, as in TemplateValue("enable_thinking", false).
func TemplateValue(name string, value any) Option { return engine.TemplateValue(name, value) }

// EmbedAs puts one of an embedding model's named prompts, such as "query" or "document", before each text.
func EmbedAs(promptName string) Option { return engine.EmbedAs(promptName) }

// Keep traces the tensors whose names match a pattern during a generation, into its Trace. For Compare it chooses those to line up.
func Keep(pattern string) Option { return engine.Keep(pattern) }

// Layers keeps only these layers' tensors. Negative numbers count from the last.
func Layers(layers ...int) Option { return engine.Layers(layers...) }

// Positions keeps only these tokens' rows. Negative numbers count from the last.
func Positions(positions ...int) Option { return engine.Positions(positions...) }

// Tolerance is the error that Compare allows, relative to the largest value in a token's row.
// By default it is 1e-3, or 1e-2 where one side rounds caches or activations to f16.
func Tolerance(relative float64) Option { return engine.Tolerance(relative) }

// Steps is how many decode steps Compare and Profile run after the prompt; 4 by default.
func Steps(n int) Option { return engine.Steps(n) }

// PromptTokens is the length of the prompt whose prefill Bench times.
func PromptTokens(n int) Option { return engine.PromptTokens(n) }

// Depth is how many tokens are already in the cache when Bench starts its clock.
func Depth(tokens int) Option { return engine.Depth(tokens) }

// Repeats is how many timed runs Bench makes.
func Repeats(n int) Option { return engine.Repeats(n) }
