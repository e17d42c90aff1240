package rdrr_test

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/checkpointtest"
	"github.com/dopplernb/dopplernb/engine/internal/checkpoint/gguf"
	"github.com/dopplernb/dopplernb/engine/internal/weights"
)

type object = map[string]any

// shardSize is odd, so that spans end inside values.
const shardSize = 1001

// plainManifest has the sizes of the tiny models, and the settings of a Llama.
const plainManifest = `{
	"version": 1, "modelType": "transformer", "hashAlgorithm": "sha256", "moeConfig": null, "eos_token_id": 2, "tensors": {},
	"architecture": {"numLayers": 2, "hiddenSize": 10, "intermediateSize": 7, "numAttentionHeads": 4, "numKeyValueHeads": 2,
		"headDim": 6, "vocabSize": 11, "maxSeqLen": 64},
	"inference": {
		"attention": {"queryPreAttnScalar": 6, "slidingWindow": null, "causal": true},
		"normalization": {"rmsNormEps": 1e-6}, "ffn": {"activation": "silu", "gatedActivation": true, "swigluLimit": null},
		"rope": {"ropeTheta": 10000, "ropeScalingType": null, "ropeScalingFactor": 1},
		"output": {"tieWordEmbeddings": false}, "layerPattern": {"type": "uniform"}, "chatTemplate": {"type": null}
	}
}`

// artifact is an RDRR folder in the making.
type artifact struct {
	t        testing.TB
	manifest object
	data     []byte
	sum      func([]byte) [32]byte
}

func newArtifact(t testing.TB) *artifact {
	a := &artifact{t: t, sum: sha256.Sum256}
	require.NoError(t, json.Unmarshal([]byte(plainManifest), &a.manifest))
	return a
}

// fromFixture returns an artifact with the weights of one of the tiny models.
func fromFixture(t testing.TB, fixtures, name string) *artifact {
	model, err := gguf.Open(filepath.Join(fixtures, "models", name+".gguf"))
	require.NoError(t, err)
	defer model.Weights.Close()
	a := newArtifact(t)
	for _, name := range model.Weights.Names() {
		tensor, err := model.Weights.Get(name)
		require.NoError(t, err)
		a.add(name, tensor, tensor.Shape, nil)
	}
	return a
}

// add lists the bytes of stored as a tensor of this shape.
func (a *artifact) add(name string, stored *weights.Tensor, shape []int, layout any) {
	entry := object{"shape": shape, "size": stored.Size(), "layout": layout, "dtype": strings.Replace(strings.ToUpper(stored.Type.String()), "Q4_K", "Q4_K_M", 1)}
	var spans []object
	for at, end := len(a.data), len(a.data)+stored.Size(); at < end; {
		size := min(end-at, shardSize-at%shardSize)
		spans, at = append(spans, object{"shardIndex": at / shardSize, "offset": at % shardSize, "size": size}), at+size
	}
	if len(spans) == 1 {
		entry["shard"], entry["offset"] = spans[0]["shardIndex"], spans[0]["offset"]
	} else {
		entry["spans"] = spans
	}
	a.manifest["tensors"].(object)[name], a.data = entry, append(a.data, stored.Bytes()...)
}

// set changes the manifest. Each change is path=JSON, and a path that starts with a dot is in the inference block.
func (a *artifact) set(changes string) *artifact {
	for _, change := range strings.Fields(changes) {
		path, text, _ := strings.Cut(change, "=")
		if path[0] == '.' {
			path = "inference" + path
		}
		keys, parent := strings.Split(path, "."), a.manifest
		for _, key := range keys[:len(keys)-1] {
			parent = parent[key].(object)
		}
		var value any
		require.NoError(a.t, json.Unmarshal([]byte(text), &value), change)
		parent[keys[len(keys)-1]] = value
	}
	return a
}

// write returns a new folder with the artifact, after some last changes to its manifest.
func (a *artifact) write(changes string) string {
	files, shards := map[string]string{}, []object{}
	for at := 0; at < len(a.data); at += shardSize {
		name, data := fmt.Sprintf("shard_%05d.bin", len(shards)), a.data[at:min(at+shardSize, len(a.data))]
		files[name], shards = string(data), append(shards, object{"filename": name, "size": len(data), "hash": fmt.Sprintf("%x", a.sum(data))})
	}
	a.manifest["shards"], a.manifest["totalSize"] = shards, len(a.data)
	manifest, err := json.Marshal(a.set(changes).manifest)
	require.NoError(a.t, err)
	files["manifest.json"] = string(manifest)
	return checkpointtest.Write(a.t, a.t.TempDir(), files)
}
