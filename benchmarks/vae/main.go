// Command vae times the engine on a VAE's folder, and checks it against what diffusers gave. benchmarks/vae.py runs it.
//
//	vae FOLDER CASE.safetensors...
//
// For each case, which holds the inputs and outputs of both halves, it prints one line of JSON.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/dopplernb/dopplernb/engine"
	"github.com/dopplernb/dopplernb/engine/picture"
	"github.com/dopplernb/dopplernb/engine/tensor"
)

const repeats = 7

type result struct {
	Device       string  `json:"device"`
	Milliseconds float64 `json:"milliseconds"` // the median, from latents on the host to a picture on the host
	Bytes        int64   `json:"bytes"`        // on the device after decoding, with the weights
	DecodeError  float64 `json:"decode_error"`
	EncodeError  float64 `json:"encode_error"`
	// On the path exact, whose arithmetic is f32: the same time, and the larger of the two errors.
	ExactMilliseconds float64 `json:"exact_milliseconds"`
	ExactError        float64 `json:"exact_error"`
	Profile           string  `json:"profile"`
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: vae FOLDER CASE.safetensors...")
	}
	for _, file := range os.Args[2:] {
		ctx, want := context.Background(), must(tensor.ReadAll(file))
		r, exact := measure(ctx, os.Args[1], "fast", want), measure(ctx, os.Args[1], "exact", want)
		r.ExactMilliseconds, r.ExactError = exact.Milliseconds, max(exact.DecodeError, exact.EncodeError)
		fmt.Println(string(must(json.Marshal(r))))
	}
}

func measure(ctx context.Context, folder, path string, want map[string]*tensor.Tensor) result {
	vae := must(engine.LoadVAE(ctx, folder, engine.Path(path)))
	defer vae.Close()
	latents := want["decoder.input"]
	decoded := must(vae.Decode(ctx, latents))
	var times []float64
	for range repeats {
		start := time.Now()
		must(vae.Decode(ctx, latents))
		times = append(times, time.Since(start).Seconds()*1e3)
	}
	slices.Sort(times)
	r := result{Device: vae.Device().String(), Milliseconds: times[repeats/2], Bytes: vae.Device().Allocated}
	r.Profile = must(vae.Profile(ctx, latents)).String()
	r.DecodeError = gap(want["decoder.output"], decoded.Tensor())
	r.EncodeError = gap(want["encoder.output"], must(vae.Encode(ctx, must(picture.FromTensor(want["encoder.input"])))))
	return r
}

// gap is the largest error, relative to the largest value.
func gap(want, got *tensor.Tensor) float64 {
	return got.Sub(want).Abs().Max().Item() / want.Abs().Max().Item()
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
