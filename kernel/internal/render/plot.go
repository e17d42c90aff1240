package render

import (
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"

	"github.com/dopplernb/dopplernb/kernel/display"
)

// Plot shows a gonum plot at 6 by 4 inches, drawn with twice the pixels for dense screens.
func Plot(chart *plot.Plot) display.Bundle {
	const width, height, screenDPI = 6, 4, 96
	canvas := vgimg.NewWith(vgimg.UseWH(width*vg.Inch, height*vg.Inch), vgimg.UseDPI(2*screenDPI))
	chart.Draw(draw.New(canvas))
	bundle := Image(canvas.Image())
	bundle.Data[display.MIMEText] = strings.TrimSuffix("plot: "+chart.Title.Text, ": ")
	bundle.Metadata[display.MIMEPNG] = map[string]any{
		"width": width * screenDPI, "height": height * screenDPI, "alt": bundle.Data[display.MIMEText],
	}
	return bundle
}
