package picture

import (
	"bytes"
	"encoding/binary"
	"errors"
	"image"
	"image/color"
	"image/draw"
	"slices"

	"golang.org/x/image/webp"
)

const riffHeaderBytes = 12

// findChunk returns the body of the first RIFF chunk with that name, or nil.
func findChunk(chunks []byte, name string) []byte {
	for len(chunks) >= 8 {
		length := int(binary.LittleEndian.Uint32(chunks[4:]))
		if string(chunks[:4]) == name {
			return first(chunks[8:], length)
		}
		chunks = skip(chunks, 8+length+length%2)
	}
	return nil
}

func chunk(name string, body []byte) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint32([]byte(name), uint32(len(body))), body)
}

// decodeWebP gives a still picture, or an animation's first frame on a clear canvas.
func decodeWebP(file []byte, canvas image.Rectangle) (image.Image, error) {
	const frameHeaderBytes, alphaFlag = 16, 0x10
	frame := findChunk(skip(file, riffHeaderBytes), "ANMF")
	if len(frame) < frameHeaderBytes {
		return decodeStill(file)
	}
	number := func(at int) int { return int(binary.LittleEndian.Uint32(frame[at:]) & 0xffffff) }
	place := image.Rect(0, 0, number(6)+1, number(9)+1).Add(image.Pt(2*number(0), 2*number(3)))
	if !place.In(canvas) {
		return nil, errors.New("its first frame lies outside the picture")
	}
	// Package webp reads no animation, so the frame becomes a file of its own.
	header, pixels := slices.Concat(make([]byte, 4), frame[6:12]), frame[frameHeaderBytes:]
	if findChunk(pixels, "ALPH") != nil {
		header[0] = alphaFlag
	}
	still, err := decodeStill(chunk("RIFF", slices.Concat([]byte("WEBP"), chunk("VP8X", header), pixels)))
	if err != nil {
		return nil, err
	}
	whole := image.NewRGBA64(canvas)
	draw.Draw(whole, place, still, image.Point{}, draw.Src)
	return whole, nil
}

func decodeStill(file []byte) (image.Image, error) {
	source, err := webp.Decode(bytes.NewReader(file))
	switch source := source.(type) {
	case *image.YCbCr:
		return fromVideoRange(source, func(int, int) uint8 { return 0xff }), nil
	case *image.NYCbCrA:
		return fromVideoRange(&source.YCbCr, func(x, y int) uint8 { return source.A[source.AOffset(x, y)] }), nil
	}
	return source, err
}

// fromVideoRange converts a lossy picture, whose black is 16 and whose white is 235. Package image takes them for
// JPEG's 0 and 255, which washes the picture out. The constants are BT.601's, rounded as libwebp rounds them.
func fromVideoRange(m *image.YCbCr, alpha func(x, y int) uint8) image.Image {
	times := func(sample uint8, factor int) int { return int(sample) * factor >> 8 }
	level := func(fixed int) uint8 { return uint8(min(max(fixed>>6, 0), 0xff)) }
	result := image.NewNRGBA(m.Rect)
	for y := range m.Rect.Dy() {
		for x := range m.Rect.Dx() {
			luma := times(m.Y[m.YOffset(x, y)], 19077)
			cb, cr := chroma(m, x, y)
			result.SetNRGBA(x, y, color.NRGBA{
				R: level(luma + times(cr, 26149) - 14234),
				G: level(luma - times(cb, 6419) - times(cr, 13320) + 8708),
				B: level(luma + times(cb, 33050) - 17685),
				A: alpha(x, y),
			})
		}
	}
	return result
}
