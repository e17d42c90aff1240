package engine

import (
	"cmp"
	"image"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/call"
	"github.com/dopplernb/dopplernb/engine/internal/chat"
	"github.com/dopplernb/dopplernb/engine/internal/host"
)

// MaxTokens is the most tokens to generate: by default what generation_config.json says, or 256.
// In a benchmark it is how many are decoded.
//
// For Generate, Chat, GenerateAll, ChatAll and Bench.
func MaxTokens(n int) Option {
	return option("MaxTokens", atLeast(n, 1), func(s *call.Settings) { s.MaxTokens = n })
}

// Temperature divides the logits before sampling; 0 always takes the likeliest token.
//
// Sampling follows the model's generation_config.json, and transformers where that is silent: it is greedy unless the
// file, Temperature, TopK or TopP asks for sampling, and then has temperature 1, top-k 50 and top-p 1.
//
// For Generate, Chat, GenerateAll, ChatAll and Bench.
func Temperature(t float64) Option {
	return option("Temperature", finite(t, t >= 0, "finite and at least 0"), func(s *call.Settings) { s.Temperature = &t })
}

// TopK samples among the k likeliest tokens; 0 is all of them.
//
// For Generate, Chat, GenerateAll, ChatAll and Bench.
func TopK(k int) Option {
	return option("TopK", atLeast(k, 0), func(s *call.Settings) { s.TopK = &k })
}

// TopP samples among the fewest likeliest tokens that have probability p together.
//
// For Generate, Chat, GenerateAll, ChatAll and Bench.
func TopP(p float64) Option {
	return option("TopP", finite(p, p > 0 && p <= 1, "above 0 and at most 1"), func(s *call.Settings) { s.TopP = &p })
}

// RepetitionPenalty makes every token of the text so far, the prompt's too, less likely if it is above 1.
//
// For Generate, Chat, GenerateAll, ChatAll and Bench.
func RepetitionPenalty(penalty float64) Option {
	fault := finite(penalty, float32(penalty) > 0, "finite and above 0")
	return option("RepetitionPenalty", fault, func(s *call.Settings) { s.Penalty = &penalty })
}

// Seed makes sampling repeatable, and means the same on every backend. In training it shuffles, and is 0 by default.
//
// For Generate, Chat, GenerateAll, ChatAll, Train, TrainSplice and TrainLoRA.
func Seed(seed int) Option {
	return option("Seed", nil, func(s *call.Settings) { s.Seed, s.Seeds = &seed, nil })
}

// SeedEach is Seed, with one for each prompt. It warns if decoding is greedy, since equal prompts then cannot differ.
//
// For GenerateAll and ChatAll.
func SeedEach(seeds []int) Option {
	seeds = append([]int{}, seeds...)
	return option("SeedEach", nil, func(s *call.Settings) { s.Seed, s.Seeds = nil, seeds })
}

// KeepLogProbs gives a generation the LogProbs of its tokens: the model's own, before any penalty or temperature.
//
// For Generate, Chat, GenerateAll and ChatAll.
func KeepLogProbs() Option {
	return option("KeepLogProbs", nil, func(s *call.Settings) { s.LogProbs = true })
}

// Stop ends the text before the first of these strings, in place of any in generation_config.json.
//
// For Generate, Chat, GenerateAll and ChatAll.
func Stop(texts ...string) Option {
	texts = append([]string{}, texts...)
	fault := unless(!slices.Contains(texts, ""), "a stop string is empty")
	return option("Stop", fault, func(s *call.Settings) { s.Stops = texts })
}

// EndTokens ends the text at any of these tokens, in place of the model's own; with none, no token ends it.
//
// For Generate, Chat, GenerateAll and ChatAll.
func EndTokens(ids ...int) Option {
	ids = append([]int{}, ids...)
	return option("EndTokens", nil, func(s *call.Settings) { s.EndTokens = ids })
}

// OnText receives the text as it is generated, in whole characters, and never any of a stop string.
//
// For Generate and Chat.
func OnText(write func(text string)) Option {
	return option("OnText", nil, func(s *call.Settings) { s.OnText = write })
}

