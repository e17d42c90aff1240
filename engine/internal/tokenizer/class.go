package tokenizer

import (
	"cmp"
	"strings"
)

// class is what one of transformers' tokenizer classes knows that a model's files do not say.
type class struct {
	name   string
	source string            // the older file that it reads
	tokens map[string]string // its special tokens, by keys such as "bos_token", unless the files name others
	framed bool              // it puts cls_token before a text and sep_token after

	// For vocab.json: whether a text is put in NFC, and the pattern of its words if that is not GPT-2's.
	composes bool
	pattern  string
}

const (
	genericClass = "TokenizersBackend"
	bertClass    = "BertTokenizer"
	llamaClass   = "LlamaTokenizer"
	gemmaClass   = "GemmaTokenizer"
	xlmClass     = "XLMRobertaTokenizer"

	endOfText = "<|endoftext|>"
)

var (
	bertTokens = map[string]string{
		"unk_token": "[UNK]", "sep_token": "[SEP]", "pad_token": "[PAD]", "cls_token": "[CLS]", "mask_token": "[MASK]",
	}
	robertaTokens = map[string]string{
		"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>",
		"sep_token": "</s>", "pad_token": "<pad>", "cls_token": "<s>", "mask_token": "<mask>",
	}
	gemmaTokens = map[string]string{
		"bos_token": "<bos>", "eos_token": "<eos>", "unk_token": "<unk>", "pad_token": "<pad>", "mask_token": "<mask>",
	}
	llamaTokens = map[string]string{"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>"}
	gpt2Tokens  = map[string]string{"bos_token": endOfText, "eos_token": endOfText, "unk_token": endOfText}
	qwenTokens  = map[string]string{"eos_token": endOfText, "unk_token": endOfText, "pad_token": endOfText}
)

var classes = map[string]class{
	genericClass:       {source: sentencePieceFile},
	bertClass:          {source: wordListFile, tokens: bertTokens, framed: true},
	llamaClass:         {source: sentencePieceFile, tokens: llamaTokens},
	gemmaClass:         {source: sentencePieceFile, tokens: gemmaTokens},
	xlmClass:           {tokens: robertaTokens, framed: true},
	"GPT2Tokenizer":    {source: vocabularyFile, tokens: gpt2Tokens},
	"RobertaTokenizer": {source: vocabularyFile, tokens: robertaTokens, framed: true},
	"Qwen2Tokenizer":   {source: vocabularyFile, tokens: qwenTokens, composes: true, pattern: Qwen2Pattern},
	"Qwen3_5Tokenizer": {source: vocabularyFile, tokens: qwenTokens, composes: true, pattern: Qwen35Pattern},
}

var classAliases = map[string]string{
	"PreTrainedTokenizer": genericClass, "PythonBackend": genericClass,
	"DistilBertTokenizer": bertClass, "ElectraTokenizer": bertClass,
}

// usualClass returns the class for a model whose files name none.
func usualClass(modelType string) string {
	switch {
	case modelType == "bert":
		return bertClass
	case modelType == "gpt2":
		return "GPT2Tokenizer"
	case strings.HasPrefix(modelType, "qwen3_5"):
		return "Qwen3_5Tokenizer"
	case strings.HasPrefix(modelType, "qwen"):
		return "Qwen2Tokenizer"
	case modelType == "gemma", modelType == "gemma2", strings.HasPrefix(modelType, "gemma3"):
		return gemmaClass
	}
	return genericClass
}

// chooseClass chooses as AutoTokenizer does.
func (r *reading) chooseClass(source string) error {
	var model struct {
		Type  string `json:"model_type"`
		Class string `json:"tokenizer_class"`
	}
	if err := r.readIfThere("config.json", &model); err != nil {
		return err
	}
	name := strings.TrimSuffix(cmp.Or(r.settings.Class, model.Class), "Fast")
	switch model.Type {
	case "mistral", "mixtral":
		if source == File || source == sentencePieceFile { // whatever class they name, these are read as they stand
			name = genericClass
		}
	case "qwen2", "qwen3_5": // many of these name another family's class
		if source == vocabularyFile {
			name = ""
		}
	}
	name = cmp.Or(classAliases[name], name, usualClass(model.Type))
	r.class = classes[name]
	r.class.name = name
	return nil
}
