"""Draws time and memory by tool as an SVG file."""

from xml.sax.saxutils import escape

_ROW, _LABELS, _PANEL, _BAR = 19, 120, 320, 240


def _text(x, y, text, **style):
    attributes = "".join(f' {name.replace("_", "-")}="{value}"' for name, value in style.items())
    return f'<text x="{x:.0f}" y="{y}"{attributes}>{escape(text)}</text>'


def chart(results):
    """`results` maps a workload's title to its samples by tool. Each workload has its own scale."""
    shapes = [
        _text(_LABELS, 20, "Time", fill="#666"),
        _text(_LABELS + _PANEL, 20, "Peak memory", fill="#666"),
    ]
    y = 20
    for title, samples in results.items():
        y += _ROW + 8
        shapes.append(_text(10, y, title, font_weight="bold"))
        for place, (tool, sample) in enumerate(samples.items()):
            y += _ROW
            shapes.append(_text(_LABELS - 8, y, tool, text_anchor="end"))
            for panel, label in enumerate((f"{sample.seconds:.2f} s", f"{sample.mib:.0f} MiB")):
                x = _LABELS + panel * _PANEL
                width = _BAR * sample[panel] / max(other[panel] for other in samples.values())
                color = "#aab2bd" if place else "#2b6cb0"
                shapes.append(f'<rect x="{x}" y="{y - 11}" width="{width:.1f}" height="14" fill="{color}"/>')
                shapes.append(_text(x + width + 6, y, label))
    size = f'width="{_LABELS + 2 * _PANEL}" height="{y + 14}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([opening, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
