package rdrr

import (
	"encoding/binary"
	"math/bits"
)

// What Doppler calls blake3 is not BLAKE3, so no library computes it. It has BLAKE3's tree, flags and rounds,
// but the state's last four words start XORed with the IV, and the digest is the root's state before its final XOR.

const (
	blockBytes = 64
	chunkBytes = 1024
)

const (
	chunkStart = 1 << iota
	chunkEnd
	parentNode
	rootNode
)

var initial = [8]uint32{0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19}

func dopplerBlake3(data []byte) (digest [32]byte) {
	for i, word := range hashTree(data, 0, rootNode) {
		binary.LittleEndian.PutUint32(digest[4*i:], word)
	}
	return digest
}

// hashTree hashes data, whose first chunk has this number. root is rootNode or 0.
func hashTree(data []byte, chunk uint64, root uint32) [8]uint32 {
	var message [16]uint32
	if len(data) > chunkBytes {
		leftChunks := 1 << (bits.Len(uint(len(data)-1)/chunkBytes) - 1) // the largest power of two that leaves some over
		left := hashTree(data[:leftChunks*chunkBytes], chunk, 0)
		right := hashTree(data[leftChunks*chunkBytes:], chunk+uint64(leftChunks), 0)
		copy(message[:8], left[:])
		copy(message[8:], right[:])
		return compress(initial, message, 0, blockBytes, parentNode|root)
	}
	state := initial
	for flags := uint32(chunkStart); ; flags = 0 {
		var block [blockBytes]byte
		length := copy(block[:], data)
		for i := range message {
			message[i] = binary.LittleEndian.Uint32(block[4*i:])
		}
		if data = data[length:]; len(data) == 0 {
			return compress(state, message, chunk, length, flags|chunkEnd|root)
		}
		state = compress(state, message, chunk, length, flags)
	}
}

func compress(state [8]uint32, m [16]uint32, counter uint64, length int, flags uint32) [8]uint32 {
	v0, v1, v2, v3, v4, v5, v6, v7 := state[0], state[1], state[2], state[3], state[4], state[5], state[6], state[7]
	v8, v9, v10, v11 := initial[0], initial[1], initial[2], initial[3]
	v12, v13, v14, v15 := initial[4]^uint32(counter), initial[5]^uint32(counter>>32), initial[6]^uint32(length), initial[7]^flags
	for range 7 {
		v0, v4, v8, v12 = mix(v0, v4, v8, v12, m[0], m[1])
		v1, v5, v9, v13 = mix(v1, v5, v9, v13, m[2], m[3])
		v2, v6, v10, v14 = mix(v2, v6, v10, v14, m[4], m[5])
		v3, v7, v11, v15 = mix(v3, v7, v11, v15, m[6], m[7])
		v0, v5, v10, v15 = mix(v0, v5, v10, v15, m[8], m[9])
		v1, v6, v11, v12 = mix(v1, v6, v11, v12, m[10], m[11])
		v2, v7, v8, v13 = mix(v2, v7, v8, v13, m[12], m[13])
		v3, v4, v9, v14 = mix(v3, v4, v9, v14, m[14], m[15])
		m = [16]uint32{m[2], m[6], m[3], m[10], m[7], m[0], m[4], m[13], m[1], m[11], m[12], m[5], m[9], m[14], m[15], m[8]}
	}
	if flags&rootNode != 0 {
		return [8]uint32{v0, v1, v2, v3, v4, v5, v6, v7}
	}
	return [8]uint32{v0 ^ v8, v1 ^ v9, v2 ^ v10, v3 ^ v11, v4 ^ v12, v5 ^ v13, v6 ^ v14, v7 ^ v15}
}

func mix(a, b, c, d, x, y uint32) (uint32, uint32, uint32, uint32) {
	a += b + x
	d = bits.RotateLeft32(d^a, -16)
	c += d
	b = bits.RotateLeft32(b^c, -12)
	a += b + y
	d = bits.RotateLeft32(d^a, -8)
	c += d
	return a, bits.RotateLeft32(b^c, -7), c, d
}
