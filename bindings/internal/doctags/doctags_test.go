package doctags

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAPageAsGraniteDoclingWroteIt(t *testing.T) {
	assert.Equal(t, `## The inner planets

A planet that is further from the Sun takes longer to go round it.

| Planet | Moons | Days in a year |
|---|---|---|
| Venus | 0 | 225 |`, Markdown(`<doctag><section_header_level_1><loc_38><loc_55><loc_194><loc_89>The inner planets</section_header_level_1>
<text><loc_38><loc_124><loc_360><loc_145>A planet that is further from the Sun takes longer to go round it.</text>
<otsl><loc_38><loc_199><loc_421><loc_410><fcel>Planet<fcel>Moons<fcel>Days in a year<nl><fcel>Venus<fcel>0<fcel>225<nl></otsl>
</doctag><|end_of_text|>`))
}

func TestElements(t *testing.T) {
	for source, want := range map[string]string{
		"<title>A</title><page_break><page_footer>7</page_footer>": "# A\n\n---\n\n7",
		"<ordered_list><list_item>a</list_item>\n<unordered_list><list_item>b</list_item></unordered_list><list_item>c</list_item></ordered_list>" +
			"<unordered_list><list_item>d</list_item></unordered_list>": "1. a\n    - b\n2. c\n\n- d",
		"<otsl><ched>a<lcel><nl><rhed>b|c<ecel><fcel>-1<nl><caption>Table 1</caption></otsl>": "Table 1\n\n| a |  |  |\n|---|---|---|\n| b\\|c |  | -1 |",

		"<code><loc_1><_Go_>if a < b {\n\t```\n}</code>":          "````go\nif a < b {\n\t```\n}\n````",
		"<formula>a < b^2</formula>":                              `$$a \lt  b^2$$`,
		"<picture><loc_1><logo><caption>Ours</caption></picture>": "*(picture)*\n\nOurs",
		"<chart><bar_chart><fcel>x<nl></chart>":                   "*(chart)*\n\n| x |\n|---|",
		"<checkbox_selected>yes</checkbox_selected>":              "- [x] yes",

		"<text>1. <b>*x*</b> ![a](b) $5</text>": `1\. &lt;b&gt;\*x\*&lt;/b&gt; !\[a\](b) \$5`,
		"A plain answer.":                       "A plain answer.",
		"<otsl><fcel>cut<nl><fcel>sho":          "| cut |\n|---|\n| sho |",
		"</ordered_list><nl><list_item>stray":   "- stray",
	} {
		assert.Equal(t, want, Markdown(source))
	}
}
