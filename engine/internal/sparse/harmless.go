package sparse

import (
	"path"
	"slices"
	"strings"
)

// harmless is patterns for the keys that do not bear on what a trained autoencoder computes from a row.
var harmless = slices.Concat(
	// Records, and what other keys or the weights say too.
	strings.Fields(`sae_lens_version sae_lens_training_version neuronpedia_id model_class_name hook_layer
		hook_point_layer hf_hook_name reshape_activations expansion_factor l0 dtype device act_store_device
		finetuning_scaling_factor`),
	// The data.
	strings.Fields(`dataset_* is_dataset_tokenized streaming context_size seqpos_slice exclude_special_tokens
		sequence_separator_token disable_concat_sequences use_cached_activations cached_activations_path
		n_batches_in_buffer store_batch_size* tokens_per_buffer *training_tokens`),
	// The training.
	strings.Fields(`seed train_batch_size* lr lr_* adam_* n_restart_cycles l1_* l0_* lp_norm mse_loss_normalization
		scale_sparsity_penalty_by_decoder_norm aux_loss_coefficient jumprelu_* noise_scale use_ghost_grads
		b_dec_init_method decoder_*init* init_encoder_as_decoder_transpose normalize_sae_decoder dead_feature_*
		feature_sampling_* feature_reinit_scale finetuning_tokens finetuning_method from_pretrained_path autocast*
		compile_* *_compilation_mode`),
	// Its evaluation and logs.
	strings.Fields(`hook_eval hook_point_eval n_eval_* eval_* log_* wandb_* run_name resume n_checkpoints
		checkpoint_path verbose`),
	// Ways to load the model that leave every supported hook's values as they are, but for rounding.
	strings.Fields(`model_from_pretrained_kwargs.fold_ln model_from_pretrained_kwargs.center_unembed
		model_from_pretrained_kwargs.*dtype model_from_pretrained_kwargs.*device*
		model_from_pretrained_kwargs.trust_remote_code model_from_pretrained_kwargs.attn_implementation`),
)

func isHarmless(key string) bool {
	return slices.ContainsFunc(harmless, func(pattern string) bool {
		matched, _ := path.Match(pattern, key) // the patterns are sound
		return matched
	})
}
