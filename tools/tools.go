// Package tools embeds the scripts that users run outside a notebook, so that the binary needs no checkout.
package tools

import _ "embed"

// TraceTransformers is the Python script that records a transformers model's tensors for Compare.
//
//go:embed trace_transformers.py
var TraceTransformers string

// RunOnCluster is the Python script that runs a notebook on a Dask cluster, once for each set of parameters.
//
//go:embed run_on_cluster.py
var RunOnCluster string
