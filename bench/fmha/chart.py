"""Draws groups of bars as SVG."""

COLOURS = ("#76b900", "#3b6ea5", "#9a9a9a", "#d98a1f")
BAR, GAP, HEIGHT, MARGIN = 11, 12, 220, 40


def bars(title: str, groups: dict[str, dict[str, float]]) -> str:
    """Each word of a group's name gets a line of its own."""
    names = list(next(iter(groups.values())))
    step = len(names) * BAR + GAP
    width = 2 * MARGIN + len(groups) * step
    floor = MARGIN + HEIGHT
    scale = HEIGHT / max(max(values.values()) for values in groups.values())
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {floor + 55}"'
        ' font-family="sans-serif" font-size="11">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{MARGIN}" y="20" font-size="13">{title}</text>',
    ]
    for level in range(0, int(HEIGHT / scale) + 1, 200):
        y = round(floor - level * scale)
        parts.append(f'<path d="M{MARGIN} {y}H{width - MARGIN}" stroke="#ddd"/>')
        parts.append(f'<text x="{MARGIN - 4}" y="{y + 4}" text-anchor="end">{level}</text>')
    for index, (name, colour) in enumerate(zip(names, COLOURS, strict=False)):
        x = width - MARGIN - 60 * (len(names) - index)
        parts.append(f'<text x="{x}" y="20" fill="{colour}" font-weight="bold">{name}</text>')
        parts.append(f'<g fill="{colour}">')
        for place, values in enumerate(groups.values()):
            x, size = MARGIN + place * step + index * BAR, round(values[name] * scale)
            parts[-1] += f'<rect x="{x}" y="{floor - size}" width="{BAR - 1}" height="{size}"/>'
        parts[-1] += "</g>"
    for place, label in enumerate(groups):
        x = MARGIN + place * step + len(names) * BAR // 2
        words = (f'<tspan x="{x}" dy="14">{word}</tspan>' for word in label.split())
        parts.append(f'<text y="{floor}" text-anchor="middle">{"".join(words)}</text>')
    return "\n".join([*parts, "</svg>\n"])