// TemplateValue sets a variable of the chat template, as in TemplateValue("enable_thinking", false).
//
// For Chat, ChatPrompt, ChatAll, GenerateAll, TraceAll, TraceEach, LogitsAll, Score, ScoreAll, Measure, PatchEach,
// LogitParts, TopExamples, GradientsAll, Attribute, Activations, TrainSplice and TrainLoRA.
func TemplateValue(name string, value any) Option {
	return option("TemplateValue", nil, func(s *call.Settings) { s.TemplateValues = with(s.TemplateValues, name, value) })
}

// ContinueFinalMessage leaves the last message open, so that the model goes on with it instead of starting a reply.
// It is transformers' continue_final_message. The result holds only the new text.
//
// For Chat, ChatPrompt, ChatAll, GenerateAll, TraceAll, TraceEach, LogitsAll, Score, ScoreAll, Measure, PatchEach,
// LogitParts, TopExamples, GradientsAll, Attribute, Activations, TrainSplice and TrainLoRA.
func ContinueFinalMessage() Option {
	return option("ContinueFinalMessage", nil, func(s *call.Settings) {
		s.TemplateValues = with(s.TemplateValues, chat.ContinueVariable, any(true))
	})
}

// Image shows a picture to a model that reads pictures; give it once for each. In a chat each goes where a message says
// <image>, or else they all go before the first user message. With ids from ChatPrompt, give the same pictures again.
// A notebook reads one from a file with ReadImage.
//
// For Generate, Chat, ChatPrompt, Logits, Trace, Lens, Cache, Probe, Compare and Profile.
func Image(picture image.Image) Option {
	return option("Image", host.CheckImage(picture), func(s *call.Settings) { s.Pictures = append(s.Pictures, picture) })
}

// EmbedAs puts one of the checkpoint's named prompts, such as "query" or "document", before each text.
// Those two also choose any query_length or document_length that the checkpoint states.
//
// For Embed.
func EmbedAs(promptName string) Option {
	return option("EmbedAs", nil, func(s *call.Settings) { s.EmbedAs = promptName })
}

// Keep traces the tensors that match a pattern during a generation, into its Trace, and chooses those that a
// comparison lines up. Keeps add up.
//
// For Generate, Chat, GenerateAll, ChatAll, Compare and Apply.
func Keep(pattern string) Option {
	return option("Keep", nil, func(s *call.Settings) { s.Keep += " " + pattern })
}

// Layers keeps tensors from these layers only; -1 is the last. In a generation it chooses among what Keep keeps,
// and in an edit or a sweep what is changed. Results come in the model's order, whatever the order here.
//
// For Generate, Chat, Trace, Cache, Compare, GenerateAll, ChatAll, TraceAll, TraceEach, Edit, PatchEach, Attribute,
// Lens, Gradients and GradientsAll.
func Layers(layers ...int) Option {
	layers = slices.Clone(layers)
	return option("Layers", listed(layers), func(s *call.Settings) { s.Layers = layers })
}

// Positions keeps the rows of these tokens only, in this order; -1 is the last. In a generation it chooses among what
// Keep keeps, and -1 is the last token that ran. In an edit or a sweep it chooses what is changed, and -1 is the
// prompt's last.
//
// For Generate, Chat, Logits, Trace, Unembed, GenerateAll, ChatAll, LogitsAll, TraceAll, TraceEach, Edit, PatchEach,
// Attribute, Lens, Gradients, GradientsAll, Activations and TopExamples.
func Positions(positions ...int) Option {
	positions = slices.Clone(positions)
	return option("Positions", listed(positions), func(s *call.Settings) { s.Positions, s.PositionsEach = positions, nil })
}

// PositionsEach is Positions, with a list for each prompt. In an Edit, an empty list leaves its prompt alone.
//
// For GenerateAll, ChatAll, LogitsAll, TraceAll, TraceEach, Edit, PatchEach, Attribute, GradientsAll, Activations and
// TopExamples.
func PositionsEach(lists [][]int) Option {
	lists = convert(lists, func(list []int) []int { return append([]int{}, list...) })
	empty := slices.IndexFunc(lists, func(list []int) bool { return len(list) == 0 })
	return Option{"PositionsEach", func(s *call.Settings) error {
		s.Positions, s.PositionsEach = nil, lists
		return cmp.Or(
			unless(len(lists) > 0, "there are no lists"),
			unless(empty < 0 || s.Editing, "list %d is empty", empty),
			unless(len(slices.Concat(lists...)) > 0, "every list is empty"),
		)
	}}
}

