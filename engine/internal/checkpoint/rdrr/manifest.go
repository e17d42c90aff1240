package rdrr

import (
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/foreign"
	"github.com/dopplernb/dopplernb/engine/internal/jsonfile"
)

// manifest is the part of manifest.json that says what the model is. Its keys are these
// names in another case. A zero stands for null, which means that a feature is off.
type manifest struct {
	Version      json.Number
	ModelType    string
	Architecture architecture
	Inference    *inference
	MoEConfig    *struct {
		NumExperts, NumExpertsPerToken int
		ExpertFormat                   string
	}
	Config struct {
		Diffusion struct {
			Components map[string]struct{ Config foreign.Object }
		}
	}
	EndTokens jsonfile.List[int] `json:"eos_token_id"`
	Tokenizer *tokenizerEntry

	Shards        []shard
	TotalSize     int
	HashAlgorithm string
	Tensors       map[string]tensor
	TensorsFile   string
}

type architecture struct {
	NumLayers, HiddenSize, IntermediateSize      int
	NumAttentionHeads, NumKeyValueHeads, HeadDim int
	VocabSize, MaxSeqLen                         int

	// Qwen 3.5.
	LinearNumKeyHeads, LinearNumValueHeads                    int
	LinearKeyHeadDim, LinearValueHeadDim, LinearConvKernelDim int

	// Gemma 4.
	HiddenSizePerLayerInput, VocabSizePerLayerInput          int
	GlobalHeadDim, NumGlobalKeyValueHeads, NumKVSharedLayers int
}

// UnmarshalJSON skips the word that a diffusion model has here.
func (a *architecture) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		return nil
	}
	type plain architecture
	return json.Unmarshal(data, (*plain)(a))
}

type inference struct {
	Attention struct {
		QueryPreAttnScalar, AttnLogitSoftcapping float64
		SlidingWindow                            int
		ValueNorm, AttentionOutputGate           bool
		Causal                                   *bool
	}
	Normalization struct {
		RMSNormEps          float64
		RMSNormWeightOffset bool
	}
	FFN struct {
		Activation       string
		GatedActivation  *bool
		SwiGLULimit      float64
		UseDoubleWideMLP bool
	}
	RoPE struct {
		RopeTheta, RopeLocalTheta                         float64
		RopeScalingType, RopeLocalScalingType             string
		RopeScalingFactor, RopeLocalScalingFactor         float64
		YarnBetaFast, RopeLocalYarnBetaFast               float64
		YarnBetaSlow, RopeLocalYarnBetaSlow               float64
		YarnOriginalMaxPos, RopeLocalYarnOriginalMaxPos   float64
		PartialRotaryFactor, RopeLocalPartialRotaryFactor float64
		RopeFrequencyBaseDim, RopeLocalFrequencyBaseDim   int
		RopeInterleaved                                   bool
		MropeSection                                      []int
	}
	Output struct {
		FinalLogitSoftcapping, EmbeddingScale, LogitInputScale float64
		TieWordEmbeddings, ScaleEmbeddings, EmbeddingTranspose bool
		EmbeddingPostprocessor                                 *postprocessor
	}
	LayerPattern struct {
		Type, GlobalPattern string
		Period, Offset      int
		LayerTypes          []string
		ResidualBranchScale float64
	}
	ChatTemplate struct{ Type string }
	Pipeline     any
}

type postprocessor struct {
	PoolingMode, Normalize string
	IncludePrompt          *bool
	Projections            []struct{ WeightTensor, BiasTensor, Activation string }
}

func readManifest(folder string) (*manifest, error) {
	path, m := filepath.Join(folder, ManifestFile), &manifest{}
	if err := jsonfile.Read(path, m); err != nil {
		return nil, err
	}
	if err := m.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func (m *manifest) check() error {
	if len(m.Shards) == 0 {
		return errors.New("it lists no shards, so it is not an RDRR manifest, or its weights are in another model (weightsRef), which is not supported")
	}
	if version, err := m.Version.Float64(); err != nil || version != 1 {
		return fmt.Errorf("its version is %q, and only 1 is read", m.Version)
	}
	for _, name := range m.files() {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("it names the file %q, which is outside the model's folder", name)
		}
	}
	return nil
}
