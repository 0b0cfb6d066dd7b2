"""Rendering of self-contained HTML pages, and of their figures as files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import vl_convert
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from multiome_bench.io.files import write_atomically
from multiome_bench.report.figures.style import Figure
from multiome_bench.report.file_names import NameParts, assign_file_stems


def write_page(path: Path, template_name: str, **context: Any) -> None:
    """Render a file of templates/ with the variables `context`, and write it to `path`.

    The page embeds Vega's JavaScript, so it needs no network.
    """
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    vega_bundle = vl_convert.javascript_bundle()  # type: ignore[call-arg]
    html = environment.get_template(template_name).render(vega_bundle=vega_bundle, **context)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(html, encoding="utf-8")


def save_figures(output_directory: Path, figures: Mapping[NameParts, Figure]) -> None:
    """Write each of `figures` to `output_directory` in its formats, named by its key."""
    for key, stem in assign_file_stems(figures).items():
        figure = figures[key]
        for file_format in figure.formats:
            if file_format == "pdf":
                content = vl_convert.vegalite_to_pdf(figure.spec)
            else:
                content = vl_convert.vegalite_to_svg(figure.spec).encode()
            with write_atomically(output_directory / f"{stem}.{file_format}") as temporary_path:
                temporary_path.write_bytes(content)