func listed(indices []int) error {
	return unless(len(indices) > 0, "the list is empty: leave the option out for all of them")
}

// Tolerance is the largest error that passes, relative to the largest value in a token's row. By default it is 1e-3,
// or 1e-2 for a value that the two sides may round to f16 differently.
//
// For Compare and Check.
func Tolerance(relative float64) Option {
	fault := finite(relative, relative >= 0, "finite and at least 0")
	return option("Tolerance", fault, func(s *call.Settings) { s.Tolerance = &relative })
}

// MapNames pairs tensors that the two sides of a comparison name differently. A key is the reference's name and its
// value the candidate's, as in {"model.layers.*.mlp": "layer.*.ffn_out"}: a * stands for the same text in both.
// Other tensors still pair by name. Keep and the result use the candidate's names, or the model's if only the
// candidate is a trace. An entry that pairs nothing is an error. Maps add up.
//
// For Compare.
func MapNames(names map[string]string) Option {
	names = maps.Clone(names)
	var fault error
	for _, from := range slices.Sorted(maps.Keys(names)) {
		to := names[from]
		single := from != "" && to != "" && !strings.ContainsAny(from+to, " \t\r\n")
		fault = cmp.Or(fault,
			unless(single, "%q and %q must each be one name or pattern", from, to),
			unless(strings.Count(from, "*") == strings.Count(to, "*"), "%q and %q must have equally many *", from, to))
	}
	return option("MapNames", fault, func(s *call.Settings) {
		for from, to := range names {
			s.NameMap = with(s.NameMap, from, to)
		}
	})
}

// Steps is the number of decode steps that run after the prompt; 4 by default.
// Compared with a trace, they are its last tokens. In training it is the number of steps, by default one pass over the data.
//
// For Compare, Profile, Train, TrainSplice and TrainLoRA.
func Steps(n int) Option {
	return option("Steps", atLeast(n, 0), func(s *call.Settings) { s.Steps = &n })
}

// PromptTokens is the length of the prompt that is timed, or that a plan or a saved kernel is for.
//
// For Bench, Plan, Check and SaveKernel.
func PromptTokens(n int) Option {
	return option("PromptTokens", atLeast(n, 1), func(s *call.Settings) { s.PromptTokens = n })
}

// Depth is the number of tokens already in the cache when the clock starts. By default a benchmark has none,
// and a kernel's check as many as a benchmark's prompt.
//
// For Bench, Check and SaveKernel.
func Depth(tokens int) Option {
	return option("Depth", atLeast(tokens, 0), func(s *call.Settings) { s.Depth = &tokens })
}

// Repeats is the number of timed runs; 5 by default.
//
// For Bench.
func Repeats(n int) Option {
	return option("Repeats", atLeast(n, 1), func(s *call.Settings) { s.Repeats = n })
}

// Budget is the longest that a sweep may take, as in Budget(90 * time.Second); five minutes by default. It then keeps
// the best so far. Comparing and timing the tuned model come after that.
//
// For Tune.
func Budget(limit time.Duration) Option {
	// A bare number would be nanoseconds.
	fault := unless(limit >= time.Millisecond, "it is %v, but must be at least 1ms, as in 90 * time.Second", limit)
	return option("Budget", fault, func(s *call.Settings) { s.Budget = limit })
}

// Tiles has a VAE work on squares of at most that many pixels a side, which overlap by a quarter and are blended as
// AutoencoderKL's tiled decoding blends them. That bounds the memory, but changes the result a little: norms and
// attention see only a tile. The side is rounded up to a multiple of four latents.
//
// For VAE.Decode and VAE.Encode.
func Tiles(side int) Option {
	return option("Tiles", atLeast(side, 1), func(s *call.Settings) { s.TileSide = side })
}
