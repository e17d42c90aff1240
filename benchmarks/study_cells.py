"""dopplernb's side of the rows in studies.py: the cells, in Go.

Each follows PRELUDE and the variables that studies.py gives it. It works on `inputs`, times that with `timed`,
and ends with `finish`, which leaves report.json and result.safetensors in the notebook's folder.
"""

PRELUDE = """\
import ("encoding/json"; "fmt"; "os"; "runtime"; "runtime/debug"; "slices"; "time")

inputs := doppler.ReadTensors("inputs.safetensors")
report := map[string]any{"threads": runtime.GOMAXPROCS(0)}

func prompts(name string) [][]int {
    return slices.Collect(slices.Chunk(inputs[name].Ints(), inputs[name].Dim(1)))
}
func timed(warmUp, work func()) {
    warmUp()
    var seconds []float64
    for range runs {
        start := time.Now()
        work()
        seconds = append(seconds, time.Since(start).Seconds())
    }
    report["seconds"] = seconds
}
func finish(device string, result *doppler.Tensor) {
    report["device"] = device
    result.Save("result.safetensors")
    text, err := json.Marshal(report)
    if err == nil {
        err = os.WriteFile("report.json", text, 0o600)
    }
    if err != nil {
        panic(err)
    }
}
"""

LAST_LAYER = """\
corpus := prompts("prompts")
var traces doppler.Traces
work := func() { traces = m.TraceAll(corpus, name, doppler.Quiet()) }
timed(work, work)
finish(m.Device().String(), traces.Stack(name).Take(0, inputs["checked"].Ints()))
"""

PATCHING = """\
corrupted, clean := prompts("prompts"), prompts("sources")
metric := doppler.LogitDifference(inputs["right"].Ints(), inputs["wrong"].Ints())
var effect *doppler.Tensor
work := func() {
    effect = m.PatchEach(corrupted, clean, "layer.*.attn_out", metric, doppler.By("head"), doppler.Quiet()).Effect
}
timed(work, work)
finish(m.Device().String(), effect)
"""

# The result has the tokens that each prompt ran in its prefill, and those that it gained.
GENERATION = """\
questions := prompts("prompts")
var answers []*doppler.Generation
work := func() {
    answers = m.GenerateAll(
        questions, doppler.MaxTokens(tokens), doppler.Temperature(0), doppler.EndTokens(), doppler.Quiet())
}
timed(work, work)
var counts []int
for _, answer := range answers {
    counts = append(counts, answer.Stats.PromptTokens-answer.Stats.ReusedTokens, len(answer.Tokens))
}
finish(m.Device().String(), doppler.TensorFromInts(counts, len(answers), 2))
"""

# The corpus is an iterator that goes round the same prompts, so that it takes no more memory for being longer.
# Memory is sampled, since the system's own high-water mark would be that of loading the model. That has a pass of its
# own, with an eager collector: by default garbage may double the heap, and a short corpus ends before it has.
TRACE_EACH = """\
corpus := prompts("prompts")
var norms []float64 // of each prompt's trace, averaged over the rounds
var hostPeak, devicePeak int64
func sampleMemory() {
    text, err := os.ReadFile("/proc/self/statm")
    var mapped, resident int64
    if err == nil {
        _, err = fmt.Sscan(string(text), &mapped, &resident)
    }
    if err != nil {
        panic(err)
    }
    hostPeak, devicePeak = max(hostPeak, resident*int64(os.Getpagesize())), max(devicePeak, m.Device().Allocated)
}
func walk(rounds int, sample func()) {
    stream := func(yield func([]int) bool) {
        for i := range rounds * len(corpus) {
            if !yield(corpus[i%len(corpus)]) {
                return
            }
        }
    }
    norms = make([]float64, len(corpus))
    for i, trace := range m.TraceEach(stream, name, doppler.Quiet()) {
        norms[i%len(corpus)] += trace.Get(name).Norm().Item() / float64(rounds)
        if i%8 == 0 {
            sample()
        }
    }
}
timed(func() { walk(1, func() {}) }, func() { walk(rounds, func() {}) })
debug.SetGCPercent(5)
debug.FreeOSMemory()
walk(rounds, sampleMemory)
report["host_bytes"], report["device_bytes"] = hostPeak, devicePeak
finish(m.Device().String(), doppler.TensorFromFloats(norms, len(norms)))
"""

ATTRIBUTION = """\
corrupted, clean := prompts("prompts"), prompts("sources")
metric := doppler.LogitDifference(inputs["right"].Ints(), inputs["wrong"].Ints())
forward := func() { m.Measure(corrupted, metric, doppler.Quiet()) }
timed(forward, forward)
report["forward_seconds"] = report["seconds"]
var effect *doppler.Tensor
work := func() {
    effect = m.Attribute(corrupted, clean, "layer.*.attn_out", metric, doppler.By("head"), doppler.Quiet()).Effect
}
timed(work, work)
finish(m.Device().String(), effect)
"""

AUTOENCODER = """\
weights := nn.Weights{}
for _, name := range []string{"W_enc", "b_enc", "W_dec", "b_dec"} {
    weights[name] = inputs[name]
}
func encode(b *nn.Builder, x nn.Value) nn.Value {
    return x.Sub(b.Weight("b_dec")).MatMul(b.Weight("W_enc")).Add(b.Weight("b_enc")).ReLU()
}
func decode(b *nn.Builder, features nn.Value) nn.Value {
    return features.MatMul(b.Weight("W_dec")).Add(b.Weight("b_dec"))
}
"""

SPLICING = """\
sae := func(b *nn.Builder, x nn.Value) nn.Value { return decode(b, encode(b, x)) }
variant := m.With(doppler.Splice(name, sae, weights))
"""

# Steps are timed as the difference between a longer training and a shorter, which leaves out moving the weights.
TRAINING = """\
func loss(b *nn.Builder, x nn.Value) nn.Value {
    features := encode(b, x)
    return decode(b, features).Sub(x).Square().Sum().Add(features.Sum())
}
data := inputs["data"]
var training *doppler.Training
func train(steps int) float64 {
    start := time.Now()
    options := []doppler.Option{doppler.Steps(steps), doppler.BatchSize(data.Dim(0)), doppler.Backend(backend)}
    training = doppler.Train(loss, weights, data, append(options, doppler.Quiet())...)
    return time.Since(start).Seconds()
}
train(1)
var seconds []float64
for range runs {
    shorter := train(1)
    seconds = append(seconds, (train(1+steps)-shorter)/float64(steps))
}
report["seconds"] = seconds
finish("a training on "+backend, training.Losses)
"""

FAMILY_SOURCE = """\
report["source"] = doppler.FamilySource("llama")
finish(m.Device().String(), doppler.Full(0, 1))
"""

# The decode of m and of `variant`, which the code before it makes.
DECODING = """\
func decodeSeconds(m *doppler.Model) (seconds []float64) {
    for range 1 + runs {
        g := m.Generate(
            []int{1}, doppler.MaxTokens(tokens), doppler.Temperature(0), doppler.EndTokens(), doppler.Quiet())
        seconds = append(seconds, g.Stats.Decode.Seconds())
    }
    return seconds[1:]
}
report["plain_seconds"] = decodeSeconds(m)
report["seconds"] = decodeSeconds(variant)
finish(m.Device().String(), doppler.Full(float64(tokens), 1))
"""

MATMUL = """\
left, right := inputs["left"], inputs["right"]
var product *doppler.Tensor
work := func() { product = left.MatMul(right) }
timed(work, work)
finish(fmt.Sprintf("tensors on %d threads", runtime.GOMAXPROCS(0)), product)
"""
