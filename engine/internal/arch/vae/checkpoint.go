package vae

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

// named is a VAE's weights under the names that diffusers has for them today.
type named map[string]*weights.Tensor

func (w named) hasPrefix(prefix string) bool {
	for name := range w {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// count is the number of a list's modules.
func (w named) count(list string) int {
	count := 0
	for w.hasPrefix(child(list, count) + ".") {
		count++
	}
	return count
}

var (
	// A whole pipeline in one file has its VAE under one of these.
	pipelinePrefixes = []string{"first_stage_model.", "vae."}
	// What training leaves behind.
	leftover = regexp.MustCompile(`^(loss|model_ema)\.|\.num_batches_tracked$`)
	// A stage in the names of the original latent diffusion code, whose decoder counts from the other end.
	originalStage = regexp.MustCompile(`^(?:encoder\.down|decoder\.up)\.(\d)\.`)

	// The original code's names, and then those of diffusers before 0.17.
	spellings = strings.NewReplacer(
		".mid.block_1.", ".mid_block.resnets.0.", ".mid.block_2.", ".mid_block.resnets.1.",
		".mid.attn_1.norm.", ".mid_block.attentions.0.group_norm.", ".mid.attn_1.proj_out.", ".mid_block.attentions.0.to_out.0.",
		".mid.attn_1.", ".mid_block.attentions.0.to_", ".block.", ".resnets.", ".nin_shortcut.", ".conv_shortcut.",
		".downsample.", ".downsamplers.0.", ".upsample.", ".upsamplers.0.",
		".query.", ".to_q.", ".key.", ".to_k.", ".value.", ".to_v.", ".proj_attn.", ".to_out.0.",
	)
)

// diffusersNames picks the VAE's weights out of a checkpoint.
func diffusersNames(set *weights.Set) (named, error) {
	names, prefix := set.Names(), ""
	for _, candidate := range pipelinePrefixes {
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, candidate+"decoder.") }) {
			prefix = candidate
		}
	}
	lastStage := -1
	for slices.ContainsFunc(names, func(name string) bool { return strings.HasPrefix(name, child(prefix+"decoder.up", lastStage+1)+".") }) {
		lastStage++
	}
	stored := named{}
	for _, full := range names {
		name, ours := strings.CutPrefix(full, prefix)
		if !ours || leftover.MatchString(name) {
			continue
		}
		if match := originalStage.FindStringSubmatch(name); match != nil {
			stage, _ := strconv.Atoi(match[1]) // it is a digit
			block := child("encoder.down_blocks", stage)
			if strings.HasPrefix(name, "decoder.") {
				block = child("decoder.up_blocks", lastStage-stage)
			}
			name = block + "." + name[len(match[0]):]
		}
		if name = spellings.Replace(name); lastStage >= 0 {
			name = strings.Replace(name, "coder.norm_out.", "coder.conv_norm_out.", 1)
		}
		t, err := set.Get(full)
		if err != nil {
			return nil, err
		}
		if stored[name] != nil {
			return nil, fmt.Errorf("%s has the weight %s under two names", set.Source, name)
		}
		stored[name] = t.Renamed(name)
	}
	return stored, nil
}

// inferConfig gives the config of an AutoencoderKL that has none. Its weights say all but how its latents are scaled.
func inferConfig(w named, overrides map[string]any) (config []byte, warnings []string, err error) {
	stages, first := w.count("decoder.up_blocks"), w["decoder.conv_in.weight"]
	var widths []int
	for i := stages - 1; i >= 0; i-- {
		if t := w[child("decoder.up_blocks", i)+".resnets.0.conv1.bias"]; t != nil {
			widths = append(widths, t.Columns())
		}
	}
	if first == nil || len(first.Shape) != 4 || stages == 0 || len(widths) != stages {
		return nil, nil, errors.New("it holds no AutoencoderKL, and any other VAE needs diffusers' names and config.json: write those with save_pretrained")
	}
	channels, layers := first.Shape[1], w.count("decoder.up_blocks.0.resnets")-1
	scaling, shift := 0.18215, 0.0
	guess := `Stable Diffusion 1 and 2's. For XL add Config("scaling_factor", 0.13025)`
	if channels == 16 {
		scaling, shift = 0.3611, 0.1159
		guess = `FLUX.1's. For Stable Diffusion 3 add Config("scaling_factor", 1.5305) and Config("shift_factor", 0.0609)`
	}
	if overrides["scaling_factor"] == nil || shift != 0 && overrides["shift_factor"] == nil {
		warnings = []string{"a single-file checkpoint does not say how its latents are scaled, so the scaling is taken to be " + guess}
	}
	config, err = json.Marshal(map[string]any{
		classKey: "AutoencoderKL", "latent_channels": channels, "block_out_channels": widths, "layers_per_block": layers,
		"down_block_types": slices.Repeat([]string{downBlock}, stages), "up_block_types": slices.Repeat([]string{upBlock}, stages),
		"use_quant_conv": w.hasPrefix("quant_conv."), "use_post_quant_conv": w.hasPrefix("post_quant_conv."),
		"mid_block_add_attention": w.hasPrefix("decoder.mid_block.attentions."), "scaling_factor": scaling, "shift_factor": shift,
	})
	return config, warnings, err
}
