"""Renders a template with inlined style and scripts, under a strict Content Security Policy."""

import hashlib
import math
from base64 import b64encode
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from trafficmbrl.results.evaluation import Estimate

_SHARED_SCRIPTS = ("elements", "charts")
_SIGNIFICANT_DIGITS = 6


def render_page(template: str, scripts: Sequence[str], data: Any, **context: Any) -> str:
    """Return the HTML of `template`. The `scripts` read `data` from their constant DATA."""
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": format_number,
        "signed": format_signed,
        "interval": format_interval,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    style = _read_asset("page.css")
    script = "\n".join(_read_asset(f"{name}.js") for name in (*_SHARED_SCRIPTS, *scripts))
    policy = (
        f"default-src 'none'; style-src {_compute_csp_hash(style)}; "
        f"script-src {_compute_csp_hash(script)}; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(template).render(
        style=style, script=script, policy=policy, data=_to_json_value(data), **context
    )


def format_number(value: float | None, digits: int = 1) -> str:
    return _format_value(value, f"z,.{digits}f")


def format_signed(value: float | None, digits: int = 1) -> str:
    return _format_value(value, f"+z,.{digits}f")


def format_interval(estimate: Estimate, digits: int = 1) -> str:
    if estimate.low is None:
        return ""
    return f"{format_number(estimate.low, digits)} to {format_number(estimate.high, digits)}"


def _format_value(value: float | None, format_spec: str) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return format(value, format_spec).replace("-", "\N{MINUS SIGN}")


def _read_asset(name: str) -> str:
    return (files(__package__) / "assets" / name).read_text("utf-8")


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _to_json_value(value: Any) -> Any:
    """Round floats recursively, and replace NaN and infinities, which JSON lacks, by None."""
    if isinstance(value, float):
        return float(f"{value:.{_SIGNIFICANT_DIGITS}g}") if math.isfinite(value) else None
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    return value
