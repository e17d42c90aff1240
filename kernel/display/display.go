// Package display makes the MIME bundles that Jupyter shows.
// Every bundle has a plain-text twin for terminals and text exports.
package display

import "encoding/base64"

// The MIME types that other packages look for.
const (
	MIMEText = "text/plain"
	MIMEHTML = "text/html"
	MIMEPNG  = "image/png"
	MIMESVG  = "image/svg+xml"
)

// Bundle is one thing to show, in several forms of which a client picks the richest.
type Bundle struct {
	// Data maps a MIME type to its content: text, base64 for a binary type, or any value for a JSON type.
	Data map[string]any `json:"data"`
	// Metadata maps a MIME type to hints, such as a picture's "width" and "height" on screen.
	Metadata map[string]any `json:"metadata"`
}

// Text shows text as it is.
func Text(text string) Bundle {
	return Bundle{Data: map[string]any{MIMEText: text}, Metadata: map[string]any{}}
}

// HTML shows markup, which the caller has escaped, or plain where HTML cannot be shown.
func HTML(markup, plain string) Bundle { return rich(MIMEHTML, markup, plain) }

// Markdown shows formatted text, whose source is its own plain twin.
func Markdown(source string) Bundle { return rich("text/markdown", source, source) }

// SVG shows a vector picture, or plain where pictures cannot be shown.
func SVG(markup, plain string) Bundle { return rich(MIMESVG, markup, plain) }

// PNG shows an encoded picture, or plain where pictures cannot be shown. That is its alt text too.
func PNG(encoded []byte, plain string) Bundle {
	bundle := rich(MIMEPNG, base64.StdEncoding.EncodeToString(encoded), plain)
	bundle.Metadata[MIMEPNG] = map[string]any{"alt": plain}
	return bundle
}

func rich(mime, content, plain string) Bundle {
	bundle := Text(plain)
	bundle.Data[mime] = content
	return bundle
}
