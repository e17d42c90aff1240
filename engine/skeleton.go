// Package engine loads language models and runs them on WebGPU, the CPU or XLA, with every tensor open to reading and change.
package engine

import (
	"context"
	"errors"
	"time"

	"github.com/dopplernb/dopplernb/engine/internal/graph"
	"github.com/dopplernb/dopplernb/engine/internal/kernelpath"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

var errPending = errors.New("not built yet")

type variant struct{ path *kernelpath.Path }
type request struct{}

// Phase tells a prompt from the tokens generated after it.
type Phase = graph.Phase

// The phases.
const (
	PrefillPhase = graph.Prefill
	DecodePhase  = graph.Decode
)

// Model is a loaded model, or a variant of one.
type Model struct {
	Config ModelConfig
	variant
}

// ModelConfig describes a model.
type ModelConfig struct {
	Source, Architecture, Format                                                 string // Format: such as "BF16" or "Q4_K, Q6_K"
	Layers, Width, Heads, CacheHeads, HeadSize, Inner, Vocabulary, ContextLength int
	Parameters, WeightBytes                                                      int64
}

// Device is what runs a model.
type Device struct {
	Backend, Name string
	Hardware      bool
	Allocated     int64
}

// Progress is the state of a long job.
type Progress struct {
	Task        string // a file's name, "prefill"...
	Unit        string // "bytes", "tokens", "texts"
	Done, Total int64
}

// Site says where a patch is being applied.
type Site struct {
	Name         string
	Layer, Start int
	Phase        Phase
}

// Message is one turn of a chat.
type Message struct{ Role, Content string }

// Generation is generated text.
type Generation struct {
	Text   string
	Tokens []int
	Ended  string // "end token", "stop string", "max tokens" or "context"
	Stats  Stats
	Trace  *Trace // with Keep
}

// Stats says how long a generation took.
type Stats struct {
	PromptTokens, ReusedTokens, NewTokens int
	Prefill, Decode                       time.Duration
}

func (Stats) PrefillRate() float64 { return 0 }
func (Stats) DecodeRate() float64  { return 0 }
func (Stats) String() string       { return "" }

// Trace is the tensors kept from one run.
type Trace struct {
	Tokens []int
	Pieces []string // each token's text
}

func (*Trace) Names() []string                         { return nil }
func (*Trace) Get(name string) (*tensor.Tensor, error) { return nil, errPending }
func (*Trace) Positions(name string) ([]int, error)    { return nil, errPending }
func (*Trace) Save(file string) error                  { return errPending }
func ReadTrace(file string) (*Trace, error)            { return nil, errPending }

// Reading is what one probe saw at one token.
type Reading struct {
	ID, Name string
	Position int
	Dims     []int
	Values   []float32
}

func (Reading) String() string { return "" }

// Subject is a *Model or a *Trace.
type Subject interface{ subject() }

func (*Model) subject() {}
func (*Trace) subject() {}

// Comparison is the result of Compare.
type Comparison struct {
	OK        bool
	First     string // the first name at fault
	Phase     Phase  // First's
	Kernel    string // First's
	Tolerance float64
	Tensors   []Difference // in the model's order, prefill's and then decode's
	KL, Top1  float64      // mean KL in nats and the share of positions with the same top token; NaN with no logits
	Notes     []string
}

// Difference is one tensor's error, relative to the reference's largest value.
type Difference struct {
	Name        string
	Layer       int
	Phase       Phase
	Kernel      string
	Accumulated float64
	Alone       float64 // on the reference's inputs
	OK          bool
}

func (*Comparison) Require() error { return errPending }
func (*Comparison) String() string { return "" }

// Limits is what a device was measured to sustain; zero if unknown.
type Limits struct{ BytesPerSecond, FLOPsPerSecond float64 }

// Profile is the time that each step took.
type Profile struct {
	Device Device
	Limits Limits
	Steps  []StepTime
}

// StepTime is one step, or a sum of steps. Decode's figures are for one token.
type StepTime struct {
	Phase            Phase
	Name, Op, Kernel string
	Layer, Calls     int
	Time             time.Duration
	Bytes, FLOPs     float64
}

func (*Profile) ByOp() []StepTime     { return nil }
func (*Profile) ByKernel() []StepTime { return nil }
func (*Profile) String() string       { return "" }

// Benchmark is a model's speed.
type Benchmark struct {
	Device          Device
	Limits          Limits
	Prefill, Decode Speed
}

// Speed is in tokens a second.
type Speed struct {
	Tokens                         int
	Median, Lowest, Highest        float64
	BytesPerSecond, FLOPsPerSecond float64 // at the median
}

func (*Benchmark) RequireWithin(ctx context.Context, baseline *Model, slack float64) error {
	return errPending
}
func (*Benchmark) String() string { return "" }

func FindDevice(backend string) (Device, error) { return Device{}, errPending }
func Load(ctx context.Context, source string, options ...Option) (*Model, error) {
	return nil, errPending
}
func (m *Model) With(ctx context.Context, options ...Option) (*Model, error) { return nil, errPending }
func (m *Model) Close() error                                                { return nil }
func (m *Model) Device() Device                                              { return Device{} }
func (m *Model) Names() []string                                             { return nil }
func (m *Model) WeightNames() []string                                       { return nil }
func (m *Model) Weight(name string) (*tensor.Tensor, error)                  { return nil, errPending }
func (m *Model) Encode(text string) ([]int, error)                           { return nil, errPending }
func (m *Model) Decode(ids []int) (string, error)                            { return "", errPending }
func (m *Model) Token(text string) (int, error)                              { return 0, errPending }
func (m *Model) Generate(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	return nil, errPending
}
func (m *Model) Chat(ctx context.Context, prompt any, options ...Option) (*Generation, error) {
	return nil, errPending
}
func (m *Model) ChatPrompt(prompt any, options ...Option) ([]int, error) { return nil, errPending }
func (m *Model) Logits(ctx context.Context, prompt any, options ...Option) (*tensor.Tensor, error) {
	return nil, errPending
}
func (m *Model) Unembed(ctx context.Context, x *tensor.Tensor) (*tensor.Tensor, error) {
	return nil, errPending
}
func (m *Model) Embed(ctx context.Context, texts []string, options ...Option) (*tensor.Tensor, error) {
	return nil, errPending
}
func (m *Model) Trace(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	return nil, errPending
}
func (m *Model) Cache(ctx context.Context, prompt any, pattern string, options ...Option) (*Trace, error) {
	return nil, errPending
}
func (m *Model) Probe(ctx context.Context, prompt any, probes string) ([]Reading, error) {
	return nil, errPending
}
func (m *Model) Profile(ctx context.Context, prompt any, options ...Option) (*Profile, error) {
	return nil, errPending
}
func (m *Model) Bench(ctx context.Context, options ...Option) (*Benchmark, error) {
	return nil, errPending
}
func Compare(ctx context.Context, reference, candidate Subject, prompt any, options ...Option) (*Comparison, error) {
	return nil, errPending
}

func Backend(name string) Option                         { return Option{} }
func RequireGPU() Option                                 { return Option{} }
func Quantize(format string) Option                      { return Option{} }
func ContextLength(tokens int) Option                    { return Option{} }
func LoRA(source string) Option                          { return Option{} }
func LoRAScale(scale float64) Option                     { return Option{} }
func Config(key string, value any) Option                { return Option{} }
func SetWeight(name string, value *tensor.Tensor) Option { return Option{} }
func Pipeline(jsonOrFile string) Option                  { return Option{} }
func Patch(pattern string, edit func(x *tensor.Tensor, at Site) *tensor.Tensor) Option {
	return Option{}
}
func Add(pattern string, vector *tensor.Tensor) Option { return Option{} }
func OnProgress(report func(Progress)) Option          { return Option{} }
func OnWarning(warn func(message string)) Option       { return Option{} }
func OnText(write func(text string)) Option            { return Option{} }
func Quiet() Option                                    { return Option{} }
func MaxTokens(n int) Option                           { return Option{} }
func Temperature(t float64) Option                     { return Option{} }
func TopK(k int) Option                                { return Option{} }
func TopP(p float64) Option                            { return Option{} }
func RepetitionPenalty(penalty float64) Option         { return Option{} }
func Seed(seed int) Option                             { return Option{} }
func Stop(texts ...string) Option                      { return Option{} }
func EndTokens(ids ...int) Option                      { return Option{} }
func TemplateValue(name string, value any) Option      { return Option{} }
func Keep(pattern string) Option                       { return Option{} }
func Layers(layers ...int) Option                      { return Option{} }
func Positions(positions ...int) Option                { return Option{} }
func Tolerance(relative float64) Option                { return Option{} }
func Steps(n int) Option                               { return Option{} }
func PromptTokens(n int) Option                        { return Option{} }
func Depth(tokens int) Option                          { return Option{} }
func Repeats(n int) Option                             { return Option{} }
