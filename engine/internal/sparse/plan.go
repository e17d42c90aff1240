package sparse

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/dopplernb/dopplernb/engine/internal/model"
	"github.com/dopplernb/dopplernb/engine/internal/names"
)

const (
	loadingKeys = "model_from_pretrained_kwargs."
	centreKey   = loadingKeys + "center_writing_weights"
	factorKey   = "norm_scaling_factor"
	unscaledKey = "unscaled_embedding" // it was trained on embeddings before Gemma multiplies them by √width
)

// plan is what a config means for a model.
type plan struct {
	Form
	name            string // of the tensor
	width, features int    // features is zero unless the config states it

	inputScale  float64 // by which its inputs were multiplied in training
	unitDecoder bool    // its features are as if each row of the decoder had a norm of one
	warnings    []string
}

func readPlan(m *model.Model, f files, overrides map[string]any) (*plan, error) {
	c, err := readConfig(f, overrides)
	if err != nil {
		return nil, err
	}
	p := &plan{}
	p.readArchitecture(c)
	p.readTensor(c, m)
	p.readNormalisation(c)
	p.readProcessing(c, m)
	p.checkModel(c, m)
	c.checkOverrides(overrides)
	if c.err != nil {
		return nil, fmt.Errorf("%s: %w", cmp.Or(f.config, f.weights), c.err)
	}
	if keys := c.unread(); len(keys) > 0 {
		p.warn("%s has keys that are not known here, and have no effect: %s", f.config, strings.Join(keys, ", "))
	}
	return p, nil
}

func (p *plan) warn(format string, arguments ...any) {
	p.warnings = append(p.warnings, fmt.Sprintf(format, arguments...))
}

func (p *plan) readArchitecture(c *config) {
	const ownModule = ": give ReadTensors' result to a module of your own"
	if get(c, "type", "sae") != "sae" {
		c.refuse("type", "only an autoencoder, which writes the tensor that it reads, can be loaded")
	}
	if get(c, "affine_connection", false) {
		c.refuse("affine_connection", "an autoencoder has no skip connection")
	}
	architecture, activation := get(c, "architecture", "standard"), get(c, "activation_fn", "relu")
	if !slices.Contains([]string{"standard", "jumprelu", "jump_relu", "topk"}, architecture) {
		c.refuse("architecture", "only standard, jumprelu and topk can be loaded"+ownModule)
	}
	if activation != "relu" && activation != "topk" {
		c.refuse("activation_fn", "only relu and topk can be loaded"+ownModule)
	}
	p.jumps = strings.HasPrefix(architecture, "jump")
	if architecture == "topk" || activation == "topk" {
		if p.k = cmp.Or(c.count("k"), c.count("activation_fn_kwargs.k")); p.k == 0 {
			c.fail(`it keeps the top k features, but k is not stated: give it, as in Config("k", 32)`)
		}
		if get(c, "activation_fn_kwargs.signed", false) {
			c.refuse("activation_fn_kwargs.signed", "top-k by magnitude cannot be loaded"+ownModule)
		}
		p.unitDecoder = get(c, "rescale_acts_by_decoder_norm", false)
	}
	p.features = c.count("d_sae")
	p.subtractsBias = get(c, "apply_b_dec_to_input", true)
}

func (p *plan) readTensor(c *config, m *model.Model) {
	if c.has("hook_head_index") {
		c.refuse("hook_head_index", "an autoencoder of one head cannot be loaded: write a module that slices it out")
	}
	n := findTensor(c, m.Graph)
	if n == nil {
		return
	}
	p.name, p.width = n.Name, n.Width(0)
	if stated := c.count("d_in"); stated != 0 && stated != p.width {
		c.refuse("d_in", fmt.Sprintf("%s has a width of %d: load the model that it was trained on", p.name, p.width))
	}
}

func (p *plan) readNormalisation(c *config) {
	const key, average = "normalize_activations", "expected_average_only_in"
	switch c.values[key] { // it was once a boolean
	case true:
		c.values[key] = average
	case false:
		c.values[key] = "none"
	}
	p.inputScale = 1
	switch kind := get(c, key, "none"); kind {
	case "none":
	case layerNorm, constantNorm:
		p.normalisation = kind
	case average:
		if !c.has(factorKey) {
			c.refuse(key, "the factor is not saved: give Config(\""+factorKey+"\", f), where f is √d_in over the mean "+
				"norm of its inputs, as in SAELens's pretrained_saes.yaml, or 1 if it is folded into the weights")
		}
		if p.inputScale = get(c, factorKey, 1.0); p.inputScale <= 0 {
			c.refuse(factorKey, "it must be positive")
		}
	default:
		c.refuse(key, "only none, "+layerNorm+", "+constantNorm+" and "+average+" can be loaded")
	}
	if get(c, unscaledKey, false) {
		p.inputScale /= math.Sqrt(float64(p.width))
	}
}

// readProcessing deals with what TransformerLens had done to the weights of the model that it was trained on.
func (p *plan) readProcessing(c *config, m *model.Model) {
	stage := names.Stage(p.name)
	matters := ignoresMean(m.Graph) && slices.Contains(written, stage) && p.normalisation != layerNorm
	p.centred = get(c, centreKey, false) && matters
	if matters && c.old && !c.has(centreKey) {
		p.warn("its config does not say whether TransformerLens centred the model's weights, as it did by default, "+
			"so they are taken as not centred: state it with Config(%q, true) or false", centreKey)
	}
	for _, key := range []string{loadingKeys + "fold_value_biases", loadingKeys + "refactor_factored_attn_matrices"} {
		if get(c, key, false) && stage == "attn_out" {
			c.refuse(key, "that changes the heads' values, so it cannot read this model's "+p.name)
		}
	}
}

// checkModel warns of signs that the model's activations are not those that it was trained on.
func (p *plan) checkModel(c *config, m *model.Model) {
	if get(c, "prepend_bos", c.old) {
		if t, err := m.Files().Tokenizer(); err == nil {
			if before, _ := t.Affixes(); len(before) == 0 {
				p.warn("it was trained on texts with a start token (prepend_bos), which this model's tokenizer " +
					"does not add: begin each prompt with it, as with <|endoftext|> in GPT-2")
			}
		}
	}
	trained := pathParts(get(c, "model_name", ""))
	if len(trained) == 0 {
		return
	}
	name := trained[len(trained)-1]
	if !slices.ContainsFunc(pathParts(m.Source), func(part string) bool { return plainName(part) == plainName(name) }) {
		p.warn("it was trained on %s (model_name), and this model is %s", name, m.Source)
	}
}

var decoration = regexp.MustCompile(`-small$|-pt$|[^a-z0-9]`)

// plainName is equal for TransformerLens's and the Hub's usual names of a model.
func plainName(name string) string { return decoration.ReplaceAllString(strings.ToLower(name), "") }
