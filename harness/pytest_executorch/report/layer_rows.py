"""The rows of the page's table of layers. There are many, so they are lean and made in Python."""

from collections.abc import Iterator

from markupsafe import Markup, escape

from ..measure.layers import Layer
from ..text import figure, printable
from .profile import Profile, error_text, module_name


def layer_rows(profile: Profile) -> Markup:
    return Markup("\n".join(_rows(profile)))


def _rows(profile: Profile) -> Iterator[str]:
    layers = profile.layers
    costliest = max(map(profile.weight, layers), default=0)
    fullest = max((one.live_bytes for one in layers), default=0)
    worst = {
        in_steps: max(one.error or 0 for one in layers if one.is_error_in_steps == in_steps)
        for in_steps in {one.is_error_in_steps for one in layers}
    }
    for layer in layers:
        cells = [_cell(text) for text in (str(layer.index), *_words(layer, profile))]
        if profile.is_on_chip:
            cells.append(_cell(profile.instructions(layer)))
        if profile.is_on_chip or profile.has_other_cost:
            cells.append(
                _bar(f"{profile.share(layer):.1f}%", "cost", profile.weight(layer), costliest)
            )
        if profile.has_other_cost:
            cells.append(_cell(figure(layer.cost)))
        cells.append(_bar(figure(layer.live_bytes), "live", layer.live_bytes, fullest))
        cells.append(_cell(figure(layer.weight_bytes)))
        if profile.has_errors:
            most = worst[layer.is_error_in_steps]
            cells.append(_bar(error_text(layer), "off", layer.error or 0, most))
        yield ('<tr class="blamed">' if layer.is_blamed else "<tr>") + "".join(cells)


def _words(layer: Layer, profile: Profile) -> tuple[str, str, str]:
    method = layer.method if len(profile.first_method) < len(profile.layers) else None
    place = ", ".join(filter(None, (method, module_name(layer), layer.source)))
    return place, layer.short_operator, layer.result or ""


def _cell(text: str) -> str:
    return f"<td>{escape(printable(text))}"


def _bar(text: str, kind: str, value: float, most: float) -> str:
    width = 100 * value / most if most else 0
    return f'<td class="{kind}" style="--w:{width:.0f}%">{escape(text)}'
