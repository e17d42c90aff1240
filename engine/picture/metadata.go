package picture

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"encoding/hex"
	"io"
)

// metadata returns a file's EXIF and XMP data, from wherever Pillow takes them.
func metadata(file []byte, format string) (exif, xmp []byte) {
	const xmpTag = 700
	switch format {
	case "jpeg":
		return jpegMetadata(file)
	case "png":
		return pngMetadata(file)
	case "webp":
		return findChunk(skip(file, riffHeaderBytes), "EXIF"), findChunk(skip(file, riffHeaderBytes), "XMP ")
	case "tiff":
		field, _ := findField(file, xmpTag)
		return file, field.values
	}
	return nil, nil
}

func jpegMetadata(file []byte) (exif, xmp []byte) {
	const application1, startOfScan, firstRestart, endOfImage = 0xe1, 0xda, 0xd0, 0xd9
	for rest := skip(file, 2); len(rest) >= 4; {
		marker := rest[1]
		if rest[0] != 0xff || marker == 0xff || marker == 0 || firstRestart <= marker && marker <= endOfImage {
			rest = rest[1:] // filling, or a marker that has no segment
			continue
		}
		if marker == startOfScan {
			break
		}
		length := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		segment := skip(first(rest, length), 4)
		if part, ok := bytes.CutPrefix(segment, []byte(exifPrefix)); ok && marker == application1 {
			exif = append(exif, part...) // long data takes several segments
		}
		if text, ok := bytes.CutPrefix(segment, []byte("http://ns.adobe.com/xap/1.0/\x00")); ok && marker == application1 {
			xmp = text
		}
		rest = skip(rest, length)
	}
	return exif, xmp
}

func pngMetadata(file []byte) (exif, xmp []byte) {
	var profile, packet textChunk // the last of each counts, so only that is unpacked
	for rest := skip(file, 8); len(rest) >= 8; {
		length := int(binary.BigEndian.Uint32(rest))
		kind, body := string(rest[4:8]), first(rest[8:], length)
		rest = skip(rest, 12+length)
		keyword, text, _ := bytes.Cut(body, []byte{0})
		switch {
		case kind == "eXIf":
			exif = body
		case kind != "tEXt" && kind != "zTXt" && kind != "iTXt":
		case kind == "tEXt" && string(keyword) == "exif":
			exif = text
		case string(keyword) == "Raw profile type exif":
			profile = textChunk{kind, text}
		case string(keyword) == "XML:com.adobe.xmp":
			packet = textChunk{kind, text}
		}
	}
	// ImageMagick writes three lines of heading, and then hexadecimal digits.
	if lines := bytes.SplitN(profile.text(), []byte("\n"), 4); exif == nil && len(lines) == 4 {
		exif, _ = hex.AppendDecode(nil, bytes.Join(bytes.Fields(lines[3]), nil)) // as far as it is sound
	}
	return exif, packet.text()
}

// textChunk is what follows the keyword in one of PNG's three kinds of text.
type textChunk struct {
	kind string
	body []byte
}

func (c textChunk) text() []byte {
	const maxBytes = 1 << 20 // as in Pillow
	text, compressed := c.body, false
	switch c.kind {
	case "zTXt":
		text, compressed = skip(text, 1), true
	case "iTXt": // a flag, a method, a language and a translated keyword come first
		parts := bytes.SplitN(skip(text, 2), []byte{0}, 3)
		text, compressed = parts[len(parts)-1], len(text) > 0 && text[0] != 0
	}
	if !compressed {
		return text
	}
	reader, err := zlib.NewReader(bytes.NewReader(text))
	if err != nil {
		return nil
	}
	text, _ = io.ReadAll(io.LimitReader(reader, maxBytes)) // as far as it is sound
	return text
}
